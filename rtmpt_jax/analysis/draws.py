"""A fit's draws, and draws from its prior, as the target's parameters."""

from numbers import Integral

import numpy as np
import pandas as pd
from jaxtyping import Float

from rtmpt_jax.errors import InputError
from rtmpt_jax.results import prior
from rtmpt_jax.results.draws import concatenated
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.samplers.chain import CHAINS
from rtmpt_jax.target import ParameterValues

PRIOR_DRAWS = 20_000
_STREAM = 1, 1  # keeps these random numbers apart from those that mix a fit's modes


def seed_for(fit: Fit, seed: int | None) -> int:
    """The one given, once it is checked, or else the fit's."""
    return fit.settings.seed if seed is None else Settings(seed).seed


def random_keys(fit: Fit, count: int, seed: int | None = None) -> np.ndarray:
    seed = seed_for(fit, seed)
    return np.random.default_rng([seed, *_STREAM]).integers(2**32, size=(count, 2), dtype=np.uint32)


def by_mode(fit: Fit, count: int | None = None) -> list[ParameterValues]:
    """Evenly spaced draws, from each mode by its mass. By default as many as one mode has."""
    if count is not None and not (isinstance(count, Integral) and count >= 1):
        raise InputError(f"The number of draws must be a whole number from 1 up, not {count!r}.")
    return fit.draws.pooled(fit.bound, count or CHAINS * fit.draws.length)


def pooled(fit: Fit, count: int | None) -> ParameterValues:
    return concatenated(by_mode(fit, count))


def prior_draws(
    fit: Fit, rows: pd.DataFrame, count: int = PRIOR_DRAWS
) -> Float[np.ndarray, "draw row"]:
    return prior.prior_draws(fit.bound, rows, random_keys(fit, count))
