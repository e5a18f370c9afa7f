"""Checked trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Int

from rtmpt_jax.data.columns import MS, natural_order
from rtmpt_jax.data.outliers import Rule
from rtmpt_jax.errors import listing
from rtmpt_jax.trees.formats import Category

ONE_GROUP = "all"


def level_codes(column: pd.Series) -> Int[np.ndarray, " trial"]:
    return pd.Index(natural_order(column.unique())).get_indexer(column)


def in_ms(table: pd.DataFrame) -> pd.DataFrame:
    """Users' tables have their times in ms, and none for a time-out or an untimed trial."""
    table = table.replace({"rt": {np.inf: np.nan}})
    return table.assign(**{n: (MS * table[n]).round(6) for n in ("rt", "deadline") if n in table})


@dataclass(frozen=True, eq=False)
class Trials:
    """In the input's order."""

    rows: pd.DataFrame
    """Every input row: its ``row`` label, labels, covariates, ``rt`` in seconds, and ``dropped``.

    A time-out has an empty category and an infinite time. An untimed trial's time is NaN.
    """
    notes: tuple[str, ...] = ()
    """What was assumed or left out in reading."""
    outliers: str | None = None
    """The `Rule` that dropped trials, in seconds."""
    declared: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The levels of each factor that came with an order of its own."""
    others: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The user's other columns, for every input row."""
    headings: Mapping[str, str] = field(default_factory=dict)
    """For each of the user's columns that is in ``rows``, its name there."""
    untimed: tuple[Category, ...] = ()
    """The categories whose trials never have a time."""

    @property
    def rule(self) -> Rule:
        return Rule.of(self.outliers)

    def dropped_counts(self) -> pd.DataFrame:
        """How many trials the outlier rule dropped, of each person and in each category."""
        rows = self.rows
        by_person = rows.groupby("person")["dropped"].agg(trials="size", dropped="sum")
        table = by_person.assign(percent=100 * by_person["dropped"] / by_person["trials"])
        if "category" in rows:
            cell = (rows["tree"] + "/" + rows["category"]).where(rows["category"] != "")
            table = table.join(rows.pivot_table("dropped", "person", cell, "sum", fill_value=0))
        return table.loc[natural_order(table.index)].reset_index()

    def about_dropped(self) -> list[str]:
        if not self.outliers:
            return []
        counts = self.dropped_counts().set_index("person")
        dropped, percent = counts["dropped"], counts["percent"]
        text = (
            f"The outlier rule dropped {dropped.sum():,} of {len(self.rows):,} trials, from "
            f"{(dropped > 0).sum()} of the people: {self.rule.words()}."
        )
        if dropped.any():
            text += f" Person {percent.idxmax()} lost the most, {percent.max():.1f}%."
            by_category = counts.drop(columns=["trials", "dropped", "percent"]).sum()
            lost = [f"{count:,.0f} of {name}" for name, count in by_category.items() if count]
            text += f" By category, it dropped {listing(lost, 12)}." if lost else ""
        return [text]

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
