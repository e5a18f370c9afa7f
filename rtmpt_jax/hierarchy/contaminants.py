"""Lapses and anticipations: responses whose time has nothing to do with the task.

Their times are log-normal, and far wider than any task's. Each person has a rate of them.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import log_ndtr
from jaxtyping import Array, Float, PRNGKeyArray

from rtmpt_jax.family import Scalar

Times = Float[Array, "*trial"]


class Contaminant(NamedTuple):
    log_median: Scalar
    log_sd: Scalar
    """The SD of the log time."""

    def _z(self, rt: Times) -> Times:
        return (jnp.log(rt) - self.log_median) / self.log_sd

    def log_density(self, rt: Times) -> Times:
        return -(self._z(rt) ** 2) / 2 - jnp.log(rt * self.log_sd * math.sqrt(2 * math.pi))

    def log_survival(self, rt: Times) -> Times:
        return log_ndtr(-self._z(rt))

    def draw(self, key: PRNGKeyArray, logit: Times) -> tuple[Array, Times]:
        """Whether each trial is a contaminant, and its time if so."""
        which_key, time_key = jax.random.split(key)
        rt = jnp.exp(self.log_median + self.log_sd * jax.random.normal(time_key, logit.shape))
        return jax.random.bernoulli(which_key, jax.nn.sigmoid(logit)), rt


def mixed(log_own: Times, log_contaminant: Times, logit: Times) -> tuple[Times, Times]:
    """The log of the mixture, and the contaminants' share of it."""
    both = jnp.logaddexp(log_own, logit + log_contaminant)
    return both - jax.nn.softplus(logit), jnp.exp(logit + log_contaminant - both)
