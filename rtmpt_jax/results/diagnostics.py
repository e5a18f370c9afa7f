"""Summaries of draws, and what "converged" means."""

from typing import NamedTuple

import arviz_stats
import numpy as np
import pandas as pd
from jaxtyping import Float

from rtmpt_jax.estimands import Estimates
from rtmpt_jax.samplers.mixing import ess_bulk, r_hat

JUDGED = ("population", "correlation", "person", "item")
"""The levels that must converge. All but the first need only `MOST_R_HAT_ELSEWHERE`."""
LEAST_ESS = 400
MOST_R_HAT = 1.01


class Mixing(NamedTuple):
    ess_bulk: Float[np.ndarray, " parameter"]
    r_hat: Float[np.ndarray, " parameter"]


def mixing(by_mode: list[Float[np.ndarray, "chain draw parameter"]]) -> Mixing:
    """The worst over modes, each judged on its own chains."""
    if not by_mode[0].shape[-1]:
        return Mixing(np.empty(0), np.empty(0))
    return Mixing(np.min([*map(ess_bulk, by_mode)], 0), np.max([*map(r_hat, by_mode)], 0))


def intervals(estimates: Estimates, probability: float = 0.95) -> pd.DataFrame:
    """The labels with each parameter's median and highest-density interval."""
    chains, draws, count = estimates.draws.shape
    flat = estimates.draws.reshape(chains * draws, count).T
    low, high = arviz_stats.hdi(flat, prob=probability).T if count else np.empty((2, 0))
    return estimates.labels.assign(median=np.median(flat, axis=1), hdi_low=low, hdi_high=high)
