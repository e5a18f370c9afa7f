"""For the Weibull: trials that pin a person's shift, and shapes at which the shift misleads."""

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float
from scipy.special import logsumexp, softmax

from rtmpt_jax.data.columns import MS
from rtmpt_jax.errors import listing
from rtmpt_jax.hierarchy.prediction import Who, link_at
from rtmpt_jax.hierarchy.predictors import Predictors
from rtmpt_jax.times.regression.shifted import RATE

_MOST_AT_ONCE = 5  # of one person's fastest trials
_LEAST_GAP = 0.05  # as a share of the distance from the next time to the median
_SURE = 0.999
Times = Float[np.ndarray, " trial"]


def _shift_posterior(
    rt: Times, offset: Times, log_shape: float, sd: float
) -> tuple[np.ndarray, np.ndarray]:
    """On a grid, with the person's shape and intercept integrated out."""
    gap = rt.min() * np.geomspace(1e-4, 1, 60)
    z = np.linspace(-4, 4, 17)
    shape, log_x = np.exp(log_shape + sd * z), np.log(rt - rt.min() + gap[:, None])
    exposure = np.array([logsumexp(offset + b * log_x, axis=1) for b in shape])
    log_density = len(rt) * (np.log(shape)[:, None] - exposure) + np.outer(shape - 1, log_x.sum(1))
    return rt.min() - gap, softmax(log_density - z[:, None] ** 2 / 2 + np.log(gap)).sum(0)


def anticipations(predictors: Predictors, posterior: xr.Dataset, draws: xr.Dataset) -> list[str]:
    """Name trials that are faster than the shift that all the person's other trials call for."""
    centre, rows, found = posterior.mean(["chain", "draw"]), predictors.rows, []
    mean_draw = draws.mean(["chain", "draw"], keepdims=True)
    who = Who(mean_draw, predictors.codes, np.zeros(len(rows), int))
    log_rate = link_at(predictors, predictors.terms[RATE.name], who, rows)
    rows = rows[["person", "rt"]].assign(offset=log_rate.ravel())
    shapes = np.log(centre["person_shape"].to_numpy())
    for person, theirs in rows.sort_values("rt").groupby("person"):
        rt = theirs["rt"].to_numpy()
        gaps = np.diff(rt[: min(_MOST_AT_ONCE, len(rt) // 10) + 1])
        count = int(gaps.argmax()) + 1 if len(gaps) else 0
        if not count or gaps.max() < _LEAST_GAP * (np.median(rt) - rt[count]):
            continue
        shift, mass = _shift_posterior(
            rt[count:],
            theirs["offset"].to_numpy()[count:],
            float(np.median(shapes)),
            max(float(centre["sd_shape"]), 0.15),
        )
        if mass[shift > rt[count - 1]].sum() > _SURE:
            trials = [f"row {row} ({MS * t:.0f} ms)" for row, t in theirs["rt"][:count].items()]
            held, free = float(centre["person_shift"].sel(person=person)), MS * mass @ shift
            text = f"{' and '.join(trials)} of person {person}, whose shift is {held:.0f} ms"
            found.append((held - free, f"{text} and would otherwise be about {free:.0f} ms"))
    if not found:
        return []
    total = -sum(change for change, _ in found) / posterior.sizes["person"]
    named = [text for _, text in sorted(found)]
    more = f"; and so on for {len(named) - 8} more people" if len(named) > 8 else ""
    return [
        f"Very fast trials pin a shift down: {'; '.join(named[:8])}{more}. That lowers the mean "
        f"shift by about {total:.0f} ms, inflates those people's shapes, and can bias exponents. "
        "Fit with contaminants, or remove such trials."
    ]


def low_shapes(posterior: xr.Dataset) -> list[str]:
    chance: pd.Series = (posterior["person_shape"] < 1).mean(["chain", "draw"]).to_series()
    if not (people := list(chance.index[chance > 0.5])):
        return []
    return [
        f"The shape is probably below 1 for {listing(people)}. The density is then unbounded at "
        "the shift, so their shift is just their fastest time. Slow outliers are a common cause. "
        "DIC is unreliable here, and so is LOO for those fastest trials."
    ]
