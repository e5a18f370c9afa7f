"""Contrasts and trends, with intervals and Savage-Dickey Bayes factors."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.stats import norm

from rtmpt_jax.analysis.draws import prior_draws
from rtmpt_jax.analysis.quantities import Function, Quantity, Weights
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.estimands import Estimates, draws_of
from rtmpt_jax.progress import working
from rtmpt_jax.results.diagnostics import intervals
from rtmpt_jax.results.fit import Fit

_LEAST_BEYOND = 30  # draws on each side of a point, for a density there to be believed
_TAIL_STRETCH = 1.5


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


def with_direction(labels: pd.DataFrame, draws: np.ndarray, null: float = 0.0) -> pd.DataFrame:
    above = (draws > null).mean((0, 1))
    return intervals(Estimates(labels, draws)).assign(p_direction=np.maximum(above, 1 - above))


def _table(fit: Fit, quantities: Sequence[Quantity], null: float | None) -> pd.DataFrame:
    estimands = fit.bound.estimands
    marked = {*estimands.rows("population")["key"][fit.summary()["mostly_prior"]]}
    ends = np.cumsum([len(quantity.rows) for quantity in quantities])[:-1]
    priors = np.split(prior_draws(fit, pd.concat([x.rows for x in quantities])), ends, axis=1)
    tables = []
    for quantity, prior in zip(quantities, priors, strict=True):
        draws = quantity(draws_of(fit.posterior, quantity.rows))
        if not np.isfinite(draws).all():
            raise InputError(f"The contrast {quantity.name} has no finite value at some draws.")
        if np.ptp(draws) < 1e-12:
            raise InputError(f"The model's restrictions fix the contrast {quantity.name}.")
        at = quantity.if_equal if null is None else null
        table = with_direction(pd.DataFrame({"contrast": [quantity.name]}), draws[..., None], at)
        tables.append(
            table.assign(
                **_bayes_factor(draws.ravel(), quantity(prior), at),
                mostly_prior=bool(marked & {*quantity.rows["key"].str.removeprefix("mean ")}),
                null=at,
                unit=quantity.unit(estimands),
            )
        )
    return pd.concat(tables, ignore_index=True)


@working("Drawing from the prior")
def contrast(
    fit: Fit, weights: Weights | str | Function, *, null: float | None = None
) -> pd.DataFrame:
    """A difference, a ratio or any other function of population values.

    The Bayes factor is of a difference from ``null`` against none, and ``favours`` says which it
    speaks for. It holds under the prior that the fit's priors imply for the contrast, whose median
    and central 95% are in the table. Where too few draws come near ``null`` the factor is
    ``extrapolated``: rough, and on the low side.

    Args:
        fit: Of either kind of model.
        weights: Text such as ``"do- - do+"`` or ``"do- / do+"``, the weights of a sum such as
            ``{"do-": 1, "do+": -1}``, or a function such as ``lambda p: p["do"] * p["do+"]``.
            Keys are like ``"g"``, ``"do+"``, ``"motor[old]"``, ``"do[weak]"``, or with groups
            ``"g in speed"``. They stand for the median person, in ms or as a probability, and
            ``"mean do+"`` for the mean over people.
        null: The value of no difference. By default 0, or 1 for a ratio.
    """
    return _table(fit, [Quantity.of(weights, fit.bound.estimands)], null)


def _named(fit: Fit, contrasts: Mapping[str, Weights]) -> list[Quantity]:
    return [
        Quantity.of(x, fit.bound.estimands)._replace(name=name) for name, x in contrasts.items()
    ]


@working("Drawing from the prior")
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
    slope = {f"trend over {listing(keys)}": dict(zip(keys, weights, strict=True))}
    return _table(fit, _named(fit, slope), 0)


@working("Drawing from the prior")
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
    return _table(fit, _named(fit, contrasts), 0)
