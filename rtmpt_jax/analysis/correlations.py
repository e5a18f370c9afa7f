"""Correlations across people: of two parameters, or of one with a measure from outside."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from rtmpt_jax.analysis import measures
from rtmpt_jax.analysis.contrasts import with_direction
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.formulas.syntax import PERSON
from rtmpt_jax.results.fit import Fit


def _counts(fit: Fit, sides: list[list[str]]) -> Float[np.ndarray, "side parameter"]:
    """How often each side names each of the people's parameters."""
    names, canonical = list(fit.posterior.indexes["parameter"]), fit.bound.table.canonical
    chosen = [canonical(name) for side in sides for name in side]
    if not all(sides) or not set(chosen) <= set(names):
        raise InputError(
            f"A correlation needs parameters on both sides, from {listing(names, 40)}. The second "
            "may also be a column of the trials, or a measure by person."
        )
    pairs = fit.bound.estimands.rows("correlation")[["parameter", "other_parameter"]]
    free = {frozenset(pair) for pair in pairs.to_numpy()}
    if apart := [p for p in combinations(dict.fromkeys(chosen), 2) if frozenset(p) not in free]:
        raise InputError(f"The model takes {' and '.join(apart[0])} to be independent.")
    return np.array([[[*map(canonical, side)].count(name) for name in names] for side in sides])


def _label(fit: Fit, side: list[str]) -> str:
    """With slopes by person, a parameter's name stands for its value where the terms are 0."""
    sloped = {x.partition(":")[0] for x in fit.posterior.indexes["parameter"] if ":" in x}
    return ", ".join(f"{x} at its intercept" if x in sloped else x for x in side)


def _of_parameters(fit: Fit, sides: list[list[str]]) -> pd.DataFrame:
    scaled = _counts(fit, sides) * fit.posterior["sd_parameter"].to_numpy()[..., None, :]
    both = scaled @ fit.posterior["correlation"].to_numpy() @ scaled.swapaxes(-1, -2)
    draws = both[..., 0, 1] / np.sqrt(both[..., 0, 0] * both[..., 1, 1])
    labels = pd.DataFrame({"first": [_label(fit, sides[0])], "second": [_label(fit, sides[1])]})
    return with_direction(labels, draws[..., None])


def _with_measure(fit: Fit, side: list[str], measure: pd.Series) -> pd.DataFrame:
    predictors, (counts,) = fit.bound.predictors, _counts(fit, [side])
    for terms in predictors.terms.values():
        if (
            counts[terms.effects[PERSON]].any()
            and measure.name in terms.predictor.formula.variables
        ):
            raise InputError(f"{measure.name} is in that formula already. Read its coefficient.")
    scales = [
        terms.entry.parameter.link.coefficient_scale
        for terms in predictors.terms.values()
        for _ in terms.effects[PERSON]
    ]
    weights, has = counts * scales, measure.notna().to_numpy()
    effects = weights @ fit.parameters["person_effect"].sel(person=list(measure.index)).to_numpy()
    sd = np.sqrt(fit.parameters["person_covariance"].to_numpy() @ weights @ weights).ravel()
    standardised = effects.reshape(len(sd), -1)[:, has] / sd[:, None]
    posterior = measures.correlation_with(
        standardised, sd, measure.to_numpy()[has], predictors.membership[:, has]
    )
    labels = pd.DataFrame({"first": [_label(fit, side)], "second": [measure.name]})
    table = with_direction(labels, posterior.quantiles[None, :, None])
    return table.assign(bayes_factor=posterior.bayes_factor, people=has.sum())


def correlation(
    fit: Fit, first: str | Sequence[str], second: str | Sequence[str] | Mapping[Any, float]
) -> pd.DataFrame:
    """The correlation across people of two parameters, or of one with a measure from outside.

    It is of probits, log times and motor times. So a positive correlation of a probability with a
    process time means that people in whom that outcome is more likely are slower. It is that of
    people's true values, within groups, so the error in their estimates does not weaken it.

    Args:
        fit: Of either kind of model.
        first: A parameter, such as ``"do+"``, or several, which are averaged.
        second: The same, or a measure: a column of the trials with one number for each person, or a
            mapping or Series by person. People without a number are left out. A measure's
            correlation has a uniform prior, and a Bayes factor against 0.
    """
    side = [first] if isinstance(first, str) else list(first)
    if isinstance(second, pd.DataFrame) and second.shape[1] == 1:
        second = second.iloc[:, 0]
    if isinstance(second, Mapping | pd.Series):
        return _with_measure(fit, side, measures.by_person(fit, pd.Series(second)))
    if not isinstance(second, str):
        return _of_parameters(fit, [side, list(map(str, second))])
    is_parameter = fit.bound.table.canonical(second) in fit.posterior.indexes["parameter"]
    if is_parameter or second not in fit.trials:
        return _of_parameters(fit, [side, [second]])
    return _with_measure(fit, side, measures.by_person(fit, fit.trials.set_index(PERSON)[second]))
