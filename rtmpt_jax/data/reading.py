"""Read and check the trials of either family, from a DataFrame or a file."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from rtmpt_jax.data import columns as cells
from rtmpt_jax.data import counts, deadlines, times
from rtmpt_jax.data.categories import as_in_model, match_categories
from rtmpt_jax.data.outliers import outlying
from rtmpt_jax.data.tables import Source, read_table
from rtmpt_jax.data.trials import ONE_GROUP, Trials
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.trees.model import Model

_NO_DEADLINES = (
    "A regression cannot allow for time-outs. If these are some, it can only be fitted without "
    "them, which makes people look faster than they are."
)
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
        hints: Sequence[str] = (),
    ) -> None:
        """``hints`` are further lower-case names that the header may have."""
        if taken := set(covariates) & set(_RESERVED):
            raise InputError(f"A covariate cannot be called '{min(taken)}'. Rename the column.")
        self.named = ({"item": item} if item else {}) | dict(columns)
        self.roles = roles + ["item"] * bool(item)
        self.covariates = [name for name in covariates if name not in self.roles]
        self.names = cells.column_names([*self.roles, *self.covariates], self.named)
        self.expected = {name.lower() for own in self.names.values() for name in own}
        self.table, self.notes, origin = read_table(source, {*self.expected, *hints})
        if origin is not None and not self.has("person"):
            self.table = self.table.assign(person=origin)
            self.notes.append("There is no column of people, so each of those is one person.")
        self.rows = pd.DataFrame()

    def begin(self, roles: Sequence[str], labels: Sequence[str] = ()) -> None:
        """With the people. Rows with none of these roles, such as instructions, are no trials.

        The model's own ``labels`` count as values, even if one is a word like 'none'.
        """
        columns = [self.column(role) for role in roles]
        lacking = [cells.has_no_value(c) & ~cells.text(c).isin(labels) for c in columns]
        empty = np.all(lacking, axis=0)
        if len(roles) > 1 and empty.any() and not empty.all():
            self.notes.append(
                f"{empty.sum():,} rows have no {' and no '.join(roles)}, and were passed over: "
                f"{listing(self.table.index[empty], 4)}."
            )
            self.table = self.table[~empty]
        self.rows = pd.DataFrame(index=self.table.index.to_flat_index())
        self.label("person")

    def column(self, role: str) -> pd.Series:
        return cells.require_column(self.table, role, self.names[role])

    def has(self, role: str) -> bool:
        return (
            role in self.named or cells.find_column(self.table, role, self.names[role]) is not None
        )

    def label(self, role: str, default: str | None = None) -> None:
        if default is None or self.has(role):
            labels = cells.labels(self.column(role), role)
            if role != "tree":
                cells.refuse_respelling(labels, role)
            self.rows[role] = labels.to_numpy()
        else:
            self.rows[role] = default

    def times(self, unit: str | None, answered: np.ndarray, about_time_outs: str | None) -> float:
        """Add ``rt``, and return the seconds in one of its units. Planned ones need no advice."""
        if about_time_outs:
            person = self.rows["person"].to_numpy()[answered]
            times.screen(self.column("rt")[answered], person, about_time_outs)
        rt, used = times.seconds(self.column("rt")[answered], unit)
        self.rows["rt"] = np.inf
        self.rows.loc[answered, "rt"] = rt.to_numpy()
        word = {"ms": "milliseconds", "s": "seconds"}[used]
        self.notes.insert(0, f"Times were read as {word} (median {rt.median() * cells.MS:.0f} ms).")
        return times.SECONDS[used]

    def finish(self, outliers: str | None) -> Trials:
        if "item" in self.roles:
            self.label("item")
            if (unnamed := cells.is_missing(self.rows["item"])).any():
                label = self.rows["item"][unnamed].iloc[0]
                self.notes.append(f"{unnamed.sum():,} trials have '{label}' as their one item.")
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
        orders = {name: cells.declared_levels(self.column(name)) for name in self.covariates}
        declared = {name: order for name, order in orders.items() if order}
        return Trials(rows, tuple(self.notes), outliers or None, declared)


def _check_groups(rows: pd.DataFrame) -> None:
    remedy = "Fill it in. If that is the group's name, give it another."
    cells.refuse_rows(
        rows["group"], cells.is_missing(rows["group"]), "The group is missing", remedy
    )
    first = rows["group"].groupby(rows["person"].to_numpy()).transform("first")
    cells.refuse_rows(
        "person " + rows["person"] + " in " + rows["group"] + ", before in " + first,
        rows["group"] != first,
        "A person is in two groups",
        "Give different people different IDs. For a factor within people, give the column "
        "another name and use it in a formula.",
    )


def _one_row_for_each_trial(reader: _Reader, model: Model, with_times: bool) -> None:
    """Expand a table of counts, which is known by having each cell of the design once."""
    if not with_times and not reader.has("category"):
        if not reader.has("person"):
            reader.table = reader.table.assign(person=np.arange(len(reader.table)) + 1)
        reader.table = counts.lengthened(model, reader.table, reader.expected)
        reader.named["count"] = "count"
    roles = [role for role in (*reader.roles, *reader.covariates) if role not in ("rt", "count")]
    design = pd.DataFrame(
        {role: reader.column(role).to_numpy() for role in roles if reader.has(role)}
    )
    names = tuple(name for name in counts.NAMES if name not in reader.covariates)
    once, named = not design.duplicated().any(), "count" in reader.named
    likely = names if once else names[:2] * (not reader.has("rt"))
    count = reader.column("count") if named else cells.find_column(reader.table, "count", likely)
    if count is not None and with_times and (named or len(design) > 2 * len(model.categories)):
        raise InputError(
            f"The table seems to hold counts, in its column {count.name}. Times need a row for "
            "each trial. To fit the counts alone, give --counts-only (times=False in Python)."
        )
    if count is not None and not with_times:
        reader.table = counts.repeated(reader.table, count)
        reader.notes.append(f"The table holds counts, of {len(reader.table):,} trials in all.")
    elif once and not with_times and len(design) > 2 * len(model.categories):
        raise InputError(
            "No person has any category twice, so the table seems to hold counts. Name their "
            "column with --column count=NAME (columns={'count': NAME} in Python)."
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
    with_times: bool = True,
    planned: bool = False,
) -> Trials:
    """Trials of a tree model. ``item`` names the items' column; other options are as in `fit`.

    A ``planned`` table has placeholders for its responses, which are taken as they are.
    """
    deadlines.check_options(deadline, timeouts)
    by_column = {"deadline": deadline} if isinstance(deadline, str) else {}
    named = by_column | dict(columns or {})
    roles = ["person", "group", "tree", "category", "rt", *by_column]
    roles += ["count"] * ("count" not in covariates)
    names = {category.name for category in model.categories}
    hints = [] if with_times else [name.lower() for name in names if not name.isdecimal()]
    reader = _Reader(source, roles, covariates, item, named, hints)
    if not planned:
        _one_row_for_each_trial(reader, model, with_times)
    reader.begin(
        ["tree"] * (reader.has("tree") and not planned) + ["category"], [*model.trees, *names]
    )
    rows = reader.rows
    reader.label("group", ONE_GROUP)
    reader.label("tree", model.trees[0] if len(model.trees) == 1 else None)
    rows["tree"] = as_in_model(rows["tree"], model.trees)
    category = as_in_model(cells.text(reader.column("category")), names)
    timed_out = np.zeros(len(rows), bool)
    if deadline is not None:
        limit = reader.column("deadline") if by_column else pd.Series(deadline, category.index)
        known = category.isin(names | ({str(len(model.categories))} if model.numbered else set()))
        arguments = reader.column("rt"), limit, known.to_numpy()
        timed_out = deadlines.timed_out(*arguments, "unrecorded" if planned else timeouts)
        reader.notes.append(deadlines.note(timed_out.sum(), len(rows), timeouts))
    unanswered = (category == "").to_numpy() & ~timed_out
    advice = deadlines.ADVICE if deadline is None else "A time-out has no time before the deadline."
    cells.refuse_rows(category, unanswered, "The category is missing", f"Fill it in. {advice}")
    rows["category"] = category.mask(timed_out, "").to_numpy()
    reader.notes += match_categories(model, rows, reader.has("tree"), advice)
    _check_groups(rows)
    if with_times or outliers:
        seconds = reader.times(unit, ~timed_out, None if planned else advice)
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
    planned: bool = False,
) -> Trials:
    """Trials of a regression, which have no tree and no category."""
    reader = _Reader(source, ["person", "rt"], covariates, item, columns)
    reader.begin(["rt", *reader.covariates])
    reader.times(unit, np.ones(len(reader.rows), bool), None if planned else _NO_DEADLINES)
    return reader.finish(outliers)
