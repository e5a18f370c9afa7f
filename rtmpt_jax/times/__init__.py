"""Distributions of times, one to a file. Each declares its parameters.

A tree's are `exponential` and `normal_motor`. A regression's are registered below.
"""

from rtmpt_jax.times import lognormal, wald, weibull
from rtmpt_jax.times.shifted import Shifted

DISTRIBUTIONS: dict[str, Shifted] = {
    "weibull": weibull.Weibull(),
    "lognormal": lognormal.LogNormal(),
    "wald": wald.Wald(),
}
