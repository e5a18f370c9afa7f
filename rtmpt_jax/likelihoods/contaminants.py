"""Lapses and anticipations: responses whose time has nothing to do with the task.

Their times are log-normal, and far wider than any task's. Each person has a rate of them.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import log_ndtr
from jaxtyping import Array, Float, PRNGKeyArray

from rtmpt_jax.parameters.declaration import Parameter, Spread
from rtmpt_jax.parameters.links import Logit
from rtmpt_jax.parameters.means import Normal
from rtmpt_jax.parameters.settings import Setting
from rtmpt_jax.target import Scalar
from rtmpt_kernels.fusion import materialize_on_cpu

Times = Float[Array, "*trial"]

MEDIAN = Setting("contaminant_time", 1.0, "The median of the contaminants' times.", is_time=True)
LOG_SD = Setting("contaminant_log_sd", 2.0, "The SD of their logs.")
CONTAMINANTS = Parameter(
    name="contaminants",
    noun="rate of contaminants",
    title="Contaminants",
    key="contaminants",
    link=Logit(),
    prior=Normal(
        Setting(
            "contaminant_rate",
            0.02,
            "The logit of the typical rate of contaminants is normal about the logit of this.",
            below=1.0,
        ),
        Setting("contaminant_logit_sd", 1.5, "The SD of that logit."),
        mean_link=Logit(),
    ),
    effect_sd=Setting("contaminant_effect_sd", 1.0, "The SD of standardised effects on the logit."),
    spread=Spread(scale_mean=0.0, scale_sd=1.0, extra_df=1.0),
    is_nuisance=True,
)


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
def log_sum(first: Times, second: Times) -> Times:
    """Its derivative does not need its value, so a gradient can leave that out."""
    return jnp.logaddexp(first, second)


@log_sum.defjvp
def _log_sum_jvp(
    primals: tuple[Times, Times], tangents: tuple[Times, Times]
) -> tuple[Times, Times]:
    share = materialize_on_cpu(1 / (1 + jnp.exp(primals[1] - primals[0])))
    return log_sum(*primals), share * tangents[0] + (1 - share) * tangents[1]


def mixed(log_own: Times, log_contaminant: Times, logit: Times) -> tuple[Times, Times]:
    """The log of the mixture, and the contaminants' share of it."""
    both = log_sum(log_own, logit + log_contaminant)
    return both - jax.nn.softplus(logit), jnp.exp(logit + log_contaminant - both)
