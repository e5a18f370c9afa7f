"""Trials with a known response and no usable time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool

from rtmpt_jax.data.categories import as_in_model
from rtmpt_jax.data.conditions import Condition, is_condition
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.trees.formats import Category
from rtmpt_jax.trees.model import Model

_LEAST_TRIALS = 5  # for a category that has lost all its times to count as never having one


def _spellings(category: Category) -> tuple[str, str]:
    return category.name, f"{category.tree}/{category.name}"


class Untimed:
    """Each of ``given`` is a category, a ``tree/category``, or a condition on the rows."""

    def __init__(self, model: Model, given: Sequence[str], planned: bool) -> None:
        self._model = model
        self._are_the_models = planned or not model.numbered  # a table may count from 1
        known = list(dict.fromkeys(name for c in model.categories for name in _spellings(c)))
        spelled = as_in_model(pd.Series(given, dtype=str), known)
        self._names = [x for x in spelled if x in known or not is_condition(x)]
        self.conditions = [Condition(x) for x in spelled if x not in self._names]
        last = [str(len(model.categories))] if model.numbered else []  # if the data count from 1
        if unknown := [name for name in self._names if name not in (*known, *last)]:
            raise InputError(
                f"'{unknown[0]}' cannot be untimed, since it is no category. Choose from "
                f"{listing(known, 30)}, or give a condition such as 'missing(rt)'."
            )

    def by_name(self, tree: pd.Series, category: pd.Series) -> Bool[np.ndarray, " trial"]:
        """From labels as the table has them."""
        both = tree + "/" + category.to_numpy()
        return category.isin(self._names).to_numpy() | both.isin(self._names).to_numpy()

    def categories(
        self, rows: pd.DataFrame, untimed: np.ndarray, by_name: np.ndarray
    ) -> tuple[Category, ...]:
        """Those that have no time in any replicate either. ``rows`` have the model's labels."""
        flags = rows[["tree", "category"]].assign(untimed=untimed, named=by_name)
        cells = flags.groupby(["tree", "category"])
        always = cells["untimed"].all() & (cells.size() >= _LEAST_TRIALS) | cells["named"].any()
        names = self._names if self._are_the_models else ()
        return tuple(
            category
            for category in self._model.categories
            if always.get(category, False) or {*_spellings(category)} & {*names}
        )


def withheld(model: Model, untimed: Sequence[Category]) -> dict[str, str]:
    """For each tree of a go/no-go task, the category that a time-out looks like."""
    if sorted(category.tree for category in untimed) != sorted(model.trees):
        raise InputError(
            "With timeouts 'untimed', each tree needs just one untimed category: that of no "
            "response. Name it with --untimed (untimed= in Python)."
        )
    return {category.tree: category.name for category in untimed}


def refuse_hidden(rows: pd.DataFrame, untimed: Sequence[Category]) -> None:
    """Withheld responses that have no label would pass for time-outs."""
    seen = set(zip(rows["tree"], rows["category"], strict=True))
    if hidden := [f"{x.tree}/{x.name}" for x in untimed if x not in seen and (x.tree, "") in seen]:
        raise InputError(
            f"No trial is in the untimed {listing(hidden)}, but some are time-outs. If those are "
            "withheld responses, give --timeouts untimed (timeouts= in Python). If not, give "
            "--timeouts recorded."
        )


def note(rows: pd.DataFrame, categories: Sequence[Category]) -> str:
    names = listing((f"{category.tree}/{category.name}" for category in categories), 30)
    whole = f" That holds for all trials of {names}." if categories else ""
    return (
        f"{rows['rt'].isna().sum():,} of {len(rows):,} trials have no usable time, and count by "
        f"their category alone.{whole}"
    )
