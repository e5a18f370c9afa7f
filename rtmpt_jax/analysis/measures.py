"""A measure from outside the model, such as a questionnaire, and its relation to a parameter.

Let u be a person's true value, standardised. Then the measure is a + s (r u + sqrt(1 - r^2) e).
The fit gives each u a posterior, which is taken to be normal once the population's SD is known.
So the measure is normal about a + s r E[u], with the variance s^2 (1 - r^2 + r^2 Var[u]).
Correlating people's estimates, or their draws, would shrink r instead.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import logsumexp, softmax

from rtmpt_jax.data import columns as cells
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.formulas.syntax import PERSON
from rtmpt_jax.results.fit import Fit

People = Float[np.ndarray, " person"]
_CORRELATIONS = (np.arange(401) - 200) / 200.5
_SD_CLASSES = 8
_LEAST_PEOPLE = 4


def by_person(fit: Fit, given: pd.Series) -> pd.Series:
    """One number or NaN for each of the fit's people."""
    name, people = str(given.name or "measure"), fit.bound.predictors.levels[PERSON]
    given = given.set_axis(cells.text(pd.Series(given.index)))
    values = cells.numbers(given)
    unreadable = ~np.isfinite(values) & ~cells.has_no_value(given)
    cells.refuse_rows(given, unreadable, f"{name} is not a number", "Correct or empty it.")
    by_label = values.groupby(level=0)
    if varying := list(by_label.nunique().loc[lambda count: count > 1].index):
        raise InputError(
            f"{name} has several values for person {listing(varying, 4)}. A measure has one for "
            "each. For something that changes from trial to trial, use a formula."
        )
    strangers, lacking = sorted({*given.index} - {*people}), sorted({*people} - {*given.index})
    if strangers and lacking:
        raise InputError(
            f"{name} is given for {listing(strangers, 4)}, who are not in the fit, and not for "
            f"{listing(lacking, 4)}, who are. Index it by the people's labels, with NaN for any "
            "who lack it."
        )
    measure = by_label.first().reindex(people).rename(name)
    if measure.count() < _LEAST_PEOPLE or measure.nunique() < 2:
        raise InputError(f"{name} must be known for {_LEAST_PEOPLE} people, and differ among them.")
    return measure


class Correlation(NamedTuple):
    quantiles: Float[np.ndarray, " draw"]
    """Evenly spaced ones of its posterior."""
    bayes_factor: float


def _log_likelihood(
    mean: People, variance: People, measure: People, membership: Float[np.ndarray, "group person"]
) -> Float[np.ndarray, " correlation"]:
    """With each group's a, and log s, integrated out under flat priors."""
    r = _CORRELATIONS[:, None]
    weight = 1 / (1 - r**2 + r**2 * variance)
    of_groups = weight @ membership.T

    def product(x: np.ndarray, y: np.ndarray) -> Float[np.ndarray, "correlation 1"]:
        """Weighted, and about the groups' means."""
        sums = ((weight * x) @ membership.T) * ((weight * y) @ membership.T) / of_groups
        return ((weight * x * y).sum(1) - sums.sum(1))[:, None]

    expected, free = r * mean, len(mean) - len(membership)
    square, cross = product(measure, measure), product(measure, expected)
    likeliest = (cross + np.sqrt(cross**2 + 4 * free * square)) / (2 * square)
    inverse_s = likeliest * np.exp(np.linspace(-6, 6, 121) / np.sqrt(2 * free))
    squares = inverse_s**2 * square - 2 * inverse_s * cross + product(expected, expected)
    of_s = logsumexp(free * np.log(inverse_s) - squares / 2, axis=1)
    return of_s + (np.log(weight).sum(1) - np.log(of_groups).sum(1)) / 2


def correlation_with(
    standardised: Float[np.ndarray, "draw person"],
    sd: Float[np.ndarray, " draw"],
    measure: People,
    membership: Float[np.ndarray, "group person"],
) -> Correlation:
    """From draws of each person's u, and of the population's SD."""
    membership = membership[membership.any(1)]
    centred = standardised - standardised @ (membership.T / membership.sum(1)) @ membership
    measure = (measure - measure.mean()) / measure.std()
    classes = [centred[draws] for draws in np.array_split(np.argsort(sd), _SD_CLASSES)]
    by_class = [_log_likelihood(x.mean(0), x.var(0), measure, membership) for x in classes]
    mass = softmax(logsumexp(by_class, axis=0))
    edges = np.linspace(-1, 1, len(mass) + 1)
    quantiles = np.interp((np.arange(10_000) + 0.5) / 10_000, np.append(0, mass.cumsum()), edges)
    at_zero = mass[len(mass) // 2]
    return Correlation(quantiles, float(1 / len(mass) / max(at_zero, 1e-300)))
