"""Read and check the trials of either family, from a DataFrame or a file."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rtmpt_jax.data import columns as cells
from rtmpt_jax.data import counts, deadlines, times
from rtmpt_jax.data.categories import as_in_model, match_categories
from rtmpt_jax.data.others import other_columns
from rtmpt_jax.data.outliers import outlying
from rtmpt_jax.data.tables import Source, read_table
from rtmpt_jax.data.trials import ONE_GROUP, Trials
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.trees.model import Model

_MOST_TIME_OUTS = 1 / 3
_RESERVED = ("row", "dropped", "rt", "category", "deadline")
_TAKEN = (*_RESERVED, *itertools.chain(*cells.USUAL_NAMES.values()), "replicate")


class Wanted(NamedTuple):
    """The columns that a model's formulas use."""

    covariates: Sequence[str] = ()
    item: str | None = None
    groupings: Sequence[str] = ()
    """Those of further grouping factors."""
    people_within: Sequence[str] = ()
    """Those that tell people with the same ID apart."""


class Options(NamedTuple):
    """As in `fit`."""

    columns: Mapping[str, str] | None = None
    unit: str | None = None
    outliers: str | None = None
    deadline: float | str | None = None
    timeouts: str | None = None
    planned: bool = False
    """The table has placeholders for its responses, which are taken as they are."""


class _Reader:
    """Gathers checked columns under the names of their roles."""

    def __init__(
        self,
        source: Source,
        roles: list[str],
        wanted: Wanted,
        options: Options,
        hints: Sequence[str] = (),
    ) -> None:
        """``hints`` are further lower-case names that the header may have."""
        deadlines.check_options(options.deadline, options.timeouts)
        if taken := {*wanted.covariates, *wanted.groupings} & set(_RESERVED):
            raise InputError(f"A covariate cannot be called '{min(taken)}'. Rename the column.")
        self.wanted, self.options = wanted, options
        optional = {"item": wanted.item, "deadline": options.deadline}
        self.named = {role: name for role, name in optional.items() if isinstance(name, str)}
        self.roles = [*roles, *self.named]
        self.named |= options.columns or {}
        self.covariates = [name for name in wanted.covariates if name not in self.roles]
        self.groupings = [n for n in wanted.groupings if n not in (*self.roles, *self.covariates)]
        self.names = cells.column_names(
            [*self.roles, *self.covariates, *self.groupings], self.named
        )
        self.expected = {name.lower() for names in self.names.values() for name in names}
        self.table, self.notes, origin = read_table(source, {*self.expected, *hints})
        if origin is not None and not self.has("person"):
            self.table = self.table.assign(person=origin)
            self.notes.append("There is no column of people, so each of those is one person.")
        self.rows = pd.DataFrame()
        self.counted: list[str] = []
        """The heading of any counts, which have become rows."""

    def begin(self, roles: Sequence[str], labels: Sequence[str] = ()) -> None:
        """With the people. Rows with none of these roles, such as instructions, are no trials.

        The model's own ``labels`` count as values, even if one is a word like 'none'.
        """
        columns = [self.column(role) for role in roles]
        lacking = [cells.has_no_value(c) & ~cells.text(c).isin(labels) for c in columns]
        empty = np.all(lacking, axis=0)
        if len(roles) > 1 and empty.any() and not empty.all():
            self.notes.append(
                f"Rows with no {' and no '.join(roles)} were passed over, {empty.sum():,} in all: "
                f"{listing(self.table.index[empty], 4)}."
            )
            self.table = self.table[~empty]
        self.rows = pd.DataFrame(index=self.table.index.to_flat_index())
        self.label("person")
        if self.wanted.people_within:
            self._tell_people_apart()

    def _tell_people_apart(self) -> None:
        """In ``(1 | lab/person)`` each lab may count its people from 1."""
        within, ids = self.wanted.people_within, self.rows["person"]
        first, *rest = (cells.labels(self.column(name), name).to_numpy() for name in within)
        people = pd.Series(first, ids.index).str.cat([*rest, ids.to_numpy()], sep=":")
        if people.nunique() > ids.nunique():
            self.rows["person"] = people
            self.notes.append(
                f"People are nested in {' and '.join(within)}, so the {ids.nunique():,} IDs are "
                f"{people.nunique():,} people, such as {people.iloc[0]}."
            )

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

    @property
    def about_time_outs(self) -> str:
        if self.options.deadline is None:
            return deadlines.ADVICE
        return "A time-out has no time before the deadline, so empty the time of any such."

    def _deadlines(self) -> pd.Series:
        if "deadline" in self.roles:
            return self.column("deadline")
        return pd.Series(self.options.deadline, self.table.index)

    def timed_out(self, has_category: np.ndarray | None) -> np.ndarray:
        """Without categories, a response is any time up to the deadline."""
        if self.options.deadline is None:
            return np.zeros(len(self.rows), bool)
        rt, limit, timeouts = self.column("rt"), self._deadlines(), self.options.timeouts
        if has_category is None:
            has_category = cells.numbers(rt).between(0, cells.numbers(limit), "right").to_numpy()
            remedy = "Correct it. A time-out has no time, or one past the deadline."
            unreadable = cells.numbers(rt).isna() & ~cells.has_no_value(rt)
            cells.refuse_rows(rt, unreadable, "The response time is not a number", remedy)
        kind = "unrecorded" if self.options.planned else timeouts
        late = deadlines.timed_out(rt, limit, has_category, kind)
        self.notes.append(deadlines.note(late.sum(), len(late), timeouts))
        return late

    def times(self, answered: np.ndarray) -> None:
        """Add ``rt`` and any deadline, in seconds."""
        if not self.options.planned:
            person = self.rows["person"].to_numpy()[answered]
            times.screen(self.column("rt")[answered], person, self.about_time_outs)
            self.notes += times.about_repeats(self.column("rt")[answered], person)
        rt, unit = times.seconds(self.column("rt")[answered], self.options.unit)
        self.rows["rt"] = np.inf
        self.rows.loc[answered, "rt"] = rt.to_numpy()
        word = {"ms": "milliseconds", "s": "seconds"}[unit]
        self.notes.insert(0, f"Times were read as {word} (median {rt.median() * cells.MS:.0f} ms).")
        if self.options.deadline is not None:
            seconds = cells.numbers(self._deadlines()) * times.SECONDS[unit]
            self.rows["deadline"] = seconds.round(9).to_numpy()

    def finish(self) -> Trials:
        outliers = self.options.outliers
        for role in ["item", *self.groupings] if "item" in self.roles else self.groupings:
            self.label(role)
            if (unnamed := cells.is_missing(self.rows[role])).any():
                label = self.rows[role][unnamed].iloc[0]
                self.notes.append(f"{unnamed.sum():,} trials have '{label}' as their one {role}.")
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
        headings = {str(self.column(r).name): r for r in self.names if r in rows and self.has(r)}
        others = other_columns(self.table, {*headings, *self.counted}, {*_TAKEN, *rows})
        return Trials(rows, tuple(self.notes), outliers or None, declared, others, headings)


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
    roles = [role for role in reader.names if role not in ("rt", "count")]
    design = pd.DataFrame(
        {role: reader.column(role).to_numpy() for role in roles if reader.has(role)}
    )
    names = tuple(name for name in counts.NAMES if name not in reader.covariates)
    once, named = not design.duplicated().any(), "count" in reader.named
    likely = names if once else () if reader.has("rt") else counts.PLAIN_NAMES
    likely = tuple(name for name in likely if name in names)
    count = reader.column("count") if named else cells.find_column(reader.table, "count", likely)
    if count is not None and with_times and (named or len(design) > 2 * len(model.categories)):
        raise InputError(
            f"The table seems to hold counts, in its column {count.name}. Times need a row for "
            "each trial. To fit the counts alone, give --counts-only (times=False in Python)."
        )
    if count is not None and not with_times:
        reader.table, reader.counted = counts.repeated(reader.table, count), [str(count.name)]
        reader.notes.append(f"The table holds counts, of {len(reader.table):,} trials in all.")
    elif once and not with_times and len(design) > 2 * len(model.categories):
        raise InputError(
            "No person has any category twice, so the table seems to hold counts. Name their "
            "column with --column count=NAME (columns={'count': NAME} in Python)."
        )
    elif not with_times:
        count = cells.find_column(reader.table, "count", names)
        if count is not None and counts.may_be_counts(reader.table, count, reader.column("person")):
            raise InputError(
                f"The column {count.name} may hold counts. If so, give --column count={count.name} "
                "(columns= in Python). If each row is one trial, give that column another name."
            )


