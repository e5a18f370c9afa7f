"""Find the column for each role, and turn its cells into labels, numbers or times."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from rtmpt_jax.errors import InputError, listing

USUAL_NAMES = {"person": ("person", "subj", "subject"), "category": ("category", "cat")}
_MISSING = ("", "na", "n/a", "nan", "#n/a", "<na>", ".", "[]", "#null!", "#div/0!", "#value!")
_NO_NUMBER = ("none", "null", "undefined")  # as the level of a factor, each may be meant
_ONE_IN_A_LIST = re.compile(r"\[\s*['\"]?([^,'\"\]]+)['\"]?\s*\]")
_GROUPED = r"-?[1-9]\d{0,2}(?:[.,'\s\u00a0\u2019\u202f]\d{3})+(?:[.,]\d+)?"
MS = 1000.0  # to a second


def column_names(roles: Iterable[str], columns: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    """The names that each role's column may have."""
    names = {role: USUAL_NAMES.get(role, (role,)) for role in roles}
    if unknown := set(columns) - set(names):
        raise InputError(f"There is no role '{min(unknown)}'. The roles are {listing(names)}.")
    return names | {role: (name,) for role, name in columns.items()}


def find_column(table: pd.DataFrame, role: str, names: tuple[str, ...]) -> pd.Series | None:
    """The one column with one of these names: in this letter case, or else in any."""
    headings = [unicodedata.normalize("NFC", str(heading)).strip() for heading in table.columns]
    names = tuple(unicodedata.normalize("NFC", name) for name in names)
    found = [i for i, heading in enumerate(headings) if heading in names]
    found = found or [i for i, h in enumerate(headings) if h.lower() in map(str.lower, names)]
    if any(not table.iloc[:, i].equals(table.iloc[:, found[0]]) for i in found):
        raise InputError(
            f"The columns {listing(repr(headings[i]) for i in found)} could each be the {role}. "
            f"Rename one, or choose with --column {role}=NAME."
        )
    return table.iloc[:, found[0]] if found else None


def require_column(table: pd.DataFrame, role: str, names: tuple[str, ...]) -> pd.Series:
    column = find_column(table, role, names)
    if column is None:
        raise InputError(
            f"There is no column '{names[0]}'; the table has {listing(table.columns, 20)}. Name it "
            f"with --column {role}=NAME (columns={{'{role}': NAME}} in Python)."
        )
    return column


def refuse_rows(column: pd.Series, bad: pd.Series | np.ndarray, problem: str, remedy: str) -> None:
    """Raise if any row is bad, naming the rows and what they hold."""
    if bad.any():
        rows = column[np.asarray(bad)]
        shown = [f"{row} ('{value}')" for row, value in rows.head(8).items()]
        more = f" and {len(rows) - 8} more" if len(rows) > 8 else ""
        raise InputError(
            f"{problem} in {'rows' if len(rows) > 1 else 'row'} {listing(shown)}{more}. {remedy}"
        )


def spelling(cell: object) -> str:
    """In one Unicode form, with no '.0' after a whole number and no list around one key."""
    label = unicodedata.normalize("NFC", str(cell)).strip()
    if listed := _ONE_IN_A_LIST.fullmatch(label):
        label = listed[1].strip()
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", label)


def text(column: pd.Series) -> pd.Series:
    """Each cell's `spelling`, and '' for an empty one."""
    codes, distinct = pd.factorize(column.astype(str).where(column.notna()))
    spelled = np.array([*map(spelling, distinct), ""], object)[codes]
    return pd.Series(spelled, column.index).astype(str)


def is_missing(column: pd.Series) -> pd.Series:
    return text(column).str.lower().isin(_MISSING)


def has_no_value(column: pd.Series) -> pd.Series:
    """For columns in which a word like 'None' cannot be meant."""
    return text(column).str.lower().isin(_MISSING + _NO_NUMBER)


def labels(column: pd.Series, role: str) -> pd.Series:
    cells = text(column)
    refuse_rows(cells, cells == "", f"The {role} is missing", "Fill it in.")
    return cells


def refuse_respelling(cells: pd.Series, role: str) -> None:
    first = cells.groupby(cells.str.casefold().to_numpy()).transform("first")
    if (differs := (cells != first).to_numpy()).any():
        refuse_rows(
            cells,
            differs,
            f"The {role} differs from an earlier one, such as '{first[differs].iloc[0]}', only by "
            "letter case",
            "If they are the same, spell them in one way. If not, make them differ by more.",
        )


def covariate(column: pd.Series, name: str) -> pd.Series:
    """Numbers with NaN for empty cells, or else the levels of a factor with '' for them."""
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        return column.astype(float)
    cells, empty, values = text(column), has_no_value(column), numbers(column)
    like_numbers = values.notna() | cells.str.fullmatch(_GROUPED)
    if isinstance(column.dtype, pd.CategoricalDtype) or 2 * like_numbers.sum() <= (~empty).sum():
        cells = cells.mask(is_missing(column), "")
        refuse_respelling(cells, name)
        return cells
    refuse_grouped_digits(cells[~empty], f"The covariate {name}", any_unit=False)
    refuse_rows(
        column,
        values.isna() & ~empty,
        f"The covariate {name} is mostly numbers, but not",
        "Correct or empty those cells. For a factor, give every level a name with a letter.",
    )
    return values


def declared_levels(column: pd.Series) -> tuple[str, ...]:
    """The order of a Categorical's levels, if it is not the natural one."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return ()
    levels = list(dict.fromkeys(map(spelling, column.cat.categories)))
    return tuple(levels) if levels != natural_order(levels) else ()


def refuse_grouped_digits(cells: pd.Series, what: str, any_unit: bool) -> None:
    """'1,200' is a decimal only if other cells show so, or if seconds would do as well as ms."""
    grouped = cells.str.fullmatch(_GROUPED)
    if not grouped.any():
        return
    others = cells[~grouped]
    whole = others.str.fullmatch(r"\d{3}").any() and others.str.fullmatch(r"-?\d{1,3}").all()
    comma, point = (cells.str.contains(mark, regex=False) for mark in ",.")
    lone_comma = comma.any() and not comma[~grouped].any() and not any_unit
    doubtful = whole or lone_comma or (comma.any() and point.any())
    refuse_rows(
        cells,
        grouped & (doubtful | numbers(cells).isna()),
        f"{what} seems to have a thousands separator",
        "Save the numbers without one, and decimals with a point.",
    )


def natural_order(names: Iterable[str], declared: Sequence[str] = ()) -> list[str]:
    """The distinct labels, with s2 before s10 unless ``declared`` otherwise."""
    distinct = set(names)
    if declared:
        return [name for name in declared if name in distinct]
    if all(re.fullmatch(r"-?\d*\.?\d+", name) for name in distinct):
        return sorted(distinct, key=lambda name: (float(name), name))

    def key(name: str) -> tuple[list[str], str]:
        return [p.zfill(30) if p.isdigit() else p for p in re.split(r"(\d+)", name)], name

    return sorted(distinct, key=key)


def numbers(column: pd.Series) -> pd.Series:
    """Cells as floats, with a decimal point or comma, and NaN for anything else."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    cells = column.astype(str).str.strip().str.replace(r"^\[([^,]*)\]$", r"\1", regex=True)
    cells = cells.str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    return cells.where(pd.to_numeric(cells, errors="coerce").notna()).astype(float)
