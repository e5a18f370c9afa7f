"""What a fit expects at any values of its covariates, for known people or for others."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rtmpt_jax.data.columns import USUAL_NAMES, find_column, labels, refuse_rows
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.estimands import Estimates
from rtmpt_jax.formulas.syntax import PERSON
from rtmpt_jax.hierarchy.factorial import crossed, levels_of
from rtmpt_jax.hierarchy.prediction import (
    NEWCOMERS,
    Draws,
    Predictand,
    Who,
    known,
    typical,
    with_newcomers,
)
from rtmpt_jax.models.regression import MEAN_RT, BoundRegression
from rtmpt_jax.progress import note_share, working
from rtmpt_jax.results.diagnostics import intervals
from rtmpt_jax.results.fit import Fit

_PEOPLE_AT_EACH_DRAW = {"typical": 1, "known": 1, "new": 10, "population": NEWCOMERS}
_VALUES_AT_ONCE = 1000  # for each draw


class Forecast:
    """For one kind of people, as `predict` names them."""

    def __init__(self, fit: Fit, people: str) -> None:
        if people not in _PEOPLE_AT_EACH_DRAW:
            raise InputError(f"people must be {listing(_PEOPLE_AT_EACH_DRAW)}, not {people!r}.")
        self._fit, self._predictors, self._people = fit, fit.bound.predictors, people
        self._count = _PEOPLE_AT_EACH_DRAW[people]
        if self._count > 1 and self._predictors.people == 1:
            raise InputError("There is only one person, so the fit says nothing about others.")
        is_over_items = people == "population"
        self._new = self._predictors.levels if is_over_items else self._predictors.between_people

    @cached_property
    def _newcomers(self) -> xr.Dataset:
        fit = self._fit
        return with_newcomers(self._predictors, fit.parameters, self._new, fit.settings.seed)

    def _draws(self, predictand: Predictand, table: pd.DataFrame) -> Draws:
        if self._count == 1:
            whom = known if self._people == "known" else typical
            return predictand.at(whom(self._predictors, self._fit.parameters, table), table)
        place, row = np.indices((self._count, len(table))).reshape(2, -1)
        group = typical(self._predictors, self._newcomers, table).group[row]
        who = Who(self._newcomers, dict.fromkeys(self._new, place), group)
        draws = predictand.at(who, table.iloc[row])
        if self._people == "new":
            return draws.reshape(len(draws), -1, len(table))
        return draws.reshape(*draws.shape[:2], self._count, len(table)).mean(2)

    def pieces(self, predictand: Predictand, table: pd.DataFrame) -> Iterator[tuple[slice, Draws]]:
        """Some rows of the table at a time."""
        step = _VALUES_AT_ONCE // self._count
        for first in range(0, len(table), step):
            rows = slice(first, first + step)
            yield rows, self._draws(predictand, table[rows])
            note_share(rows.stop / len(table))


def _with_labels(
    table: pd.DataFrame, role: str, names: tuple[str, ...], fitted: Any
) -> pd.DataFrame:
    """With a column ``role``, spelled as in the fit, if it has one under any of these names."""
    if (column := find_column(table, role, names)) is None:
        return table
    read = labels(column, role)
    refuse_rows(read, ~read.isin(fitted), f"The {role} is not in the fit", "Correct the label.")
    return table.assign(**{role: read.to_numpy()})


def _with_each(table: pd.DataFrame, role: str, levels: list[str]) -> pd.DataFrame:
    if role in table:
        return table
    return pd.concat([table.assign(**{role: level}) for level in levels], ignore_index=True)


def _own_cells(
    predictand: Predictand, table: pd.DataFrame, read: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both, with each person's own value of any variable that changes within nobody."""
    for predictor in (terms.predictor for terms in predictand.sources):
        for name in {*predictor.formula.variables} - {*predictor.within_people}:
            own = read[PERSON].map(predictor.rows.groupby(PERSON)[name].first()).fillna(read[name])
            table, read = table.assign(**{name: own}), read.assign(**{name: own})
    is_first = ~read.duplicated().to_numpy()
    return table[is_first], read[is_first]


def _wanted(fit: Fit, table: pd.DataFrame | None) -> list[Predictand]:
    every = fit.bound.predictands
    if isinstance(fit.bound, BoundRegression):
        return [every[MEAN_RT]]
    if table is None:
        return list(every.values())
    formulas = [x for x in every.values() if any(terms.has_formula for terms in x.sources)]
    return [x for x in formulas if {*x.variables} <= {*table}]


@working("Predicting")
def predict(
    fit: Fit,
    covariates: pd.DataFrame | Mapping[str, Any] | None = None,
    *,
    people: str | None = None,
) -> pd.DataFrame:
    """Each row of ``covariates`` with the median and 95% HDI of what the fit expects there.

    For a regression that is the mean time in ms (Equations 5 and 6 of Rouder et al. 2008). For a
    tree model it is each parameter whose formula the columns cover.

    Args:
        fit: Of either kind of model.
        covariates: A table, or a mapping of columns. It may name each row's person, or its group.
            By default every parameter is predicted in every cell of the design.
        people: "typical" for a participant with average parameters, "known" for the fitted people,
            "new" for someone not yet tested, and "population" for the mean over all such people and
            over items. By default it is "known" if the table names people, and else "typical".
    """
    if isinstance(covariates, Mapping) and all(map(pd.api.types.is_scalar, covariates.values())):
        covariates = [covariates]
    predictors, parts = fit.bound.predictors, []
    given = None if covariates is None else pd.DataFrame(covariates)
    names = tuple(dict.fromkeys([fit.bound.person_column, *USUAL_NAMES[PERSON]]))
    names_people = given is not None and find_column(given, PERSON, names) is not None
    people = people or ("known" if names_people else "typical")
    if names_people and people != "known":
        raise InputError(
            f"The table names people, so the predictions cannot be for {people!r} ones."
        )
    forecast = Forecast(fit, people)
    roles = {name.lower() for name in (*names, "group")} - {*fit.bound.variables}
    has_covariates = given is not None and any(str(name).lower() not in roles for name in given)
    for predictand in _wanted(fit, given if has_covariates else None):
        table = pd.DataFrame(index=[0]) if given is None else given
        if not has_covariates:
            levels = levels_of(predictors, predictand)
            cells = crossed({name: levels[name] for name in predictand.variables})
            table = table.merge(cells, how="cross")
        if people == "known" and not names_people:
            table = _with_each(table, PERSON, predictors.levels[PERSON])
        elif people != "known" and not isinstance(fit.bound, BoundRegression):
            table = _with_each(table, "group", predictors.groups)
        read = _with_labels(table, PERSON, names, predictors.levels[PERSON])
        if people == "known" and not has_covariates:
            table, read = _own_cells(predictand, table, read)
        if people != "known" and len(predictors.groups) > 1:
            read = _with_labels(read, "group", ("group",), predictors.groups)
        for rows, draws in forecast.pieces(predictand, read):
            parts.append(intervals(Estimates(table[rows].assign(**predictand.labels), draws)))
    if not parts:
        raise InputError("Give at least one row, with all the covariates of one of the formulas.")
    table, numbers = pd.concat(parts, ignore_index=True), ["median", "hdi_low", "hdi_high"]
    last = [name for name in ("quantity", "name", "group", *numbers) if name in table]
    return table[[*table.columns.drop(last), *last]]
