"""Tables as text and as CSV files."""

import re

import pandas as pd

from rtmpt_jax.files import PathLike, replacing

_FORMULA = re.compile(r"(?!-?\d+\.?\d*$)[=+\-@\t\r]")


def _as_text(cell: object) -> object:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    with replacing(path) as temporary:
        table.map(_as_text).to_csv(temporary, index=False, float_format="%.6g")


def show(table: pd.DataFrame) -> str:
    """Times to a tenth of a millisecond, and small numbers to three decimals."""
    if "ess_bulk" in table:
        table = table.astype({"ess_bulk": int})
    return table.to_string(
        index=False, float_format=lambda x: f"{x:.1f}" if abs(x) >= 10 else f"{x:.3f}"
    )
