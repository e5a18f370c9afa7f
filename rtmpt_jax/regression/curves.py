"""The mean curve of Equations 5 and 6, as numbers and in words."""

import re

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float
from scipy.special import gammaln

from rtmpt_jax.data.columns import MS
from rtmpt_jax.formulas.columns import INTERCEPT
from rtmpt_jax.formulas.predictor import Predictor


def _scale(log_rate: np.ndarray, shape: np.ndarray, item_variance: np.ndarray) -> np.ndarray:
    """The mean time beyond the shift, over items, in ms."""
    return MS * np.exp(gammaln(1 + 1 / shape) - log_rate / shape + item_variance / (2 * shape**2))


def person_effects(predictor: Predictor, posterior: xr.Dataset) -> xr.DataArray:
    """How far each person's coefficients lie from the population's."""
    shared = posterior["coefficient"].reindex(term=predictor.person.names, fill_value=0)
    return posterior["person_coefficient"] - shared.rename(term="person_term")


def mean_rt(
    predictor: Predictor, posterior: xr.Dataset, table: pd.DataFrame
) -> Float[np.ndarray, "chain draw row"]:
    """For the people that the table names, or else for one with average parameters."""
    log_rate = posterior["coefficient"].to_numpy() @ predictor.fixed.at(table).T
    variance = np.zeros(())
    if predictor.item.names:
        scaled = posterior["sd_item"].to_numpy()[..., None] * predictor.item.at(table).T
        variance = (posterior["item_correlation"].to_numpy() @ scaled * scaled).sum(-2)
    if "person" not in table:
        shift, shape = (posterior[name].to_numpy()[..., None] for name in ("shift", "shape"))
        return shift + _scale(log_rate, shape, variance)
    person = posterior.indexes["person"].get_indexer(table["person"])
    own = person_effects(predictor, posterior).to_numpy()[..., person]
    log_rate += (own * predictor.person.at(table).T).sum(-2)
    shift, shape = (posterior[f"person_{n}"].to_numpy()[..., person] for n in ("shift", "shape"))
    return shift + _scale(log_rate, shape, variance)


def _interval(draws: np.ndarray, form: str, unit: str = "") -> str:
    low, high = arviz_stats.hdi(np.ravel(draws), prob=0.95)
    return f"{np.median(draws):{form}}{unit} [{low:{form}}, {high:{form}}]"


def statement(predictor: Predictor, posterior: xr.Dataset) -> str:
    """The curve of a participant with average parameters, under a formula with an intercept."""
    factors, changes, exponents = "", [], []
    for term in (name for name in predictor.fixed.names if name != INTERCEPT):
        exponent = posterior["exponent"].sel(slope=term).to_numpy()
        centre, power = np.median(exponent), re.fullmatch(r"log\(([^():]+|rank\([^()]+\))\)", term)
        if power:
            base = f"({power[1]})" if " " in power[1] else power[1]
            factors += f" {base}^{centre:.3g}"
        else:
            factors += f" exp({centre:.3g} {term})"
        with np.errstate(over="ignore"):
            change = 100 * np.expm1(exponent * (np.log(2) if power else 1))
        step = f"per doubling of {power[1]}" if power else f"per unit of {term}"
        step = f"for {term}" if term.endswith("]") and ":" not in term else step
        direction = "falls" if centre < 0 else "rises"
        amount = _interval(change * np.sign(centre), ".1f" if power else ".3g", "%")
        changes.append(f"the scale {direction} {amount} {step}")
        exponents.append(f"exponent of {term} {_interval(exponent, '.3g')}")
    if predictor.item.names not in ([], [INTERCEPT]):  # the mean then has no such simple form
        return "For a participant with average parameters, " + "; ".join(changes) + "."
    variance = (
        posterior["sd_item"].to_numpy()[..., 0] ** 2 if predictor.item.names else np.zeros(())
    )
    intercept = posterior["coefficient"].sel(term=INTERCEPT).to_numpy()
    with np.errstate(over="ignore"):
        scale = _scale(intercept, posterior["shape"].to_numpy(), variance)
    form, shift = ".0f" if 10 < np.median(scale) < 1e6 else ".3g", posterior["shift"].to_numpy()
    curve = f"mean RT = {np.median(shift):.0f} + {np.median(scale):{form}}{factors} ms"
    parts = [f"shift {_interval(shift, '.0f')}", f"scale {_interval(scale, form)}", *exponents]
    return (
        f"For a participant with average parameters, {'; '.join([curve, *changes])}. With 95% "
        f"HDIs: {', '.join(parts)}."
    )
