"""Find the column for each role, and turn its cells into labels, numbers or times."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from rtmpt_jax.errors import InputError, listing

USUAL_NAMES = {"person": ("person", "subj", "subject"), "category": ("category", "cat")}
_MISSING = ("", "na", "n/a", "nan", "#n/a", ".")
MS = 1000.0  # to a second
SECONDS = {"ms": 1e-3, "s": 1.0}


def column_names(roles: Iterable[str], columns: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    """The names that each role's column may have."""
    names = {role: USUAL_NAMES.get(role, (role,)) for role in roles}
    if unknown := set(columns) - set(names):
        raise InputError(f"There is no role '{min(unknown)}'. The roles are {listing(names)}.")
    return names | {role: (name,) for role, name in columns.items()}


def find_column(table: pd.DataFrame, role: str, names: tuple[str, ...]) -> pd.Series | None:
    """The one column with one of these names: in this letter case, or else in any."""
    headings = [str(heading).strip() for heading in table.columns]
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
            f"{problem} in row{'s' * (len(rows) > 1)} {listing(shown)}{more}. {remedy}"
        )


def text(column: pd.Series) -> pd.Series:
    """Cells as text. Whole numbers that pandas holds as floats lose their '.0'."""
    cells = column.astype(object).map(
        lambda cell: str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    )
    return cells.astype(str).str.strip().where(column.notna(), "")


def labels(column: pd.Series, role: str) -> pd.Series:
    cells = text(column)
    refuse_rows(column, cells == "", f"The {role} is missing", "Fill in or remove them.")
    return cells


def refuse_respelling(cells: pd.Series, role: str) -> None:
    spelling = cells.groupby(cells.str.casefold().to_numpy()).transform("first")
    refuse_rows(
        cells,
        cells != spelling,
        f"The {role} differs from an earlier one only by letter case",
        "Spell each in one way.",
    )


def covariate(column: pd.Series, name: str) -> pd.Series:
    """Numbers with NaN for empty cells, or else the levels of a factor with '' for them."""
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        return column.astype(float)
    cells = text(column)
    empty, values = cells.str.lower().isin(_MISSING), numbers(cells)
    if isinstance(column.dtype, pd.CategoricalDtype) or 2 * values.count() <= (~empty).sum():
        refuse_respelling(cells.mask(empty, ""), name)
        return cells.mask(empty, "")
    refuse_rows(
        column,
        values.isna() & ~empty,
        f"The covariate {name} is mostly numbers, but not",
        "Correct or empty those cells. For a factor, give every level a name with a letter.",
    )
    _refuse_grouped_digits(cells[~empty], f"The covariate {name}")
    return values


def _refuse_grouped_digits(cells: pd.Series, what: str) -> None:
    """Beside 612 and 845, or beside 612.5, '1,200' is not a decimal."""
    grouped = cells.str.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}")
    whole = (
        cells.str.fullmatch(r"\d{3}").any() and cells[~grouped].str.fullmatch(r"-?\d{1,3}").all()
    )
    if whole or all(cells.str.contains(mark, regex=False).any() for mark in ".,"):
        problem = f"{what} seems to have a thousands separator"
        refuse_rows(cells, grouped, problem, "Save the numbers without one.")


def natural_order(names: Iterable[str]) -> list[str]:
    """The distinct labels, with s2 before s10, whatever the order of the rows."""
    distinct = set(names)
    if all(re.fullmatch(r"-?\d*\.?\d+", name) for name in distinct):
        return sorted(distinct, key=lambda name: (float(name), name))

    def key(name: str) -> tuple[list[str], str]:
        return [p.zfill(30) if p.isdigit() else p for p in re.split(r"(\d+)", name)], name

    return sorted(distinct, key=key)


def numbers(column: pd.Series) -> pd.Series:
    """Cells as floats, with a decimal point or comma, and NaN for anything else."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    cells = column.astype(str).str.strip().str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    return cells.where(pd.to_numeric(cells, errors="coerce").notna()).astype(float)


def seconds(column: pd.Series, unit: str | None) -> tuple[pd.Series, str]:
    """Response times in seconds, and the unit that the column was taken to be in."""
    values = numbers(column)
    refuse_rows(
        column,
        ~np.isfinite(values) | (values <= 0),
        "The response time is missing, not a number or not positive",
        "Correct or remove those trials. If they are time-outs, give the deadline.",
    )
    if unit is None:
        median = values.median()
        if 20 <= median <= 100 or not 0.02 < median < 1e5:
            raise InputError(
                f"The median response time is {median:g}, which leaves its unit in doubt. Give "
                "--unit ms or --unit s (unit= in Python)."
            )
        unit = "s" if median < 20 else "ms"
    if unit not in SECONDS:
        raise InputError(f"The unit must be 'ms' or 's', not '{unit}'.")
    if not pd.api.types.is_numeric_dtype(column):
        _refuse_grouped_digits(column.astype(str), "The response time")
    # Nanoseconds: the same times in either unit must give the same floats, and so the same draws.
    return (values * SECONDS[unit]).round(9).clip(lower=1e-9), unit
