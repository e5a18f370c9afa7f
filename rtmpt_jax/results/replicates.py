"""A fit's trials, drawn again from its parameters."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Bool, PRNGKeyArray

from rtmpt_jax.models.bound import BoundModel
from rtmpt_jax.results.evaluator import evaluator_for
from rtmpt_jax.target import Data, ParameterValues, Responses, Target


def _replicate(
    target: Target, key: PRNGKeyArray, parameters: ParameterValues, data: Data
) -> Responses:
    return target.replicate(key, parameters, data)


def replicated(bound: BoundModel, keys: np.ndarray, draws: ParameterValues) -> Iterator[Responses]:
    """One set of responses for each draw, in the target's order."""
    with evaluator_for(bound) as evaluator:
        for piece in evaluator.pieces(_replicate, [keys, draws], size=10):
            yield from map(Responses, *piece)


def passing(bound: BoundModel, responses: Responses) -> Bool[np.ndarray, " trial"]:
    """Which replicated trials pass the outlier rule that the data went through."""
    if bound.trials.outliers is None or "rt" not in bound.explained:
        return np.ones(len(bound.order), bool)
    person = bound.trials.table["person"].iloc[bound.order]
    return ~bound.trials.rule.outlying(pd.Series(responses.rt), person).to_numpy()
