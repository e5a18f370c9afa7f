"""What a fit expects at new values of its covariates."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from rtmpt_jax.data.columns import USUAL_NAMES, find_column, labels, refuse_rows
from rtmpt_jax.errors import InputError
from rtmpt_jax.estimands import Estimates
from rtmpt_jax.results.diagnostics import intervals
from rtmpt_jax.results.fit import Fit

_ROWS_AT_ONCE = 1000


def _as_the_trials_were_read(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    names = tuple(dict.fromkeys([fit.bound.person_column, *USUAL_NAMES["person"]]))
    if (column := find_column(table, "person", names)) is None:
        return table
    person = labels(column, "person")
    unknown = ~person.isin(fit.posterior.indexes["person"])
    refuse_rows(person, unknown, "The person is not in the fit", "Correct the label.")
    return table.assign(person=person)


def predict(fit: Fit, covariates: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
    """Each row of ``covariates`` with the median and 95% HDI of what the fit expects there.

    For a regression that is the mean time in ms (Equations 5 and 6 of Rouder et al. 2008). For a
    tree model it is each parameter whose formula the columns cover.

    Args:
        fit: Of either kind of model.
        covariates: A table, or a mapping of columns. With a column of people, under any name that
            the trials could have for it, the values are theirs. Otherwise they are those of a
            participant with average parameters.
    """
    if isinstance(covariates, Mapping) and all(map(pd.api.types.is_scalar, covariates.values())):
        covariates = [covariates]
    table, parts = pd.DataFrame(covariates), []
    read = _as_the_trials_were_read(fit, table)
    for first in range(0, len(table), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        parts += [
            intervals(Estimates(table[rows].assign(**names), draws))
            for names, draws in fit.bound.predicted(fit.parameters, read[rows])
        ]
    if not parts:
        raise InputError("Give at least one row, with all the covariates of one of the formulas.")
    return pd.concat(parts, ignore_index=True)
