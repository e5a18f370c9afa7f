"""Marginal likelihoods, and how well a fit predicts a person whom it has not seen."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import pandas as pd

from rtmpt_jax.analysis.criteria import summarise_points
from rtmpt_jax.analysis.draws import seed_for
from rtmpt_jax.devices.calls import once
from rtmpt_jax.errors import InputError
from rtmpt_jax.formulas.syntax import PERSON
from rtmpt_jax.integration.modes import GOOD_ERROR, Integrals
from rtmpt_jax.models.bound import MOST_SHARED
from rtmpt_jax.progress import working
from rtmpt_jax.results.evaluator import Evaluator, evaluator_for
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.samplers.evidence import Evidence

_CLEAR = math.log(10)
_MOST_ERROR = 2.0
_MOST_R_HAT = 1.1
_EXTEND = "Continue it with `rtmpt extend DIR` or `fit.extend()`"


def factor_in_words(log_factor: float) -> str:
    if log_factor > math.log(1e4):
        return f"10^{log_factor / math.log(10):.0f}"
    return f"{float(f'{math.exp(log_factor):.2g}'):g}"


def is_clear(log_factor: float, error: float) -> bool:
    return log_factor - 2 * error > _CLEAR


def trusted(found: Evidence, tolerated: float = 0.0) -> Evidence:
    """Raise if its error is large, and beyond what the question at hand can tolerate."""
    if not found.error <= max(tolerated, _MOST_ERROR):
        raise InputError(
            f"The evidence cannot be trusted, since its log may be off by {found.error:.2g}. "
            "The draws are too few to outline so many parameters, as with item effects, or "
            f"a mode's weight is in doubt. {_EXTEND}, or compare by loo or loo_person."
        )
    return found


class Integration:
    """Both answers about a fit, which share their work."""

    def __init__(self, fit: Fit, evaluator: Evaluator, seed: int) -> None:
        self._fit, self._evaluator, self._seed = fit, evaluator, seed

    @cached_property
    def _integrals(self) -> Integrals:
        fit, outcome = self._fit, self._fit.draws.outcome
        if outcome.stuck or outcome.crossed or fit.summary()["r_hat"].max() > _MOST_R_HAT:
            raise InputError(f"The fit is too far from converged to integrate over. {_EXTEND}.")
        return Integrals(fit.bound, self._evaluator, fit.draws, self._seed)

    def evidence(self, error: float = GOOD_ERROR) -> Evidence:
        """Within this error, if there are draws enough."""
        if not self._fit.bound.integrable:
            sizes = self._fit.bound.target.dimensions
            raise InputError(
                "The evidence cannot be trusted: all people share "
                f"{sizes.dense + sizes.diagonal:,} parameters, item effects included, and the "
                f"limit is {MOST_SHARED}. Compare such models by loo or loo_person."
            )
        return self._integrals.total(error)

    def people(self) -> pd.DataFrame:
        predictors = self._fit.bound.predictors
        if predictors.people < 2:
            raise InputError("There is only one person, so none can be left out.")
        ordered = np.sort(self._integrals.people(), axis=0)
        summary = once(self._evaluator.cpu, summarise_points, None, ordered)
        return pd.DataFrame(
            {
                PERSON: predictors.levels[PERSON],
                "loo": -2 * summary.left_out,
                "loo_penalty": summary.log_mean_density - summary.left_out,
                "pareto_k": summary.pareto_k,
            }
        )


@contextmanager
def integration_of(fit: Fit, seed: int | None = None) -> Iterator[Integration]:
    with evaluator_for(fit.bound) as evaluator:
        yield Integration(fit, evaluator, seed_for(fit, seed))


@working("Weighing the evidence")
def evidence(fit: Fit, *, seed: int | None = None) -> Evidence:
    """The log marginal likelihood of the trials as listed, with densities per second, and its
    Monte Carlo standard error. It is summed over modes, and refused where it cannot be trusted.

    Args:
        fit: Of either kind of model.
        seed: Of the importance sampling. By default the fit's.
    """
    with integration_of(fit, seed) as integration:
        return trusted(integration.evidence())


@working("Leaving people out")
def leave_one_person_out(fit: Fit, *, seed: int | None = None) -> pd.DataFrame:
    """How well the other people predict all of each person's trials, as a deviance.

    The person's own parameters are integrated out. A value with a Pareto k above 0.7 is too kind.

    Args:
        fit: Of either kind of model, with at least two people.
        seed: Of the importance sampling. By default the fit's.
    """
    with integration_of(fit, seed) as integration:
        return integration.people()
