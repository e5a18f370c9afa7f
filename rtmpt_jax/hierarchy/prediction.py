"""A parameter's link values at any covariates, from a fit's named parameters."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float

from rtmpt_jax.formulas.syntax import PERSON
from rtmpt_jax.hierarchy.predictors import Predictors, Terms

Draws = Float[np.ndarray, "chain draw row"]
Levels = Mapping[str, np.ndarray]
"""For some grouping factors, each row's level as its place among the factor's."""


def levels_of_people(predictors: Predictors, table: pd.DataFrame) -> Levels:
    """The people that the table names, if it does, with their labs or the like."""
    if PERSON not in table:
        return {}
    person = pd.Index(predictors.levels[PERSON]).get_indexer(table[PERSON])
    return {name: level[person] for name, level in predictors.between_people.items()}


def link_at(
    predictors: Predictors,
    terms: Terms,
    draws: xr.Dataset,
    table: pd.DataFrame,
    levels: Levels,
    group: int = 0,
) -> Draws:
    """With no effect of any other grouping factor. People bring their own group."""
    groups = predictors.membership.argmax(0)[levels[PERSON]] if levels else [group] * len(table)
    mean = draws["mean"].sel(coefficient=terms.coefficient_labels).to_numpy()
    in_group = np.eye(len(predictors.groups))[groups]
    weights = terms.predictor.fixed.at(table)[:, :, None] * in_group[:, None]
    link = np.tensordot(mean, weights, ([2, 3], [1, 2]))
    for name, level in levels.items():
        effects = draws[f"{name}_effect"].to_numpy()[:, :, terms.effects[name]]
        link += (effects[..., level] * terms.predictor.varying[name].at(table).T).sum(2)
    return link


def variance_at(
    predictors: Predictors, terms: Terms, draws: xr.Dataset, table: pd.DataFrame
) -> Draws:
    """That of the link value within a person, over items and the like."""
    variance = np.zeros((draws.sizes["chain"], draws.sizes["draw"], len(table)))
    for name, places in terms.effects.items():
        if name not in predictors.between_people:
            covariance = draws[f"{name}_covariance"].to_numpy()[..., places, :][..., places]
            weights = terms.predictor.varying[name].at(table).T
            variance += (covariance @ weights * weights).sum(2)
    return variance
