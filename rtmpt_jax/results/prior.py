"""Draws from a fit's prior, and how far the posterior has narrowed from it."""

import numpy as np
import pandas as pd
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import ndtri

from rtmpt_jax.estimands import Selection
from rtmpt_jax.models.bound import BoundModel
from rtmpt_jax.results.evaluator import evaluator_for
from rtmpt_jax.target import Data, Target

CONTRACTION_DRAWS = 4000
LEAST_CONTRACTION = 0.5


def _from_prior(static: tuple[Target, Selection], key: PRNGKeyArray, data: Data) -> Array:
    target, selection = static
    return selection(target.report(target.draw(key, None, data), data))


def prior_draws(
    bound: BoundModel, rows: pd.DataFrame, keys: np.ndarray
) -> Float[np.ndarray, "draw row"]:
    """Of some population rows of the estimands. Any rows share one compiled step."""
    every = bound.estimands.rows("population", "mean")
    with evaluator_for(bound) as evaluator:
        static = evaluator.target, Selection.of(every)
        draws = evaluator.without_trials().over(_from_prior, [keys], size=1000, target=static)
    return draws[:, pd.Index(every["key"]).get_indexer(rows["key"])]


def contraction(
    posterior: Float[np.ndarray, "draw row"], prior: Float[np.ndarray, "prior_draw row"]
) -> Float[np.ndarray, " row"]:
    """One minus the posterior's variance, on the scale where the prior is standard normal."""
    pairs = zip(np.sort(prior, 0).T, posterior.T, strict=True)
    ranks = np.array([np.searchsorted(before, after) for before, after in pairs])
    return 1 - ndtri((ranks + 0.5) / (len(prior) + 1)).var(1)
