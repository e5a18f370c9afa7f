"""Match the trials' trees and categories to a model's."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from jaxtyping import Int

from rtmpt_jax.data.columns import refuse_rows, spelling
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.trees.model import Model


def category_codes(model: Model, rows: pd.DataFrame) -> Int[np.ndarray, " trial"]:
    """Each trial's place among the model's categories, or -1."""
    known = pd.MultiIndex.from_tuples(model.categories)
    return known.get_indexer(pd.MultiIndex.from_frame(rows[["tree", "category"]]))


def as_in_model(labels: pd.Series, names: Iterable[str]) -> pd.Series:
    """Labels that differ from just one of the names by letter case or `spelling` become it."""
    by_key: dict[str, set[str]] = {}
    for name in names:
        for key in (spelling(name), spelling(name).casefold()):
            by_key.setdefault(key, set()).add(name)
    known = {key: min(spellings) for key, spellings in by_key.items() if len(spellings) == 1}
    known |= {name: name for spellings in by_key.values() for name in spellings}
    return labels.map({x: known.get(x, known.get(x.casefold(), x)) for x in labels.unique()})


def _counted_from_zero(labels: pd.Series) -> pd.Series:
    return labels.map(lambda label: str(int(label) - 1) if label.isdecimal() else label)


def _unknown(model: Model, rows: pd.DataFrame) -> np.ndarray:
    timed_out = (rows["category"] == "") & rows["tree"].isin(model.trees)
    return (category_codes(model, rows) < 0) & ~timed_out.to_numpy()


def match_categories(
    model: Model, rows: pd.DataFrame, has_tree: bool, about_time_outs: str
) -> list[str]:
    """Rewrite ``tree`` and ``category`` as the model's labels, and return notes."""
    unknown = _unknown(model, rows)
    if model.numbered:
        counted = ["tree", "category"] if has_tree else ["category"]
        shifted = rows.assign(**{name: _counted_from_zero(rows[name]) for name in counted})
        if not _unknown(model, shifted).any():
            if not unknown.any():
                raise InputError(
                    "The trials fit this MDL model whether categories count from 0 or from 1. "
                    "Write the model as EQN, where each category has its label."
                )
            rows[counted] = shifted[counted]
            return ["Trees and categories count from 1 in the data, and from 0 in the results."]
    known = listing((f"{c.tree}/{c.name}" for c in model.categories), 30)
    counting = (
        " An MDL model counts categories straight through all trees." if model.numbered else ""
    )
    refuse_rows(
        rows["tree"] + "/" + rows["category"],
        unknown & ~rows[["tree", "category"]].duplicated().to_numpy(),
        "The tree/category is not in the model, first",
        f"The model has {known}.{counting} Correct the labels, or recode them with --label. "
        f"{about_time_outs}",
    )
    return []


def about_unseen(model: Model, rows: pd.DataFrame) -> list[str]:
    """Raise if a trial is in an impossible category, and name possible ones that have none."""
    possible = {(path.tree, path.category) for path in model.possible_paths}
    codes = category_codes(model, rows)
    refuse_rows(
        rows["tree"] + "/" + rows["category"],
        np.isin(codes, [i for i, c in enumerate(model.categories) if c not in possible]),
        "The model gives probability 0 to the category",
        "Change the model or remove those trials.",
    )
    empty = possible - {model.categories[code] for code in set(codes) if code >= 0}
    unseen = [f"{c.tree}/{c.name}" for c in model.categories if c in empty]
    return [f"No trial falls in {listing(unseen)}."] if unseen else []
