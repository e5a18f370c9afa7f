"""Tables of counts, long or wide, as one row for each trial."""

import re

import numpy as np
import pandas as pd

from rtmpt_jax.data.columns import numbers, refuse_rows, spelling
from rtmpt_jax.data.delimited import require_few
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.trees.formats import Category
from rtmpt_jax.trees.model import Model

PLAIN_NAMES = ("count", "counts")
NAMES = (*PLAIN_NAMES, "n", "freq", "frequency")
"""That a long table's column of counts may have."""


def repeated(table: pd.DataFrame, count: pd.Series) -> pd.DataFrame:
    values = numbers(count)
    whole = (values >= 0) & (values % 1 == 0)
    refuse_rows(count, ~whole, "The count is not a whole number", "Correct it, or write 0.")
    require_few(values.sum())
    if not values.any():
        raise InputError("The table has no trials: every count is 0.")
    return table.iloc[np.repeat(np.arange(len(table)), values.astype(int))]


def may_be_counts(table: pd.DataFrame, count: pd.Series, person: pd.Series) -> bool:
    """Whether the other columns could be the cells of a design, and none numbers the trials."""
    others = table.loc[:, ~table.columns.isin([count.name, ""])].astype(str)
    with_person = (pd.DataFrame({"person": person, "other": x}) for _, x in others.items())
    numbers_trials = any(not pair.duplicated().any() for pair in with_person)
    return bool(
        (numbers(count) % 1 == 0).all() and not (numbers_trials or others.duplicated().any())
    )


def _bare(label: object) -> str:
    return re.sub(r"[\W_]+", "_", spelling(label).casefold())


def _by_name(model: Model, table: pd.DataFrame) -> dict[Category, int]:
    """Each category's column: ``tree_category``, or its label if no other tree has that."""
    place = {_bare(heading): i for i, heading in enumerate(table.columns)}
    labels = [_bare(category.name) for category in model.categories]
    found = {}
    for category, label in zip(model.categories, labels, strict=True):
        alone = [label, f"x{label}"] if labels.count(label) == 1 and not model.numbered else []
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
    counts = table.iloc[:, list(places.values())].apply(numbers)
    if len(counts) > 2 and counts.iloc[-1].equals(counts.iloc[:-1].sum().astype(float)):
        raise InputError(f"Row {table.index[-1]} holds the totals of the others. Delete it.")
    rest = table.iloc[:, [i for i in range(table.shape[1]) if i not in places.values()]]
    return pd.concat(
        rest.assign(tree=category.tree, category=category.name, count=table.iloc[:, place])
        for category, place in places.items()
    )
