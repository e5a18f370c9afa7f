"""Who does which trials: a study's design, as a table without responses."""

import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from rtmpt_jax.data import columns as cells
from rtmpt_jax.data.delimited import MAX_TRIALS
from rtmpt_jax.data.tables import Source, read_table
from rtmpt_jax.data.trials import ONE_GROUP
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.files import PathLike
from rtmpt_jax.models.bound import BoundModel, parsed, wanted_by
from rtmpt_jax.models.regression import DEFAULT_DISTRIBUTION, BoundRegression, rate_first
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.parameters.settings import PriorChoice
from rtmpt_jax.trees.model import Model, as_model

Counts = int | Mapping[str, int]
Plan: TypeAlias = Source
_OF_TREES = "formulas", "times", "process_times", "motor_times", "untimed"
OPTIONS = (*_OF_TREES, "contaminants", "deadline", "timeouts", "distribution")
"""Those of `fit` and `regress` that say what the model is."""
Formulas = tuple[str, ...]
"""Those of a regression."""


def as_model_or_formulas(given: Model | PathLike | Sequence[str]) -> Model | Formulas:
    """Text with a '~' that names no file is a regression's formula."""
    if isinstance(given, str) and "~" in given[1:] and not os.path.isfile(given):
        return (given,)
    return as_model(given) if isinstance(given, Model | str | os.PathLike) else tuple(given)


def time_column(formulas: Formulas, options: Mapping[str, Any]) -> str:
    distribution = options.get("distribution", DEFAULT_DISTRIBUTION)
    rate, *_ = rate_first(parsed(formulas, None), distribution)
    return rate.target


def _checked(counts: Mapping[str, Any], what: str, least: int) -> dict[str, int]:
    whole = all(isinstance(n, Integral) and int(n) >= least for n in counts.values())
    if not whole or not sum(counts.values()):
        raise InputError(f"The numbers of {what} must be whole and positive, not {dict(counts)}.")
    return {str(name): int(count) for name, count in counts.items()}


def _one_person(model: Model | Formulas, trials: Counts | None) -> pd.DataFrame:
    if trials is None:
        raise InputError("A design needs the numbers of trials, or a plan of them.")
    trees = model.trees if isinstance(model, Model) else ("",)
    counts = _checked(
        trials if isinstance(trials, Mapping) else dict.fromkeys(trees, trials), "trials", 0
    )
    if set(counts) != set(trees):
        raise InputError(
            f"The design has trials for {listing(counts, 30)}, but the model's trees are "
            f"{listing(trees, 30)}."
        )
    return pd.DataFrame({"tree": trees, "repeats": [counts[tree] for tree in trees]})


def _repeated(table: pd.DataFrame, people: int) -> pd.DataFrame:
    repeats = cells.numbers(table["repeats"]) if "repeats" in table else pd.Series(1, table.index)
    repeats = repeats.fillna(1)
    bad = (repeats < 0) | (repeats % 1 != 0)
    cells.refuse_rows(repeats, bad, "The repeats are not a whole number", "Correct them.")
    if people * repeats.sum() > MAX_TRIALS:
        raise InputError(f"The design has more than the limit of {MAX_TRIALS:,} trials.")
    rows = np.repeat(np.arange(len(table)), repeats.astype(int))
    return table.drop(columns="repeats", errors="ignore").iloc[rows].reset_index(drop=True)


def design_table(
    model: Model | Formulas,
    people: Counts | None,
    trials: Counts | None,
    plan: Plan | None,
    groups: Sequence[str],
) -> pd.DataFrame:
    """A plan lists one person's trials, or with a column ``person`` everyone's."""
    if plan is None:
        table = _one_person(model, trials)
    elif trials is not None:
        raise InputError("A design has numbers of trials or a plan of them, not both.")
    else:
        table = read_table(plan, ("person", "tree", "item", "repeats")).cells
    if "person" in table:
        if people is not None:
            raise InputError("A plan with a column 'person' needs no number of people.")
        return _repeated(table, 1)
    if people is None:
        raise InputError("A design needs the number of people, or a plan that lists them.")
    by_group = (
        people if isinstance(people, Mapping) else dict.fromkeys(groups or [ONE_GROUP], people)
    )
    sizes = _checked(by_group, "people", 1)
    group = np.repeat(list(sizes), list(sizes.values()))
    everyone = pd.DataFrame({"person": np.arange(len(group)) + 1, "group": group})
    return everyone.merge(_repeated(table, len(group)), how="cross")


def planned_model(
    model: Model | Formulas,
    table: pd.DataFrame,
    options: Mapping[str, Any],
    priors: PriorChoice = None,
) -> BoundModel:
    """The model bound to any responses to this design. A deadline is in ms."""
    is_tree, deadline = isinstance(model, Model), options.get("deadline")
    if other := set(options) & ({"distribution"} if is_tree else {*_OF_TREES}):
        raise InputError(
            f"A {'tree model' if is_tree else 'regression'} takes no option '{min(other)}'."
        )
    formulas = parsed(options.get("formulas", ()) if isinstance(model, Model) else model, None)
    if lacking := {
        x for x in wanted_by(formulas).covariates if x.casefold() not in map(str.casefold, table)
    }:
        raise InputError(
            f"The design has no '{min(lacking)}'. Give a plan of trials with that column."
        )
    reading = {**options, "priors": priors, "unit": "ms", "planned": True}
    if deadline is not None:
        reading["timeouts"] = options.get("timeouts") or "recorded"
    limit = cells.numbers(table[deadline]) if isinstance(deadline, str) else deadline
    if not isinstance(model, Model):
        rows = table.assign(**{time_column(model, options): 1e6 if limit is None else limit})
        return BoundRegression.read(model, rows, **reading)
    if "tree" not in table and len(model.trees) > 1:
        raise InputError(f"The plan needs a column 'tree', with {listing(model.trees)}.")
    possible = {path.tree: path.category for path in model.possible_paths}
    tree = cells.text(table["tree"]) if "tree" in table else pd.Series(model.trees[0], table.index)
    rows = table.assign(tree=tree, category=tree.map(possible).fillna("?"))
    return BoundTree.read(model, rows.assign(rt=1000 if limit is None else limit), **reading)
