"""From a raw table to checked columns, under the names of their roles."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from rtmpt_jax.data import columns as cells
from rtmpt_jax.data import deadlines, times
from rtmpt_jax.data.conditions import Condition, Rows
from rtmpt_jax.data.others import other_columns
from rtmpt_jax.data.raw import RawData
from rtmpt_jax.data.tables import read_table
from rtmpt_jax.data.trials import Trials
from rtmpt_jax.errors import InputError, listing

_MOST_WINDOW = 500  # times the median; one that ends later is in another unit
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


class Reader:
    def __init__(
        self,
        raw: RawData,
        roles: list[str],
        wanted: Wanted,
        planned: bool,
        hints: Sequence[str] = (),
    ) -> None:
        """A ``planned`` table has placeholders for its responses, which are taken as they are.

        ``hints`` are further names that the header may have.
        """
        if taken := {*wanted.covariates, *wanted.groupings} & set(_RESERVED):
            raise InputError(f"A covariate cannot be called '{min(taken)}'. Rename the column.")
        self.wanted, self.raw, self.planned, self.rule = wanted, raw, planned, raw.rule
        optional = {"item": wanted.item, "deadline": raw.deadline}
        self.named = {role: name for role, name in optional.items() if isinstance(name, str)}
        self.roles = [*roles, *self.named]
        self.named |= raw.headings
        self.covariates = [name for name in wanted.covariates if name not in self.roles]
        self.groupings = [n for n in wanted.groupings if n not in (*self.roles, *self.covariates)]
        self.names = cells.column_names(
            [*self.roles, *self.covariates, *self.groupings], self.named
        )
        self.expected = {name.lower() for names in self.names.values() for name in names}
        self.expected |= {
            x.strip().lower() for name in self.named.values() for x in name.split("+")
        }
        compared = [name for condition in raw.conditions for name in condition.compared]
        likely = {*self.expected, *map(str.lower, [*hints, *compared])}
        self.table, self.notes, origin = read_table(raw.trials, likely)
        if origin is not None and not self.has("person"):
            self.table = self.table.assign(person=origin)
            self.notes.append("There is no column of people, so each of those is one person.")
        for condition in raw.conditions:
            self._keep(condition)
        for role, heading in raw.headings.items():
            if "+" in heading and cells.find_column(self.table, role, (heading,)) is None:
                self.table = self.table.assign(**{heading: raw.joined(role, self.table)})
        self.notes += raw.notes()
        self.rows = pd.DataFrame()
        self.counted: list[str] = []
        """The heading of any counts, which have become rows."""

    def meeting(self, condition: Condition) -> Rows:
        """Choosing rows by their times would bias the times that are left."""
        times_called = {name.lower() for name in ("rt", *self.names["rt"])}
        if times_called & {name.lower() for name in condition.compared}:
            raise InputError(
                f"The condition '{condition.text}' compares the times. To drop those outside a "
                "window, give --outliers 200-2000 (outliers= in Python): the checks then allow for "
                "it."
            )
        by_role = {
            role: column
            for role, names in self.names.items()
            if role in condition.names
            and cells.find_column(self.table, role, (role,)) is None
            and (column := cells.find_column(self.table, role, names)) is not None
        }
        return condition.holds(self.table.assign(**by_role))

    def _keep(self, condition: Condition) -> None:
        kept = self.meeting(condition)
        if not kept.any():
            raise InputError(f"No row meets the condition '{condition.text}'.")
        self.table = self.table[kept]
        self.notes.append(
            f"Only rows where {condition.text} were read: {kept.sum():,} of {len(kept):,}."
        )

    def begin(self, roles: Sequence[str], labels: Sequence[str] = ()) -> None:
        """With the people. Rows with none of these roles, such as instructions, are no trials.

        The model's own ``labels`` count as values, even if one is a word like 'none'.
        """
        columns = [cells.require_column(self.table, role, self.names[role]) for role in roles]
        labels = [*labels, *(x for old in (self.raw.labels or {}).values() for x in old if x)]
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
        return self.raw.relabelled(role, cells.require_column(self.table, role, self.names[role]))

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
        if self.raw.deadline is None:
            return deadlines.ADVICE
        return "A time-out has no time before the deadline, so empty the time of any such."

    @property
    def about_missing_times(self) -> str:
        if "category" not in self.roles:
            return self.about_time_outs
        return (
            f"{self.about_time_outs} If the response is known and its time is not, name its "
            "category or the condition 'missing(rt)' with --untimed (untimed= in Python)."
        )

    def _deadlines(self) -> pd.Series:
        if "deadline" in self.roles:
            return self.column("deadline")
        return pd.Series(self.raw.deadline, self.table.index)

    def timed_out(self, has_category: Rows | None, untimed: Rows) -> Rows:
        """Without categories, a response is any time up to the deadline."""
        late = np.zeros(len(self.rows), bool)
        if self.raw.deadline is None:
            return late
        deadlines.require_times(self._deadlines())
        rt, limit = self.column("rt")[~untimed], self._deadlines()[~untimed]
        timeouts = self.raw.timeouts
        if has_category is None:
            has_category = cells.numbers(rt).between(0, cells.numbers(limit), "right").to_numpy()
            remedy = "Correct it. A time-out has no time, or one past the deadline."
            unreadable = cells.numbers(rt).isna() & ~cells.has_no_value(rt)
            cells.refuse_rows(rt, unreadable, "The response time is not a number", remedy)
        kind = "unrecorded" if self.planned else timeouts
        late[~untimed] = deadlines.timed_out(rt, limit, has_category[~untimed], kind)
        self.notes.append(deadlines.note(late.sum(), len(late), timeouts, bool(untimed.any())))
        return late

    def times(self, timed_out: Rows, untimed: Rows) -> None:
        """Add ``rt`` and any deadline, in seconds."""
        timed = ~timed_out & ~untimed
        if not timed.any():
            raise InputError("No trial has a time. Give --counts-only (times=False in Python).")
        column, person = self.column("rt")[timed], self.rows["person"].to_numpy()[timed]
        as_written = cells.numbers(column)
        inside = ~self.rule.outside_window(as_written).to_numpy()
        median = as_written.median()
        if inside.mean() < 1 / 2 or _MOST_WINDOW * median < self.rule.high < np.inf:
            raise InputError(
                "The window does not suit the times. Give it in the unit of the times, whose "
                f"median is {median:g}."
            )
        if not self.planned:
            times.screen(column[inside], person[inside], self.about_missing_times)
            self.notes += times.about_repeats(column, person)
        rt, unit = times.seconds(column, self.raw.unit)
        self.rule = self.rule.in_seconds(times.SECONDS[unit])
        self.rows["rt"] = np.where(untimed, np.nan, np.inf)
        self.rows.loc[timed, "rt"] = rt.to_numpy()
        word = {"ms": "milliseconds", "s": "seconds"}[unit]
        self.notes.insert(0, f"Times were read as {word} (median {rt.median() * cells.MS:.0f} ms).")
        if self.raw.deadline is not None:
            seconds = cells.numbers(self._deadlines()) * times.SECONDS[unit]
            self.rows["deadline"] = seconds.round(9).to_numpy()

    def finish(self) -> Trials:
        for role in ["item", *self.groupings] if "item" in self.roles else self.groupings:
            self.label(role)
            if (unnamed := cells.is_missing(self.rows[role])).any():
                label = self.rows[role][unnamed].iloc[0]
                self.notes.append(f"{unnamed.sum():,} trials have '{label}' as their one {role}.")
        for name in self.covariates:
            self.rows[name] = cells.covariate(self.column(name), name).to_numpy()
        rows = self.rows.rename_axis("row").reset_index()
        rows["row"] = rows["row"].astype(str)
        rows["dropped"] = (
            self.rule.outlying(rows["rt"], rows["person"]) if str(self.rule) else False
        )
        orders = {name: cells.declared_levels(self.column(name)) for name in self.covariates}
        declared = {name: order for name, order in orders.items() if order}
        headings = {str(self.column(r).name): r for r in self.names if r in rows and self.has(r)}
        others = other_columns(self.table, {*headings, *self.counted}, {*_TAKEN, *rows})
        trials = Trials(rows, tuple(self.notes), str(self.rule) or None, declared, others, headings)
        return replace(trials, notes=(*trials.notes, *trials.about_dropped()))
