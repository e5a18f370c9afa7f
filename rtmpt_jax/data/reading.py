"""Read and check the trials of either family, from a DataFrame or a file."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from rtmpt_jax.data import columns as cells
from rtmpt_jax.data import deadlines
from rtmpt_jax.data.categories import match_categories
from rtmpt_jax.data.outliers import outlying
from rtmpt_jax.data.tables import Source, read_table
from rtmpt_jax.data.trials import ONE_GROUP, Trials
from rtmpt_jax.errors import InputError
from rtmpt_jax.trees.model import Model

_RESERVED = ("row", "dropped", "rt", "category", "deadline")


class _Reader:
    """Gathers checked columns under the names of their roles."""

    def __init__(
        self,
        source: Source,
        roles: list[str],
        covariates: Sequence[str],
        item: str | None,
        columns: Mapping[str, str],
    ) -> None:
        if taken := set(covariates) & set(_RESERVED):
            raise InputError(f"A covariate cannot be called '{min(taken)}'. Rename the column.")
        self.named = ({"item": item} if item else {}) | dict(columns)
        self.roles = roles + ["item"] * bool(item)
        self.covariates = [name for name in covariates if name not in self.roles]
        self.names = cells.column_names([*self.roles, *self.covariates], self.named)
        self.table = read_table(source, {n.lower() for ns in self.names.values() for n in ns})
        self.rows = pd.DataFrame(index=self.table.index.to_flat_index())
        self.notes: list[str] = []

    def column(self, role: str) -> pd.Series:
        return cells.require_column(self.table, role, self.names[role])

    def has(self, role: str) -> bool:
        return (
            role in self.named or cells.find_column(self.table, role, self.names[role]) is not None
        )

    def label(self, role: str, default: str | None = None) -> None:
        if default is None or self.has(role):
            self.rows[role] = cells.labels(self.column(role), role).to_numpy()
        else:
            self.rows[role] = default

    def times(self, unit: str | None, timed_out: np.ndarray | None = None) -> float:
        """Add ``rt``, and return the seconds in one of its units."""
        answered = np.ones(len(self.rows), bool) if timed_out is None else ~timed_out
        rt, used = cells.seconds(self.column("rt")[answered], unit)
        self.rows["rt"] = np.inf
        self.rows.loc[answered, "rt"] = rt.to_numpy()
        word = {"ms": "milliseconds", "s": "seconds"}[used]
        self.notes.insert(0, f"Times were read as {word} (median {rt.median() * cells.MS:.0f} ms).")
        return cells.SECONDS[used]

    def finish(self, outliers: str | None) -> Trials:
        if "item" in self.roles:
            self.label("item")
        for name in self.covariates:
            self.rows[name] = cells.covariate(self.column(name), name).to_numpy()
        rows = self.rows.rename_axis("row").reset_index()
        rows["row"] = rows["row"].astype(str)
        rows["dropped"] = outlying(rows["rt"], rows["person"], outliers) if outliers else False
        if outliers:
            dropped = rows[rows["dropped"]]
            self.notes.append(
                f"The outlier rule dropped {len(dropped):,} of {len(rows):,} trials, "
                f"from {dropped['person'].nunique()} people."
            )
        return Trials(rows, tuple(self.notes), outliers or None)


def _check_groups(rows: pd.DataFrame) -> None:
    cells.refuse_respelling(rows["group"], "group")
    first = rows["group"].groupby(rows["person"].to_numpy()).transform("first")
    cells.refuse_rows(
        "person " + rows["person"] + " in " + rows["group"] + ", before in " + first,
        rows["group"] != first,
        "A person is in two groups",
        "Give different people different IDs. For a factor within people, give the column "
        "another name and use it in a formula.",
    )


def read_trials(
    model: Model,
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    unit: str | None = None,
    outliers: str | None = None,
    covariates: Sequence[str] = (),
    item: str | None = None,
    deadline: float | str | None = None,
    timeouts: str | None = None,
    times: bool = True,
) -> Trials:
    """Trials of a tree model. ``item`` names the items' column; other options are as in `fit`."""
    deadlines.check_options(deadline, timeouts)
    by_column = {"deadline": deadline} if isinstance(deadline, str) else {}
    roles = ["person", "group", "tree", "category", "rt", *by_column]
    reader = _Reader(source, roles, covariates, item, by_column | dict(columns or {}))
    rows = reader.rows
    reader.label("person")
    reader.label("group", ONE_GROUP)
    reader.label("tree", model.trees[0] if len(model.trees) == 1 else None)
    category, timed_out = reader.column("category"), np.zeros(len(rows), bool)
    if deadline is not None:
        limit = reader.column("deadline") if by_column else pd.Series(deadline, category.index)
        names = {c.name for c in model.categories}
        names |= {str(len(model.categories))} if model.numbered else set()
        known = cells.text(category).isin(names).to_numpy()
        timed_out = deadlines.timed_out(reader.column("rt"), limit, known)
        reader.notes.append(deadlines.note(timed_out.sum(), len(rows), timeouts))
    rows["category"] = ""
    rows.loc[~timed_out, "category"] = cells.labels(category[~timed_out], "category").to_numpy()
    reader.notes += match_categories(model, rows, reader.has("tree"))
    _check_groups(rows)
    if times or outliers:
        seconds = reader.times(unit, timed_out)
        if deadline is not None:
            rows["deadline"] = (cells.numbers(limit) * seconds).round(9).to_numpy()
    return reader.finish(outliers)


def read_times(
    source: Source,
    *,
    columns: Mapping[str, str],
    unit: str | None,
    outliers: str | None,
    covariates: Sequence[str],
    item: str | None,
) -> Trials:
    """Trials of a regression, which have no tree and no category."""
    reader = _Reader(source, ["person", "rt"], covariates, item, columns)
    reader.label("person")
    reader.times(unit)
    return reader.finish(outliers)
