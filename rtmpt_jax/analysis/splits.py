"""The trials of a fit, split by one of the user's columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Int

from rtmpt_jax.data.columns import natural_order, text
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.formulas.syntax import PERSON
from rtmpt_jax.models.bound import BoundModel
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.target import Responses

Codes = Int[np.ndarray, " trial"]
"""In the target's order."""
LEVEL = "level"
_FEW_LEVELS = 8
_MOST_LEVELS = 500
_MOST_NUMBERS = 12  # a column with more is cut at its quartiles
_BINS = 4
_EMPTY = "(empty)"


def _outcomes(responses: Responses) -> Codes:
    """A time-out is an outcome of its own."""
    return 2 * np.asarray(responses.category) + np.isinf(responses.rt)


def _is_function(values: np.ndarray, of: np.ndarray) -> bool:
    return bool((pd.Series(values).groupby(of).nunique() == 1).all())


@dataclass(frozen=True)
class Split:
    bound: BoundModel
    name: str
    levels: list[str]
    observed: Codes
    needs_response: bool
    """Whether time-outs have no level, since the column was recorded with the response."""

    @classmethod
    def of(cls, fit: Fit, by: str) -> "Split":
        table = fit.trials.drop(columns="row")
        name = by if by in table.columns.tolist() else fit.bound.trials.headings.get(str(by))
        if name is None or name not in table:
            raise InputError(f"The trials have no column {by!r}. They have {listing(table, 30)}.")
        if name == "rt":
            raise InputError("The times are what is checked. Split them by another column.")
        column = table[name].iloc[fit.bound.order]
        is_number = pd.api.types.is_numeric_dtype(column)
        if is_number and column.nunique() > _MOST_NUMBERS:
            quarters = column.groupby(pd.qcut(column, _BINS, labels=False, duplicates="drop"))
            low, high = (quarters.transform(end).map("{:.6g}".format) for end in ("min", "max"))
            labels = (low + " to " + high).where(column.notna(), _EMPTY)
        else:
            labels = text(column).replace("", _EMPTY)
        if is_number:
            levels = list(labels.iloc[np.argsort(column.to_numpy())].unique())
        else:
            levels = natural_order(labels.unique())
        timed_out = np.isinf(fit.bound.responses.rt)
        of_time_outs = set(labels[timed_out])
        needs_response = bool(of_time_outs) and of_time_outs.isdisjoint(labels[~timed_out])
        if needs_response:
            levels = [level for level in levels if level not in of_time_outs]
        if len(levels) > _MOST_LEVELS:
            raise InputError(f"{by} has {len(levels):,} levels, and the limit is {_MOST_LEVELS}.")
        return cls(fit.bound, by, levels, pd.Index(levels).get_indexer(labels), needs_response)

    @cached_property
    def is_between_people(self) -> bool:
        return _is_function(self.observed, self.bound.predictors.codes[PERSON])

    @cached_property
    def is_response(self) -> bool:
        """Whether the level follows from the tree and the response, as 'correct' or the key may."""
        outcomes = _outcomes(self.bound.responses)
        trees = np.asarray(self.bound.data.schedule.first_category)
        return _is_function(self.observed, outcomes) and not _is_function(self.observed, trees)

    @cached_property
    def _of_outcome(self) -> pd.Series:
        outcomes = _outcomes(self.bound.responses)
        return pd.Series(self.observed).groupby(outcomes).first()

    def codes(self, responses: Responses) -> Codes:
        """Of replicated trials. One that has no level gets -1."""
        if not self.is_response:
            return np.where(self.needs_response & np.isinf(responses.rt), -1, self.observed)
        outcomes = _outcomes(responses)
        return self._of_outcome.reindex(outcomes, fill_value=-1).to_numpy()

    def labels(self, responses: Responses) -> pd.Categorical:
        """The same, in the input's order."""
        codes = self.codes(responses)[np.argsort(self.bound.order)]
        return pd.Categorical.from_codes(codes, self.levels)

    def values(self, column: pd.Series, responses: Responses) -> np.ndarray:
        """`labels`, as the split's own column has them."""
        of_level = column.iloc[self.bound.order].groupby(self.observed).first()
        return of_level.reindex(self.labels(responses).codes).to_numpy()


def few_levelled(fit: Fit, names: Iterable[str]) -> list[Split]:
    """By each of these columns that has from two to a few levels."""
    trials = fit.trials
    few = [name for name in names if 2 <= trials[name].nunique(dropna=False) <= _FEW_LEVELS]
    return [Split.of(fit, name) for name in few]


def named_after(table: pd.DataFrame, split: Split | None) -> pd.DataFrame:
    """A check's table, whose column of levels takes the split's name unless another has it."""
    if split is None:
        return table
    table = table.astype({LEVEL: str})
    return table if split.name in table else table.rename(columns={LEVEL: split.name})
