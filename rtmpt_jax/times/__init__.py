"""Distributions of times. Each declares its parameters, and is registered here or in `motor`."""

from rtmpt_jax.times.process.diffusion import DiffusionProcesses
from rtmpt_jax.times.process.exponential import ExponentialProcesses
from rtmpt_jax.times.process.kind import ProcessTimes
from rtmpt_jax.times.process.wald import WaldProcesses
from rtmpt_jax.times.regression import lognormal, wald, weibull
from rtmpt_jax.times.regression.shifted import Shifted

PROCESS_TIMES: dict[str, ProcessTimes] = {
    "exponential": ExponentialProcesses(),
    "wald": WaldProcesses(),
    "diffusion": DiffusionProcesses(),
}
DISTRIBUTIONS: dict[str, Shifted] = {
    "weibull": weibull.Weibull(),
    "lognormal": lognormal.LogNormal(),
    "wald": wald.Wald(),
}
