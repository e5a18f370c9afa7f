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
from rtmpt_kernels.fusion import stored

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


@jax.custom_jvp
def _log_sum(first: Times, second: Times) -> Times:
    """Its derivative does not need its value, so a force can leave that out."""
    return jnp.logaddexp(first, second)


@_log_sum.defjvp
def _log_sum_jvp(
    primals: tuple[Times, Times], tangents: tuple[Times, Times]
) -> tuple[Times, Times]:
    share = stored(1 / (1 + jnp.exp(primals[1] - primals[0])))
    return _log_sum(*primals), share * tangents[0] + (1 - share) * tangents[1]


def mixed(log_own: Times, log_contaminant: Times, logit: Times) -> tuple[Times, Times]:
    """The log of the mixture, and the contaminants' share of it."""
    both = _log_sum(log_own, logit + log_contaminant)
    return both - jax.nn.softplus(logit), jnp.exp(logit + log_contaminant - both)
