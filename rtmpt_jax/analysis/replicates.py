"""Replicated data, and the quantiles that they predict."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, PRNGKeyArray

from rtmpt_jax.analysis.draws import pooled, random_keys
from rtmpt_jax.data.outliers import outlying
from rtmpt_jax.errors import InputError
from rtmpt_jax.models.bound import BoundModel
from rtmpt_jax.results.evaluator import evaluator_for
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.target import Data, ParameterValues, Responses, Target

SHARES = (0.01, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.99)


def _replicate(
    target: Target, key: PRNGKeyArray, parameters: ParameterValues, data: Data
) -> Responses:
    return target.replicate(key, parameters, data)


def passing(bound: BoundModel, responses: Responses) -> Bool[np.ndarray, " trial"]:
    """Which replicated trials pass the outlier rule that the data went through."""
    if bound.trials.outliers is None or "rt" not in bound.explained:
        return np.ones(len(bound.order), bool)
    person = bound.trials.table["person"].iloc[bound.order]
    return ~outlying(pd.Series(responses.rt), person, bound.trials.outliers).to_numpy()


def _tables(fit: Fit, draws: int, seed: int | None) -> Iterator[pd.DataFrame]:
    chosen = pooled(fit, draws)
    with evaluator_for(fit.bound) as evaluator:
        for piece in evaluator.pieces(_replicate, [random_keys(fit, draws, seed), chosen], size=10):
            for one in zip(*piece, strict=True):
                table = fit.bound.labelled(Responses(*one))
                yield table[passing(fit.bound, Responses(*one))[np.argsort(fit.bound.order)]]


def replicate(fit: Fit, draws: int = 1, *, seed: int | None = None) -> pd.DataFrame:
    """The same people doing the same trials again, once for each of some posterior draws.

    Times are in ms, and the column ``replicate`` counts from 1. The fit's outlier rule applies.

    Args:
        fit: Of either kind of model.
        draws: How many replicates.
        seed: By default the fit's.
    """
    tables = [t.assign(replicate=i) for i, t in enumerate(_tables(fit, draws, seed), 1)]
    return pd.concat(tables, ignore_index=True)


def _quantiles(table: pd.DataFrame, shares: Sequence[float]) -> pd.DataFrame:
    if "category" not in table:
        by_person = table.groupby("person")["rt"].quantile(shares)
        return by_person.groupby(level=1).mean().rename_axis("quantile").to_frame()
    cell = ["group", "tree", "category"]
    rt = table.groupby(cell)["rt"].quantile(shares).rename_axis([*cell, "quantile"])
    share = table.groupby(cell).size() / table.groupby(cell[:2]).size()
    return rt.to_frame().join(share.rename("share"))


def quantile_check(
    fit: Fit, shares: Sequence[float] = SHARES, *, draws: int = 200, seed: int | None = None
) -> pd.DataFrame:
    """Observed quantiles of the times, in ms, beside the median and central 95% of replicated ones.

    A tree model's are pooled over people, by group and category. A regression's are each person's,
    averaged. ``p_value`` is the share of replicates above the observed value, so values near 0 and
    near 1 both show misfit.

    Args:
        fit: Of either kind of model.
        shares: The quantiles' probabilities.
        draws: How many replicates.
        seed: By default the fit's.
    """
    if "rt" not in fit.bound.explained:
        raise InputError("This fit is of the counts alone, so it predicts no times.")
    if not all(0 <= share <= 1 for share in shares):
        raise InputError("The shares of a quantile check lie between 0 and 1.")
    observed = _quantiles(fit.bound.labelled(fit.bound.responses), list(shares))
    copies = [
        _quantiles(t, list(shares)).reindex(observed.index) for t in _tables(fit, draws, seed)
    ]
    rt = pd.DataFrame(np.array([copy["rt"] for copy in copies]), columns=observed.index)
    table = pd.DataFrame(
        {
            "observed": observed["rt"],
            "predicted": rt.median(),
            "low": rt.quantile(0.025),
            "high": rt.quantile(0.975),
            "p_value": (rt > observed["rt"]).sum() / rt.count(),
        }
    )
    if "share" in observed:
        predicted = np.mean([copy["share"].fillna(0) for copy in copies], axis=0)
        table = table.assign(observed_share=observed["share"], predicted_share=predicted)
    return table.reset_index()
