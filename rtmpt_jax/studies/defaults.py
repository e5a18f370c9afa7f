"""What a study assumes wherever its specification is silent.

A folder records these when its study begins, and the study grows under them, whatever the defaults
of later releases are.
"""

from dataclasses import asdict
from typing import Any

from rtmpt_jax.models import regression, tree
from rtmpt_jax.parameters.truth import Truth
from rtmpt_jax.results.settings import BUDGETS, Settings
from rtmpt_jax.times import DISTRIBUTIONS

Defaults = dict[str, dict[str, Any]]
"""By section. The priors stand under the name of their kind of model."""


def current_defaults() -> Defaults:
    settings = asdict(Settings())
    del settings["max_iterations"]
    declared = {tree.FAMILY: tree.SETTINGS} | {x: regression.settings_for(x) for x in DISTRIBUTIONS}
    sections: Defaults = {
        "settings": settings | {"monitor": "population"},
        "max_iterations": dict(BUDGETS),
        "options": {"contaminants": False, "times": True},
        "truth": {"motor_sd": Truth.motor_sd, "variance_df": Truth.variance_df},
    }
    return sections | {
        family: {name: s.default for name, s in x.items()} for family, x in declared.items()
    }


def completed(recorded: Defaults) -> Defaults:
    """With today's value for each setting that did not exist when these were recorded."""
    return {name: now | recorded.get(name, {}) for name, now in current_defaults().items()}
