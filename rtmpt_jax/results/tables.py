"""Tables as text and as CSV files."""

import re

import pandas as pd

from rtmpt_jax.files import PathLike, replacing

_FORMULA = re.compile(r"(?!-?\d+\.?\d*$)[=+\-@\t\r]")


def _inert(cell: object) -> object:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    with replacing(path) as temporary:
        table.map(_inert).rename(columns=_inert).to_csv(temporary, index=False, float_format="%.6g")


def _number(value: object) -> str:
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return str(value)
    size = abs(value)
    return (
        f"{value:.1f}"
        if 10 <= size < 1e7
        else f"{value:.3f}"
        if 0.01 <= size < 10 or not size
        else f"{value:.2g}"
    )


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Times to a tenth of a millisecond, and small numbers to three decimals."""
    if "ess_bulk" in table:
        table = table.astype({"ess_bulk": int})
    return table.astype(object).map(_number)


def show(table: pd.DataFrame) -> str:
    return as_text(table).to_string(index=False)
