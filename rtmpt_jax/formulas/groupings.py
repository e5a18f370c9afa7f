"""The grouping factors of a model's formulas: people, items, and any others."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from rtmpt_jax.formulas.factors import level_label
from rtmpt_jax.formulas.syntax import PERSON, Formula

ITEM = "item"


class Grouping(NamedTuple):
    name: str
    """In the results."""
    written: tuple[str, ...]
    """Its columns, as the formulas call them."""

    @property
    def columns(self) -> tuple[str, ...]:
        """In the checked trials."""
        return (ITEM,) if self.name == ITEM else self.written

    @property
    def axis(self) -> str:
        """That of its levels, in the results."""
        return self.name if self.name in (PERSON, ITEM) else f"{self.name}_level"

    def levels(self, rows: pd.DataFrame) -> pd.Series:
        """Each row's."""
        first, *rest = (
            rows[name].map(level_label) if rows[name].dtype == float else rows[name]
            for name in self.columns
        )
        return first.str.cat(rest, sep=":") if rest else first


def groupings_of(formulas: Sequence[Formula]) -> list[Grouping]:
    """The people first. If the only other is one plain column, that is called the item."""
    found: dict[frozenset[str], tuple[str, ...]] = {frozenset([PERSON]): (PERSON,)}
    for formula in formulas:
        for bracket in formula.brackets:
            found.setdefault(frozenset(bracket.by), bracket.by)
    people, *others = (Grouping(":".join(by), by) for by in found.values())
    nested = any(formula.people_within for formula in formulas)
    if len(others) == 1 and len(others[0].written) == 1 and not nested:
        return [people, others[0]._replace(name=ITEM)]
    return [people, *others]


def item_column(groupings: Sequence[Grouping]) -> str | None:
    return next((grouping.written[0] for grouping in groupings if grouping.name == ITEM), None)
