"""Draws from a fit's prior, and how far the posterior has narrowed from it."""

import numpy as np
import pandas as pd
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import ndtri

from rtmpt_jax.catalogue import Selection
from rtmpt_jax.family import Data, Family
from rtmpt_jax.problem import Problem
from rtmpt_jax.results.evaluator import evaluator_for

CONTRACTION_DRAWS = 4000
LEAST_CONTRACTION = 0.5


def _from_prior(static: tuple[Family, Selection], key: PRNGKeyArray, data: Data) -> Array:
    family, selection = static
    return selection(family.report(family.draw(key, None, data), data))


def prior_draws(
    problem: Problem, rows: pd.DataFrame, keys: np.ndarray
) -> Float[np.ndarray, "draw row"]:
    """Of some population rows of the catalogue. Any rows share one compiled step."""
    every = problem.catalogue.rows("population", "mean")
    with evaluator_for(problem) as evaluator:
        static = evaluator.family, Selection.of(every)
        draws = evaluator.over(_from_prior, [keys], size=1000, family=static)
    return draws[:, pd.Index(every["key"]).get_indexer(rows["key"])]


def contraction(
    posterior: Float[np.ndarray, "draw row"], prior: Float[np.ndarray, "prior_draw row"]
) -> Float[np.ndarray, " row"]:
    """One minus the posterior's variance, on the scale where the prior is standard normal."""
    pairs = zip(np.sort(prior, 0).T, posterior.T, strict=True)
    ranks = np.array([np.searchsorted(before, after) for before, after in pairs])
    return 1 - ndtri((ranks + 0.5) / (len(prior) + 1)).var(1)
