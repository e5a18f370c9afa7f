"""Find the trials that pin a person's shift, and the shapes at which the shift misleads."""

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float
from scipy.special import logsumexp, softmax

from rtmpt_jax.data.columns import MS
from rtmpt_jax.errors import listing
from rtmpt_jax.formulas.predictor import Predictor
from rtmpt_jax.regression.curves import person_effects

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


def _log_rates(predictor: Predictor, centre: xr.Dataset) -> Times:
    rows = predictor.rows
    own = person_effects(predictor, centre).sel(person=rows["person"].to_numpy()).to_numpy()
    log_rate = predictor.fixed.fitted @ centre["coefficient"].to_numpy()
    log_rate += (predictor.person.at(rows) * own.T).sum(1)
    if predictor.item.names:
        effects = centre["item_effect"].sel(item=rows["item"].to_numpy()).to_numpy()
        log_rate += (predictor.item.at(rows) * effects.T).sum(1)
    return log_rate


def anticipations(predictor: Predictor, posterior: xr.Dataset) -> list[str]:
    """Name trials that are faster than the shift that all the person's other trials call for."""
    centre, found = posterior.mean(["chain", "draw"]), []
    rows = predictor.rows[["person", "rt"]].assign(offset=_log_rates(predictor, centre))
    shapes = np.log(centre["person_shape"].to_numpy())
    for person, own in rows.sort_values("rt").groupby("person"):
        rt = own["rt"].to_numpy()
        gaps = np.diff(rt[: min(_MOST_AT_ONCE, len(rt) // 10) + 1])
        count = int(gaps.argmax()) + 1 if len(gaps) else 0
        if not count or gaps.max() < _LEAST_GAP * (np.median(rt) - rt[count]):
            continue
        shift, mass = _shift_posterior(
            rt[count:],
            own["offset"].to_numpy()[count:],
            float(np.median(shapes)),
            max(float(centre["sd_shape"]), 0.15),
        )
        if mass[shift > rt[count - 1]].sum() > _SURE:
            trials = [f"row {row} ({MS * t:.0f} ms)" for row, t in own["rt"][:count].items()]
            held, free = float(centre["person_shift"].sel(person=person)), MS * mass @ shift
            text = f"{' and '.join(trials)} of person {person}, whose shift is {held:.0f} ms"
            found.append((held - free, f"{text} and would otherwise be about {free:.0f} ms"))
    if not found:
        return []
    total = -sum(change for change, _ in found) / posterior.sizes["person"]
    named = [text for _, text in sorted(found)]
    more = f"; and so on for {len(named) - 8} more people" * (len(named) > 8)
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
