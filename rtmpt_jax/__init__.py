"""Bayesian process models for response times, on JAX.

Names load on first use, so that the command line starts without importing JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rtmpt_jax.analysis.checks import checks
    from rtmpt_jax.analysis.comparison import compare
    from rtmpt_jax.analysis.contrasts import contrast, group_differences, trend
    from rtmpt_jax.analysis.correlations import correlation
    from rtmpt_jax.analysis.criteria import criteria, log_likelihood
    from rtmpt_jax.analysis.effects import effects, marginal_means
    from rtmpt_jax.analysis.evidence import evidence, leave_one_person_out
    from rtmpt_jax.analysis.inequality import inequality
    from rtmpt_jax.analysis.laws import compare_laws
    from rtmpt_jax.analysis.orders import compare_orders
    from rtmpt_jax.analysis.prediction import predict
    from rtmpt_jax.analysis.replicates import quantile_check, replicate
    from rtmpt_jax.analysis.sensitivity import prior_sensitivity
    from rtmpt_jax.api import fit, inspect, load, regress
    from rtmpt_jax.data.raw import RawData
    from rtmpt_jax.distribution import RTMPT
    from rtmpt_jax.errors import InputError
    from rtmpt_jax.models.regression import WeibullPriors
    from rtmpt_jax.models.tree import Priors
    from rtmpt_jax.parameters.truth import Truth
    from rtmpt_jax.plots.gallery import plot
    from rtmpt_jax.report.page import write_report
    from rtmpt_jax.report.paper import table, write_results
    from rtmpt_jax.results.fit import Fit
    from rtmpt_jax.single_path import path_time
    from rtmpt_jax.studies.runner import study
    from rtmpt_jax.studies.simulation import simulate
    from rtmpt_jax.trees.model import Model
    from rtmpt_kernels.paths import path_log_cdf, path_log_density, path_log_survival

__all__ = [
    "RTMPT",
    "Fit",
    "InputError",
    "Model",
    "Priors",
    "RawData",
    "Truth",
    "WeibullPriors",
    "checks",
    "compare",
    "compare_laws",
    "compare_orders",
    "contrast",
    "correlation",
    "criteria",
    "effects",
    "evidence",
    "fit",
    "group_differences",
    "inequality",
    "inspect",
    "leave_one_person_out",
    "load",
    "log_likelihood",
    "marginal_means",
    "path_log_cdf",
    "path_log_density",
    "path_log_survival",
    "path_time",
    "plot",
    "predict",
    "prior_sensitivity",
    "quantile_check",
    "regress",
    "replicate",
    "simulate",
    "study",
    "table",
    "trend",
    "write_report",
    "write_results",
]

_HOMES = {
    "rtmpt_jax.analysis.checks": ("checks",),
    "rtmpt_jax.analysis.comparison": ("compare",),
    "rtmpt_jax.analysis.contrasts": ("contrast", "group_differences", "trend"),
    "rtmpt_jax.analysis.criteria": ("criteria", "log_likelihood"),
    "rtmpt_jax.analysis.evidence": ("evidence", "leave_one_person_out"),
    "rtmpt_jax.analysis.laws": ("compare_laws",),
    "rtmpt_jax.analysis.orders": ("compare_orders",),
    "rtmpt_jax.analysis.prediction": ("predict",),
    "rtmpt_jax.analysis.replicates": ("quantile_check", "replicate"),
    "rtmpt_jax.analysis.sensitivity": ("prior_sensitivity",),
    "rtmpt_jax.analysis.correlations": ("correlation",),
    "rtmpt_jax.analysis.effects": ("effects", "marginal_means"),
    "rtmpt_jax.analysis.inequality": ("inequality",),
    "rtmpt_jax.report.paper": ("table", "write_results"),
    "rtmpt_jax.api": ("fit", "inspect", "load", "regress"),
    "rtmpt_jax.data.raw": ("RawData",),
    "rtmpt_jax.distribution": ("RTMPT",),
    "rtmpt_jax.errors": ("InputError",),
    "rtmpt_jax.parameters.truth": ("Truth",),
    "rtmpt_jax.plots.gallery": ("plot",),
    "rtmpt_jax.models.tree": ("Priors",),
    "rtmpt_jax.models.regression": ("WeibullPriors",),
    "rtmpt_jax.report.page": ("write_report",),
    "rtmpt_jax.results.fit": ("Fit",),
    "rtmpt_jax.single_path": ("path_time",),
    "rtmpt_jax.studies.runner": ("study",),
    "rtmpt_jax.studies.simulation": ("simulate",),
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
