"""Tables of counts, long or wide, as one row for each trial."""

import re

import numpy as np
import pandas as pd

from rtmpt_jax.data.columns import numbers, refuse_rows, spelling
from rtmpt_jax.data.delimited import require_few
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.trees.formats import Category
from rtmpt_jax.trees.model import Model

NAMES = ("count", "counts", "n", "freq", "frequency")
"""That a long table's column of counts may have."""


def repeated(table: pd.DataFrame, count: pd.Series) -> pd.DataFrame:
    values = numbers(count)
    whole = (values >= 0) & (values % 1 == 0)
    refuse_rows(count, ~whole, "The count is not a whole number", "Correct it, or write 0.")
    require_few(values.sum())
    if not values.any():
        raise InputError("The table has no trials: every count is 0.")
    return table.iloc[np.repeat(np.arange(len(table)), values.astype(int))]


def _bare(label: object) -> str:
    return re.sub(r"[\W_]+", "_", spelling(label).casefold())


def _by_name(model: Model, table: pd.DataFrame) -> dict[Category, int]:
    """Each category's column: ``tree_category``, or its label if no other tree has that."""
    place = {_bare(heading): i for i, heading in enumerate(table.columns)}
    labels = [_bare(category.name) for category in model.categories]
    found = {}
    for category, label in zip(model.categories, labels, strict=True):
        alone = [label, f"x{label}"] * (labels.count(label) == 1 and not model.numbered)
        if names := [n for n in (f"{_bare(category.tree)}_{label}", *alone) if n in place]:
            found[category] = place[names[0]]
    return found


def lengthened(model: Model, table: pd.DataFrame, taken: set[str]) -> pd.DataFrame:
    """A wide table as a long one. ``taken`` are the lower-case names of columns with other roles.

    An MDL model has no labels, so its categories are the other columns in their order.
    """
    places = _by_name(model, table)
    free = [i for i, name in enumerate(table.columns) if str(name).lower() not in {*taken, ""}]
    if model.numbered and len(free) == len(model.categories):
        headings = numbers(pd.Series(table.columns[free]))
        if headings.notna().all() and (np.diff(headings) != 1).any():
            raise InputError("The table of counts has no header. Add a row that names its columns.")
        places = dict(zip(model.categories, free, strict=True))
    if lacking := [f"{c.tree}_{c.name}" for c in model.categories if c not in places]:
        raise InputError(
            f"There is no column 'category'; the table has {listing(table.columns, 20)}. Name it "
            "with --column category=NAME. A wide table of counts needs a column for each "
            f"category, and this lacks {listing(lacking)}."
        )
    rest = table.iloc[:, [i for i in range(table.shape[1]) if i not in places.values()]]
    return pd.concat(
        rest.assign(tree=category.tree, category=category.name, count=table.iloc[:, place])
        for category, place in places.items()
    )
