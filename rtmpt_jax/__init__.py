"""Bayesian process models for response times, on JAX.

Names load on first use, so that the command line starts without importing JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rtmpt_jax.api import fit, inspect, load
    from rtmpt_jax.errors import InputError
    from rtmpt_jax.process.priors import Priors
    from rtmpt_jax.results.fit import Fit
    from rtmpt_jax.studies.runner import study
    from rtmpt_jax.studies.simulation import simulate
    from rtmpt_jax.studies.truth import Truth
    from rtmpt_jax.trees.model import Model
    from rtmpt_kernels.paths import path_log_cdf, path_log_density, path_log_survival

__all__ = [
    "Fit",
    "InputError",
    "Model",
    "Priors",
    "Truth",
    "fit",
    "inspect",
    "load",
    "path_log_cdf",
    "path_log_density",
    "path_log_survival",
    "simulate",
    "study",
]

_HOMES = {
    "rtmpt_jax.api": ("fit", "inspect", "load"),
    "rtmpt_jax.errors": ("InputError",),
    "rtmpt_jax.process.priors": ("Priors",),
    "rtmpt_jax.results.fit": ("Fit",),
    "rtmpt_jax.studies.runner": ("study",),
    "rtmpt_jax.studies.simulation": ("simulate",),
    "rtmpt_jax.studies.truth": ("Truth",),
    "rtmpt_jax.trees.model": ("Model",),
    "rtmpt_kernels.paths": ("path_log_cdf", "path_log_density", "path_log_survival"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
