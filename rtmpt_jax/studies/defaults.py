"""What a study assumes wherever its specification is silent.

A folder records these when its study begins, and the study grows under them, whatever the defaults
of later releases are.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from rtmpt_jax.hierarchy.truth import Truth
from rtmpt_jax.process.priors import Priors
from rtmpt_jax.regression.priors import WeibullPriors
from rtmpt_jax.results.settings import BUDGETS, Settings

Defaults = dict[str, dict[str, Any]]
"""By section. The priors stand under the name of their family."""


def current_defaults() -> Defaults:
    settings = asdict(Settings())
    del settings["max_iterations"]
    return {
        "settings": settings | {"monitor": "population"},
        "max_iterations": dict(BUDGETS),
        "options": {"contaminants": False, "times": True},
        "truth": {"motor_sd": Truth.motor_sd, "variance_df": Truth.variance_df},
        "rtmpt": asdict(Priors()),
        "weibull": asdict(WeibullPriors()),
    }


def completed(recorded: Defaults) -> Defaults:
    """With today's value for each setting that did not exist when these were recorded."""
    return {name: now | recorded.get(name, {}) for name, now in current_defaults().items()}


def departures(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The values that are not the default. A setting that is added later is not among them."""
    found = {}
    for name, value in values.items():
        default = defaults.get(name)
        if isinstance(value, Mapping):
            value = {key: x for key, x in value.items() if (key, x) != ("*", default)}
        if value != default:
            found[name] = value
    return found
