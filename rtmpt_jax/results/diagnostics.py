"""Summaries of draws, and what "converged" means."""

from typing import NamedTuple

import arviz_stats
import numpy as np
import pandas as pd
from jaxtyping import Float

from rtmpt_jax.estimands import Estimates

JUDGED = ("population", "correlation", "person", "item")
"""The levels that must converge. All but the first need only `MOST_R_HAT_ELSEWHERE`."""
LEAST_ESS = 400
MOST_R_HAT = 1.01


class Mixing(NamedTuple):
    """A value that cannot be computed counts as the worst possible."""

    ess_bulk: Float[np.ndarray, " parameter"]
    r_hat: Float[np.ndarray, " parameter"]


def _r_hat(draws: Float[np.ndarray, "chain draw parameter"]) -> Float[np.ndarray, " parameter"]:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(arviz_stats.rhat(draws), nan=np.inf, posinf=np.inf)


def mixing(by_mode: list[Float[np.ndarray, "chain draw parameter"]]) -> Mixing:
    """The worst over modes, each judged on its own chains."""
    if not by_mode[0].shape[-1]:
        return Mixing(np.empty(0), np.empty(0))
    ess = [np.nan_to_num(arviz_stats.ess(draws, method="bulk")) for draws in by_mode]
    return Mixing(np.min(ess, axis=0), np.max([_r_hat(draws) for draws in by_mode], axis=0))


def intervals(estimates: Estimates, probability: float = 0.95) -> pd.DataFrame:
    """The labels with each parameter's median and highest-density interval."""
    chains, draws, count = estimates.draws.shape
    flat = estimates.draws.reshape(chains * draws, count).T
    low, high = arviz_stats.hdi(flat, prob=probability).T if count else np.empty((2, 0))
    return estimates.labels.assign(median=np.median(flat, axis=1), hdi_low=low, hdi_high=high)