def read_trials(
    model: Model,
    source: Source,
    wanted: Wanted = Wanted(),
    *,
    with_times: bool = True,
    **options: Any,
) -> Trials:
    """Trials of a tree model, under the `Options`."""
    roles = ["person", "group", "tree", "category", "rt"]
    if "count" not in wanted.covariates:
        roles.append("count")
    names = {category.name for category in model.categories}
    hints = [] if with_times else [name.lower() for name in names if not name.isdecimal()]
    reader = _Reader(source, roles, wanted, Options(**options), hints)
    if not reader.options.planned:
        _one_row_for_each_trial(reader, model, with_times)
    has_trees = reader.has("tree") and not reader.options.planned
    reader.begin(["tree", "category"] if has_trees else ["category"], [*model.trees, *names])
    rows, advice = reader.rows, reader.about_time_outs
    reader.label("group", ONE_GROUP)
    reader.label("tree", model.trees[0] if len(model.trees) == 1 else None)
    rows["tree"] = as_in_model(rows["tree"], model.trees)
    category = as_in_model(cells.text(reader.column("category")), names)
    known = category.isin(names | ({str(len(model.categories))} if model.numbered else set()))
    timed_out = reader.timed_out(known.to_numpy())
    unanswered = (category == "").to_numpy() & ~timed_out
    if unanswered.mean() > _MOST_TIME_OUTS:
        advice += " So many are more likely rows of fixations or feedback; then empty their tree."
    cells.refuse_rows(category, unanswered, "The category is missing", f"Fill it in. {advice}")
    rows["category"] = category.mask(timed_out, "").to_numpy()
    reader.notes += match_categories(model, rows, reader.has("tree"), advice)
    _check_groups(rows)
    if with_times or reader.options.outliers:
        reader.times(~timed_out)
    return reader.finish()


def read_times(source: Source, wanted: Wanted = Wanted(), **options: Any) -> Trials:
    """Trials of a regression, which have no tree and no category, under the `Options`."""
    reader = _Reader(source, ["person", "rt"], wanted, Options(**options))
    reader.begin(["rt", *reader.covariates])
    reader.times(~reader.timed_out(None))
    return reader.finish()
