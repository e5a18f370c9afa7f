"""What a fit expects at new values of its covariates."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from rtmpt_jax.catalogue import Estimates
from rtmpt_jax.errors import InputError
from rtmpt_jax.results.diagnostics import intervals
from rtmpt_jax.results.fit import Fit

_ROWS_AT_ONCE = 1000


def predict(fit: Fit, covariates: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
    """Each row of ``covariates`` with the median and 95% HDI of what the fit expects there.

    For a regression that is the mean time in ms (Equations 5 and 6 of Rouder et al. 2008), of the
    people in the column ``person`` or else of a participant with average parameters. For a tree
    model it is the median person's value of each parameter whose formula the columns cover.
    """
    if isinstance(covariates, Mapping) and all(map(pd.api.types.is_scalar, covariates.values())):
        covariates = [covariates]
    table, parts = pd.DataFrame(covariates), []
    for first in range(0, len(table), _ROWS_AT_ONCE):
        rows = table[first : first + _ROWS_AT_ONCE]
        parts += [
            intervals(Estimates(rows.assign(**labels), draws))
            for labels, draws in fit.problem.predicted(fit.posterior, rows)
        ]
    if not parts:
        raise InputError("Give at least one row, with all the covariates of one of the formulas.")
    return pd.concat(parts, ignore_index=True)
