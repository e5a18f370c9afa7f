"""Compute with a fit's draws, or with its prior, on the device."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

import numpy as np
import pandas as pd
from jaxtyping import Array, Float, PRNGKeyArray

from rtmpt_jax.catalogue import Selection
from rtmpt_jax.errors import InputError
from rtmpt_jax.family import Data, Family
from rtmpt_jax.problem import observed_data
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.samplers.device import local_device
from rtmpt_jax.samplers.engine import Engine, joined

PRIOR_DRAWS = 20_000
_STREAM = 1  # keeps these random numbers apart from the sampler's


@contextmanager
def engine_for(fit: Fit, seed: int | None = None) -> Iterator[Engine]:
    seed = fit.settings.seed if seed is None else Settings(seed).seed
    with local_device() as device:
        yield Engine(
            fit.problem.family, observed_data(fit.problem, device), device, (seed, _STREAM)
        )


def positions(fit: Fit, count: int | None) -> Float[np.ndarray, "draw coordinate"]:
    """Evenly spaced draws, from each mode by its mass."""
    if count is not None and not (isinstance(count, Integral) and count >= 1):
        raise InputError(f"The number of draws must be a whole number from 1 up, not {count!r}.")
    return np.asarray(joined(fit.run.pooled(count)))


def _from_prior(static: tuple[Family, Selection], key: PRNGKeyArray, data: Data) -> Array:
    family, selection = static
    return selection(family.report(family.draw(key, None, data), data))


def prior_draws(fit: Fit, rows: pd.DataFrame) -> Float[np.ndarray, "draw row"]:
    """Of some population rows of the catalogue. Any rows share one compiled step."""
    every = fit.problem.catalogue.rows("population", "mean")
    with engine_for(fit) as engine:
        static = engine.family, Selection.of(every)
        draws = engine.over(_from_prior, [engine.keys(PRIOR_DRAWS)], size=1000, family=static)
    return draws[:, pd.Index(every["key"]).get_indexer(rows["key"])]
