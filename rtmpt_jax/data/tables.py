"""Read a table of trials as people save it, keeping every cell as the text that was typed."""

import csv
import io
import re
import zipfile
from collections.abc import Collection
from typing import TypeAlias

import pandas as pd

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.files import PathLike, checked_path, read_text

MAX_BYTES = 500_000_000
MAX_TRIALS = 2_000_000
_HEADER_SEARCH = 30  # rows
_FOREIGN = (".xls", ".ods", ".numbers", ".sav", ".dta", ".rds", ".rda", ".rdata", ".mat")

Source: TypeAlias = pd.DataFrame | PathLike
Expected: TypeAlias = Collection[str] | None
"""Lower-case names of which the header has two. With None, it is the first row with two cells."""


def _is_header(cells: list[str], expected: Expected) -> bool:
    if expected is None:
        return len(cells) > 1
    return len({cell.strip().lower() for cell in cells} & set(expected)) >= 2


def _split(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """Each record's line number and cells."""
    if separator == " ":
        text = re.sub(r"(?m) +$", "", text.replace("\t", " "))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        return [(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise InputError(f"Cannot read line {reader.line_num}: {error}.") from error


def _text_rows(text: str, expected: Expected) -> list[tuple[int, list[str]]]:
    """Split by the separator under which one of the first lines is a header."""
    if text.count("\n") > 2 * MAX_TRIALS:
        raise InputError(f"The table has more than the limit of {MAX_TRIALS:,} trials.")
    start = "\n".join(text.split("\n", _HEADER_SEARCH)[:_HEADER_SEARCH])
    for separator in ",;\t| ":
        if any(_is_header(cells, expected) for _, cells in _split(start, separator)):
            return _split(text, separator)
    return _split(text if expected is None else start, ",")


def _frame(rows: list[tuple[int, list[str]]], expected: Expected) -> pd.DataFrame:
    rows = [(number, [cell.strip() for cell in cells]) for number, cells in rows]
    rows = [(number, cells) for number, cells in rows if any(cells)]
    headers = [i for i, (_, c) in enumerate(rows[:_HEADER_SEARCH]) if _is_header(c, expected)]
    if expected is None:
        headers = headers[:1] or [0] * bool(rows)
    if not headers:
        found = f" The first row is: {', '.join(rows[0][1])[:200]}." if rows else ""
        raise InputError(
            f"Found no header row with columns like {listing(sorted(expected or ['tree']))}."
            f"{found} "
            "Name other columns with --column ROLE=NAME (columns={ROLE: NAME} in Python)."
        )
    (_, header), *body = rows[headers[-1] if headers[-1] == headers[0] + 1 else headers[0] :]
    first_cells = {cells[0] for _, cells in body}
    if all(len(cells) == len(header) + 1 for _, cells in body) and len(first_cells) == len(body):
        header = ["", *header]  # R's write.table gives its row names no heading
    for number, cells in body:
        if any(cells[len(header) :]) or any(header[len(cells) :]):
            raise InputError(
                f"Row {number} has {len(cells)} cells but the header has {len(header)}. Look for "
                "a missing cell, a note, or a separator inside a label or number (quote those)."
            )
    return pd.DataFrame(
        [(cells + [""] * len(header))[: len(header)] for _, cells in body],
        columns=header,
        index=[number for number, _ in body],
        dtype=object,
    )


def read_table(source: Source, expected: Expected) -> pd.DataFrame:
    """A table indexed by what its owner calls its rows: a file's row numbers or a frame's index."""
    if isinstance(source, pd.DataFrame):
        table = source
    else:
        path = checked_path(source, MAX_BYTES)
        if path.suffix.lower() in _FOREIGN:
            raise InputError(f"Cannot read {path.suffix} files. Save it as CSV, .xlsx or Parquet.")
        try:
            if path.suffix.lower() == ".parquet":
                table = pd.read_parquet(path)
            elif path.suffix.lower() in (".xlsx", ".xlsm"):
                sheet = pd.read_excel(path, header=None, dtype=str, keep_default_na=False)
                table = _frame(list(enumerate(sheet.fillna("").to_numpy().tolist(), 1)), expected)
            else:
                table = _frame(_text_rows(read_text(path, MAX_BYTES), expected), expected)
        except (ValueError, OSError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(f"Cannot read {path}. {error}") from error
    table = table.dropna(how="all")
    if table.empty:
        raise InputError("The table has no trials.")
    if len(table) > MAX_TRIALS:
        raise InputError(f"The table has more than the limit of {MAX_TRIALS:,} trials.")
    return table
