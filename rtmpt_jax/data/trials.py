"""Trials checked against a tree model."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Int

from rtmpt_jax.data import columns as cells
from rtmpt_jax.data.outliers import outlying
from rtmpt_jax.data.tables import Source, read_table
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.trees.model import Model

ONE_GROUP = "all"
_ROLES = ("person", "group", "tree", "category", "rt")


@dataclass(frozen=True, eq=False)
class Trials:
    """Checked trials, in the input's order."""

    rows: pd.DataFrame
    """Every input row: its ``row`` label, its labels, ``rt`` in seconds, and ``dropped``."""
    notes: tuple[str, ...] = ()
    """What was assumed or left out in reading."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """The trials that are fitted."""
        return self.rows[~self.rows["dropped"]].drop(columns="dropped").reset_index(drop=True)

    @property
    def dropped(self) -> pd.DataFrame:
        """The trials that the outlier rule left out."""
        return self.rows[self.rows["dropped"]].drop(columns="dropped").reset_index(drop=True)

    def levels(self, column: str) -> list[str]:
        return cells.natural_order(self.table[column].unique())

    def codes(self, column: str) -> Int[np.ndarray, " trial"]:
        return pd.Index(self.levels(column)).get_indexer(self.table[column])

    def person_group(self) -> Int[np.ndarray, " person"]:
        _, first = np.unique(self.codes("person"), return_index=True)
        return self.codes("group")[first]

    def category_codes(self, model: Model) -> Int[np.ndarray, " trial"]:
        return _category_codes(model, self.table["tree"], self.table["category"])


def _category_codes(model: Model, tree: pd.Series, category: pd.Series) -> np.ndarray:
    """Each trial's place among the model's categories, or -1."""
    known = pd.MultiIndex.from_tuples(model.categories)
    return known.get_indexer(pd.MultiIndex.from_arrays([tree, category]))


def _counted_from_zero(labels: pd.Series) -> pd.Series:
    return labels.map(lambda label: str(int(label) - 1) if label.isdecimal() else "")


def _match_categories(model: Model, rows: pd.DataFrame, has_tree: bool) -> list[str]:
    """Rewrite ``tree`` and ``category`` as the model's labels, and return notes."""
    tree, category = rows["tree"], rows["category"]
    unknown = _category_codes(model, tree, category) < 0
    if model.numbered:
        shifted = _counted_from_zero(tree) if has_tree else tree, _counted_from_zero(category)
        if (_category_codes(model, *shifted) >= 0).all():
            if not unknown.any():
                raise InputError(
                    "The trials fit this MDL model whether categories count from 0 or from 1. "
                    "Write the model as EQN, where each category has its label."
                )
            rows["tree"], rows["category"] = shifted
            return ["Trees and categories count from 1 in the data, and from 0 in the results."]
    known = listing((f"{c.tree}/{c.name}" for c in model.categories), 30)
    counting = " An MDL model counts categories straight through all trees." * model.numbered
    cells.refuse_rows(
        tree + "/" + category,
        unknown,
        "The tree/category is not in the model",
        f"The model has {known}.{counting} Correct the labels or remove those trials.",
    )
    possible = {(path.tree, path.category) for path in model.paths if path.constant > 0}
    cells.refuse_rows(
        tree + "/" + category,
        ~pd.MultiIndex.from_arrays([tree, category]).isin(possible),
        "The model gives probability 0 to the category",
        "Change the model or remove those trials.",
    )
    return []


def _check_groups(rows: pd.DataFrame) -> None:
    spelling = rows["group"].groupby(rows["group"].str.casefold().to_numpy()).transform("first")
    cells.refuse_rows(
        rows["group"],
        rows["group"] != spelling,
        "A group's name differs from an earlier one only by letter case",
        "Spell each group in one way.",
    )
    first = rows["group"].groupby(rows["person"].to_numpy()).transform("first")
    cells.refuse_rows(
        "person " + rows["person"] + " in " + rows["group"] + ", before in " + first,
        rows["group"] != first,
        "A person is in two groups",
        "Give different people different IDs; for a factor within people, use one tree per level.",
    )


def finish_rows(
    rows: pd.DataFrame, rt: pd.Series, unit: str | None, outliers: str | None
) -> Trials:
    """Add the times to a table of labels, and apply the outlier rule."""
    rt, used = cells.seconds(rt, unit)
    rows = rows.assign(rt=rt.to_numpy()).rename_axis("row").reset_index()
    rows["row"] = rows["row"].astype(str)
    rows["dropped"] = outlying(rows["rt"], rows["person"], outliers)
    word = {"ms": "milliseconds", "s": "seconds"}[used]
    notes = [f"Times were read as {word} (median {rt.median() * 1000:.0f} ms)."]
    if outliers:
        dropped = rows[rows["dropped"]]
        notes.append(
            f"The outlier rule dropped {len(dropped):,} of {len(rows):,} trials, "
            f"from {dropped['person'].nunique()} people."
        )
    return Trials(rows, tuple(notes))


def read_trials(
    model: Model,
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    unit: str | None = None,
    outliers: str | None = None,
) -> Trials:
    """Read and check trials from a DataFrame or a file; the options are those of `fit`."""
    columns = columns or {}
    names = cells.column_names(_ROLES, columns)
    table = read_table(source, {name.lower() for options in names.values() for name in options})
    optional = {"group": ONE_GROUP} | ({"tree": model.trees[0]} if len(model.trees) == 1 else {})
    rows, absent = pd.DataFrame(index=table.index.to_flat_index()), set()
    for role in _ROLES[:-1]:
        may_lack = role in optional and role not in columns
        column = (cells.find_column if may_lack else cells.require_column)(table, role, names[role])
        if column is None:
            absent.add(role)
        rows[role] = optional[role] if column is None else cells.labels(column, role).to_numpy()
    notes = _match_categories(model, rows, "tree" not in absent)
    _check_groups(rows)
    trials = finish_rows(rows, cells.require_column(table, "rt", names["rt"]), unit, outliers)
    seen = set(trials.category_codes(model))
    if unseen := [f"{c.tree}/{c.name}" for i, c in enumerate(model.categories) if i not in seen]:
        notes.append(f"No trial falls in {listing(unseen)}.")
    return Trials(trials.rows, (*trials.notes, *notes))
