"""Marginal means, main effects, simple effects and interactions, in ms or as probabilities."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from rtmpt_jax.analysis.contrasts import with_direction
from rtmpt_jax.analysis.prediction import Forecast
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.estimands import Estimates
from rtmpt_jax.hierarchy.factorial import Factorial, crossed, levels_of
from rtmpt_jax.models.regression import MEAN_RT, BoundRegression
from rtmpt_jax.progress import working
from rtmpt_jax.results.diagnostics import intervals
from rtmpt_jax.results.fit import Fit


class _Question(NamedTuple):
    key: str
    terms: list[tuple[str, ...]]
    by: list[str]

    @classmethod
    def of(cls, text: str) -> "_Question":
        key, tilde, right = str(text).partition("~")
        terms, _, by = right.partition("|")
        if not (tilde and terms.strip()):
            raise InputError(
                f"Cannot read '{text}'. Write 'do ~ a' for a factor, 'do ~ a:b' for an "
                "interaction, 'do ~ a * b' for all of those, and 'do ~ a | b' for a at each level "
                "of b."
            )
        found = []
        for summand in terms.split("+"):
            parts = [_names(part, ":") for part in summand.split("*")]
            for size in range(1, len(parts) + 1):
                found += [sum(chosen, ()) for chosen in combinations(parts, size)]
        held = _names(by.replace("*", ":").replace("+", ":"), ":") if by.strip() else ()
        return cls(key.strip(), list(dict.fromkeys(found)), list(held))

    @property
    def factors(self) -> list[str]:
        return list(dict.fromkeys(name for term in (self.by, *self.terms) for name in term))


def _names(text: str, between: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip().strip("`") for name in text.split(between)))


def _factorial(fit: Fit, question: _Question, people: str) -> tuple[Factorial, str]:
    """With the unit of its values."""
    if people not in ("typical", "population"):
        raise InputError(f"people must be 'typical' or 'population', not {people!r}.")
    bound, key = fit.bound, question.key
    if isinstance(bound, BoundRegression) and key == bound.formulas[0].target:
        key = MEAN_RT
    if key not in bound.predictands:
        raise InputError(f"There is no parameter '{key}'. Use {listing(bound.predictands, 40)}.")
    predictand, forecast = bound.predictands[key], Forecast(fit, people)
    levels = levels_of(bound.predictors, predictand, question.factors)
    if unknown := [name for name in question.factors if name not in levels]:
        raise InputError(
            f"In this fit {key} does not depend on '{unknown[0]}'. It depends on "
            f"{listing(levels) or 'no factor'}. Give it a formula, as in '{key} ~ {unknown[0]}'."
        )

    def predicted(cells: pd.DataFrame) -> np.ndarray:
        return np.concatenate([draws for _, draws in forecast.pieces(predictand, cells)], axis=-1)

    return Factorial(levels, predicted), predictand.unit


@working("Averaging")
def marginal_means(fit: Fit, of: str, *, people: str = "typical") -> pd.DataFrame:
    """A parameter at each level of some factors, averaged over the levels of the others.

    Args:
        fit: Of either kind of model.
        of: Such as ``"do ~ strength"`` or ``"do+ ~ strength * group"``. A regression's ``"rt ~ a"``
            gives mean times.
        people: "typical" or "population", as in `predict`.
    """
    question = _Question.of(of)
    design, unit = _factorial(fit, question, people)
    labels = crossed({name: design.levels[name] for name in question.factors})
    labels.insert(0, "parameter", question.key, allow_duplicates=True)
    means = design.means(question.factors)
    return intervals(Estimates(labels, means.reshape(*means.shape[:2], -1))).assign(unit=unit)


@working("Averaging")
def effects(fit: Fit, of: str, *, people: str = "typical") -> pd.DataFrame:
    """Differences of `marginal_means`, in ms or as probabilities, for each pair of levels.

    Args:
        fit: Of either kind of model.
        of: ``"do ~ a"`` for a main effect, ``"do ~ a | b"`` for simple effects at each level of b,
            ``"do ~ a:b"`` for the interaction, and ``"do ~ a * b"`` for it and both main effects.
        people: "typical" or "population", as in `predict`.
    """
    question = _Question.of(of)
    if twice := {name for term in question.terms for name in term} & {*question.by}:
        raise InputError(f"In '{of}', {min(twice)} stands on both sides of the bar.")
    design, unit = _factorial(fit, question, people)
    found = [(term, x) for term in question.terms for x in design.differences(term, question.by)]
    labels = pd.DataFrame(
        [(question.key, " x ".join(term), x.label, x.at) for term, x in found],
        columns=["parameter", "effect", "contrast", "at"],
    )
    labels = labels if question.by else labels.drop(columns="at")
    return with_direction(labels, np.stack([x.draws for _, x in found], -1)).assign(unit=unit)
