"""Differences, trends and correlations, with intervals and Savage-Dickey Bayes factors."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.stats import norm

from rtmpt_jax.analysis.draws import prior_draws
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.estimands import Estimands, Estimates, draws_of
from rtmpt_jax.results.diagnostics import intervals
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.times.process.exponential import PROBABILITY

_LEAST_BEYOND = 30  # draws on each side of a point, for a density there to be believed
_TAIL_STRETCH = 1.5
Weights = Mapping[str, float]


def contrast_rows(estimands: Estimands, weights: Weights) -> pd.DataFrame:
    """The rows of the estimands that a contrast weighs."""
    if not (isinstance(weights, Mapping) and weights) or not all(
        isinstance(weight, Real) and np.isfinite(weight) for weight in weights.values()
    ):
        raise InputError(
            "A contrast gives a number to each of some parameters: {'g+': 1, 'g-': -1}."
        )
    rows = estimands.find(list(weights))
    is_probability = [estimands.declared.get(q) == PROBABILITY for q in rows["quantity"]]
    if any(is_probability) and not all(is_probability):
        raise InputError("A contrast cannot add probabilities to other parameters.")
    return rows.assign(weight=[float(weight) for weight in weights.values()])


def _density(draws: Float[np.ndarray, " draw"], at: float, smoothing: float) -> tuple[float, bool]:
    """A kernel estimate, and whether ``at`` lay so far out that the tail had to be extended.

    The extension is exponential, and slower than the outermost draws suggest, so it errs high.
    """
    finite = np.sort(draws[np.isfinite(draws)])
    place = np.clip(at, finite[_LEAST_BEYOND], finite[-_LEAST_BEYOND - 1])
    spread = np.subtract(*np.quantile(finite, [0.75, 0.25])) / 1.349
    tail = finite[:_LEAST_BEYOND] if at < place else finite[-_LEAST_BEYOND:]
    with np.errstate(over="ignore", invalid="ignore"):
        width = smoothing * np.fmin(spread, finite.std()) * len(draws) ** -0.2
        decay = abs(at - place) / (_TAIL_STRETCH * np.abs(tail - place).mean())
        density = norm.pdf(finite, place, width).sum() / len(draws)
    return density * np.exp(-min(decay, 50)), place != at


def _bayes_factor(posterior: np.ndarray, prior: np.ndarray, null: float) -> dict[str, Any]:
    low, median, high = np.quantile(prior[np.isfinite(prior)], [0.025, 0.5, 0.975])
    # Priors of differences have a sharp peak, which a wide kernel would flatten.
    before, outside = _density(prior, null, 0.4)
    after, far = _density(posterior, null, 0.9)
    ratio = np.nan if outside else before / after
    favours = "" if outside else "a difference" if ratio > 1 else "no difference"
    factor = {"bayes_factor": ratio, "favours": favours, "extrapolated": far}
    return factor | {"prior_median": median, "prior_low": low, "prior_high": high}


def _with_direction(labels: pd.DataFrame, draws: np.ndarray, null: float = 0.0) -> pd.DataFrame:
    above = (draws > null).mean((0, 1))
    return intervals(Estimates(labels, draws)).assign(p_direction=np.maximum(above, 1 - above))


def _table(fit: Fit, contrasts: Mapping[str, Weights], null: float) -> pd.DataFrame:
    rows = [contrast_rows(fit.bound.estimands, weights) for weights in contrasts.values()]
    draws = np.stack(
        [draws_of(fit.posterior, terms) @ terms["weight"].to_numpy() for terms in rows], -1
    )
    if flat := [name for name, x in zip(contrasts, draws.T, strict=True) if np.ptp(x) < 1e-12]:
        raise InputError(f"The model's restrictions fix the contrast {flat[0]}.")
    ends = np.cumsum([len(terms) for terms in rows])[:-1]
    with np.errstate(invalid="ignore"):
        parts = zip(np.split(prior_draws(fit, pd.concat(rows)), ends, axis=1), rows, strict=True)
        priors = [part @ terms["weight"].to_numpy() for part, terms in parts]
    factors = [_bayes_factor(x.ravel(), p, null) for x, p in zip(draws.T, priors, strict=True)]
    labels = pd.DataFrame({"contrast": list(contrasts)})
    marked = {*fit.bound.estimands.rows("population")["key"][fit.summary()["mostly_prior"]]}
    rests = [bool(marked & {*terms["key"].str.removeprefix("mean ")}) for terms in rows]
    table = _with_direction(labels, draws, null).join(pd.DataFrame(factors))
    return table.assign(mostly_prior=rests)


def contrast(fit: Fit, weights: Weights, *, null: float = 0.0) -> pd.DataFrame:
    """A weighted sum of population values, in ms or as a probability.

    The Bayes factor is of a difference from ``null`` against none, and ``favours`` says which it
    speaks for. It holds under the prior that the fit's priors imply for the contrast, whose median
    and central 95% are in the table. Where too few draws come near ``null`` the factor is
    ``extrapolated``: rough, and on the low side.

    Args:
        fit: Of either kind of model.
        weights: By keys like ``"g"``, ``"do+"``, ``"motor[old]"``, ``"do[weak]"``, or with groups
            ``"g in speed"``. They stand for the median person, and ``"mean do+"`` for the mean over
            people.
        null: The value of no difference.
    """
    contrast_rows(fit.bound.estimands, weights)
    parts = []
    for key, weight in weights.items():
        factor = "" if abs(weight) == 1 else f"{abs(weight):.3g} x "
        parts.append(f"{'-' if weight < 0 else '+'} {factor}{key}")
    return _table(fit, {" ".join(parts).removeprefix("+ "): weights}, null)


def trend(fit: Fit, keys: Sequence[str], at: Sequence[float] | None = None) -> pd.DataFrame:
    """The least-squares slope of some parameters on the values ``at``, by default 1, 2, 3, ...

    Args:
        fit: Of either kind of model.
        keys: As in `contrast`.
        at: A number for each key.
    """
    x = np.arange(len(keys), dtype=float) if at is None else np.array(at, float)
    if len(x) != len(keys) or len(set(keys)) < len(keys) or len(set(x)) < 2:
        raise InputError("A trend needs distinct parameters, each with a value, not all equal.")
    weights = (x - x.mean()) / ((x - x.mean()) ** 2).sum()
    return _table(fit, {f"trend over {listing(keys)}": dict(zip(keys, weights, strict=True))}, 0)


def group_differences(fit: Fit, level: str = "population") -> pd.DataFrame:
    """A `contrast` of each parameter for each pair of groups.

    Args:
        fit: Of a tree model with groups.
        level: "population" for the median person, or "mean" for the mean over people.
    """
    groups, rows = fit.bound.estimands.coordinates["group"], fit.bound.estimands.rows(level)
    if len(groups) < 2 or level not in ("population", "mean"):
        raise InputError("Differences need several groups, and the level 'population' or 'mean'.")
    suffix = f" in {groups[0]}"
    keys = [key.removesuffix(suffix) for key in rows["key"].dropna() if key.endswith(suffix)]
    contrasts = {
        f"{key}: {first} - {second}": {f"{key} in {first}": 1.0, f"{key} in {second}": -1.0}
        for first, second in combinations(groups, 2)
        for key in keys
    }
    return _table(fit, contrasts, 0)


def correlation(fit: Fit, first: str | Sequence[str], second: str | Sequence[str]) -> pd.DataFrame:
    """The correlation across people of two parameters, or of the averages of two sets of them.

    It is of probits, log times and motor times. So a positive correlation of a probability with a
    process time means that people in whom that outcome is more likely are slower.

    Args:
        fit: Of either kind of model.
        first, second: A parameter, such as ``"do+"``, or several.
    """
    posterior, bound = fit.posterior, fit.bound
    names = list(posterior.indexes["parameter"])
    canonical = bound.table.canonical
    sides = [[side] if isinstance(side, str) else list(side) for side in (first, second)]
    chosen = [canonical(name) for side in sides for name in side]
    if not all(sides) or not set(chosen) <= set(names):
        raise InputError(
            f"A correlation needs parameters on both sides, from {listing(names, 40)}."
        )
    pairs = bound.estimands.rows("correlation")[["parameter", "other_parameter"]]
    free = {frozenset(pair) for pair in pairs.to_numpy()}
    if apart := [p for p in combinations(dict.fromkeys(chosen), 2) if frozenset(p) not in free]:
        raise InputError(f"The model takes {' and '.join(apart[0])} to be independent.")
    weights = np.array([[[*map(canonical, side)].count(name) for name in names] for side in sides])
    scaled = weights * posterior["sd_parameter"].to_numpy()[..., None, :]
    both = scaled @ posterior["correlation"].to_numpy() @ scaled.swapaxes(-1, -2)
    draws = both[..., 0, 1] / np.sqrt(both[..., 0, 0] * both[..., 1, 1])
    labels = pd.DataFrame({"first": [", ".join(sides[0])], "second": [", ".join(sides[1])]})
    return _with_direction(labels, draws[..., None])
