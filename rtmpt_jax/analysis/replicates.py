"""Replicated data, and the quantiles that they predict."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from rtmpt_jax.analysis.draws import pooled, random_keys
from rtmpt_jax.analysis.splits import LEVEL, Split, few_levelled, named_after
from rtmpt_jax.errors import InputError
from rtmpt_jax.progress import working
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.replicates import passing, replicated
from rtmpt_jax.target import Responses

SHARES = (0.01, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.99)
_MOST_ROWS = 500_000  # of replicated trials in one table


def replicates_of(fit: Fit, draws: int, seed: int | None) -> Iterator[Responses]:
    chosen = pooled(fit, draws)
    return replicated(fit.bound, random_keys(fit, draws, seed), chosen)


def _passed(fit: Fit, table: pd.DataFrame, responses: Responses) -> pd.DataFrame:
    return table[passing(fit.bound, responses)[np.argsort(fit.bound.order)]]


@working("Replicating")
def replicate(fit: Fit, draws: int = 1, *, seed: int | None = None) -> pd.DataFrame:
    """The same people doing the same trials again, once for each of some posterior draws.

    Times are in ms, and the column ``replicate`` counts from 1. The fit's outlier rule applies.
    The user's other columns stay as they were, except for any that follows from the response.

    Args:
        fit: Of either kind of model.
        draws: How many replicates.
        seed: By default the fit's.
    """
    others, tables = fit.trials[list(fit.bound.trials.others)], []
    of_response = [split for split in few_levelled(fit, others) if split.is_response]
    for number, responses in enumerate(replicates_of(fit, draws, seed), 1):
        table = fit.bound.labelled(responses).join(others).assign(replicate=number)
        for split in of_response:
            table[split.name] = split.values(others[split.name], responses)
        tables.append(_passed(fit, table, responses))
    return pd.concat(tables, ignore_index=True)


def _quantiles(tables: dict[int, pd.DataFrame], shares: Sequence[float]) -> pd.DataFrame:
    """Of several sets of trials at once. The columns are (``rt`` or ``share``, set)."""
    table = pd.concat(tables, names=["set", "trial"]).reset_index("set")
    outer = ["set", LEVEL] if LEVEL in table else ["set"]
    if "category" not in table:
        by_person = table.groupby([*outer, "person"], observed=True)["rt"].quantile(shares)
        by_person = by_person.rename_axis([*outer, "person", "quantile"])
        means = by_person.groupby([*outer, "quantile"], observed=True).mean()
        return means.to_frame().unstack("set")
    cell = [*outer, "group", "tree", "category"]
    by_cell = table.groupby(cell, observed=True)
    rt = by_cell["rt"].quantile(shares).rename_axis([*cell, "quantile"])
    share = by_cell.size() / table.groupby(cell[:-1], observed=True).size()
    return rt.to_frame().join(share.rename("share")).unstack("set")


@working("Checking quantiles")
def quantile_check(
    fit: Fit,
    shares: Sequence[float] = SHARES,
    *,
    by: str | None = None,
    draws: int = 200,
    seed: int | None = None,
) -> pd.DataFrame:
    """Observed quantiles of the times, in ms, beside the median and central 95% of replicated ones.

    A tree model's are pooled over people, by group and category. A regression's are each person's,
    averaged. ``p_value`` is the share of replicates above the observed value, so values near 0 and
    near 1 both show misfit.

    Args:
        fit: Of either kind of model.
        shares: The quantiles' probabilities.
        by: Any column of the user's table, or "person". Each of its levels gets rows of its own.
        draws: How many replicates.
        seed: By default the fit's.
    """
    if "rt" not in fit.bound.explained:
        raise InputError("This fit is of the counts alone, so it predicts no times.")
    if not all(0 <= share <= 1 for share in shares):
        raise InputError("The shares of a quantile check lie between 0 and 1.")
    split = None if by is None else Split.of(fit, by)

    def labelled(responses: Responses) -> pd.DataFrame:
        table = fit.bound.labelled(responses).filter(["person", "group", *fit.bound.explained])
        return table if split is None else table.assign(**{LEVEL: split.labels(responses)})

    observed = _quantiles({0: labelled(fit.bound.responses)}, list(shares))
    observed = observed.droplevel("set", axis=1).dropna(subset="rt")
    tables = enumerate(_passed(fit, labelled(x), x) for x in replicates_of(fit, draws, seed))
    parts, at_once = [], max(1, _MOST_ROWS // len(fit.bound.order))
    while some := dict(islice(tables, at_once)):
        parts.append(_quantiles(some, list(shares)).reindex(observed.index))
    copies = pd.concat(parts, axis=1)
    rt = copies["rt"].T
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
        predicted = copies["share"].sum(axis=1) / draws
        table = table.assign(observed_share=observed["share"], predicted_share=predicted)
    return named_after(table.reset_index(), split)
