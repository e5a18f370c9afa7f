"""Checked trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Int

from rtmpt_jax.data.columns import MS, natural_order

ONE_GROUP = "all"


def level_codes(column: pd.Series) -> Int[np.ndarray, " trial"]:
    return pd.Index(natural_order(column.unique())).get_indexer(column)


def in_ms(table: pd.DataFrame) -> pd.DataFrame:
    """Every table that users get has its times in ms, and none for a time-out."""
    table = table.replace({"rt": {np.inf: np.nan}})
    return table.assign(**{n: (MS * table[n]).round(6) for n in ("rt", "deadline") if n in table})


@dataclass(frozen=True, eq=False)
class Trials:
    """In the input's order."""

    rows: pd.DataFrame
    """Every input row: its ``row`` label, labels, covariates, ``rt`` in seconds, and ``dropped``.

    A time-out has an empty category and an infinite time.
    """
    notes: tuple[str, ...] = ()
    """What was assumed or left out in reading."""
    outliers: str | None = None
    """The rule that dropped trials."""
    declared: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The levels of each factor that came with an order of its own."""
    others: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The user's other columns, for every input row."""
    headings: Mapping[str, str] = field(default_factory=dict)
    """For each of the user's columns that is in ``rows``, its name there."""

    def with_others(self, dropped: bool = False) -> pd.DataFrame:
        """The fitted trials, or those that the outlier rule left out, with all their columns."""
        rows = self.rows.join(self.others)[self.rows["dropped"] == dropped]
        return rows.drop(columns="dropped").reset_index(drop=True)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The trials that are fitted."""
        return self.rows[~self.rows["dropped"]].drop(columns="dropped").reset_index(drop=True)

    @property
    def design(self) -> pd.DataFrame:
        """The fitted trials as a table that would be read in the same way again."""
        ordered = {
            name: pd.Categorical.from_codes(
                pd.Index(levels).get_indexer(self.table[name]), list(levels)
            )
            for name, levels in self.declared.items()
        }
        return self.table.drop(columns="row").assign(**ordered)

    def levels(self, column: str) -> list[str]:
        return natural_order(self.table[column].unique())

    def order(self, *keys: np.ndarray) -> Int[np.ndarray, " trial"]:
        """By person, then ``keys``, then all else, so that the input's order leaves no trace."""
        rest = self.table.drop(columns="row").sort_index(axis=1, key=lambda name: name != "rt")
        codes = [pd.factorize(column, sort=True)[0] for _, column in rest.items()]
        return np.lexsort([level_codes(self.table["person"]), *keys, *codes][::-1])
