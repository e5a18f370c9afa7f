"""A table as it was recorded, with all that says how to read it."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from rtmpt_jax.data import columns as cells
from rtmpt_jax.data import deadlines
from rtmpt_jax.data.categories import as_in_model
from rtmpt_jax.data.conditions import Condition
from rtmpt_jax.data.outliers import Outliers, Rule
from rtmpt_jax.data.tables import Source
from rtmpt_jax.errors import InputError, listing

Columns = Mapping[str, str | Sequence[str]]
_UNSET: tuple = None, (), [], {}
_RELABELLED = ("tree", "category", "group")


def texts(given: str | Sequence[Any] | None) -> tuple[str, ...]:
    """An option that takes one text or several."""
    several = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    return () if given is None else tuple(map(str, several))


@dataclass(frozen=True, eq=False)
class RawData:
    """Trials with the way to read them. It stands wherever `fit` or `regress` takes trials.

    Args:
        trials: A table, a file, or a folder or list of files.
        where: Only rows that meet this condition are read, such as ``"block > 1 and person != 7"``.
            Of a list, they must meet all.
        columns: The column for each role, such as ``{"person": "id"}``. With several, as in
            ``{"tree": ["prime", "target"]}``, their values are joined by an underscore.
        labels: For the tree, the category or the group, from the table's labels to the model's:
            ``{"category": {"old_z": "hit", "old_m": "miss"}}``.
        unit, outliers, deadline, timeouts, untimed: As in `fit`.
    """

    trials: Source = field(repr=False)
    _: KW_ONLY
    where: str | Sequence[str] | None = None
    columns: Columns | None = None
    labels: Mapping[str, Mapping[Any, str]] | None = None
    unit: str | None = None
    outliers: Outliers = None
    deadline: float | str | None = None
    timeouts: str | None = None
    untimed: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        _ = self.rule, [condition.compared for condition in self.conditions]  # they fail now
        for role, labels in (self.labels or {}).items():
            is_plain = isinstance(labels, Mapping) and all(map(np.isscalar, labels.values()))
            if role not in _RELABELLED or not is_plain:
                raise InputError(
                    f"Give labels for any of {listing(_RELABELLED)}, from each of yours to the new "
                    "one, as in --label category:z=old "
                    "(labels={'category': {'z': 'old'}} in Python)."
                )

    @classmethod
    def of(cls, trials: Source, **options: Any) -> "RawData":
        """With the options that a call gave beside its trials."""
        raw = trials if isinstance(trials, RawData) else cls(trials)
        given = {name: value for name, value in options.items() if value not in _UNSET}
        if twice := [name for name in given if getattr(raw, name) not in (*_UNSET, given[name])]:
            raise InputError(f"{twice[0]} is given in the RawData and again beside it. Keep one.")
        raw = replace(raw, **given)
        deadlines.check_options(raw.deadline, raw.timeouts)
        return raw

    @property
    def rule(self) -> Rule:
        return Rule.of(self.outliers)

    @property
    def conditions(self) -> list[Condition]:
        return list(map(Condition, texts(self.where)))

    @property
    def headings(self) -> dict[str, str]:
        """By role. Several columns are one heading, with plus signs."""
        return {role: "+".join(texts(names)) for role, names in (self.columns or {}).items()}

    def _new_labels(self, role: str) -> dict[str, str]:
        given = (self.labels or {}).get(role, {})
        return {"_".join(map(cells.spelling, texts(old))): str(x) for old, x in given.items()}

    def relabelled(self, role: str, column: pd.Series) -> pd.Series:
        if not (new := self._new_labels(role)):
            return column
        labels = as_in_model(cells.text(column), new)
        return labels.map(new).fillna(labels).astype(str).rename(column.name)

    def joined(self, role: str, table: pd.DataFrame) -> pd.Series:
        """The values of a role's columns. A row that lacks one is empty, unless it has a label."""
        names = [name.strip() for name in self.headings[role].split("+")]
        columns = [cells.require_column(table, role, (name,)) for name in names]
        first, *rest = (cells.text(x).mask(cells.is_missing(x).to_numpy(), "") for x in columns)
        joined = first.str.cat([part.to_numpy() for part in rest], sep="_")
        is_whole = np.all([part != "" for part in (first, *rest)], axis=0)
        return joined.where(is_whole | joined.isin(self._new_labels(role)).to_numpy(), "")

    def notes(self) -> list[str]:
        """How the labels were made, for the methods."""
        found = [
            f"The {role} is the combination of {heading.replace('+', ' and ')}."
            for role, heading in self.headings.items()
            if "+" in heading
        ]
        for role in self.labels or ():
            pairs = [f"{old or 'nothing'} as {x}" for old, x in self._new_labels(role).items()]
            found.append(f"For the {role}, we coded {listing(pairs, 40)}.")
        return found
