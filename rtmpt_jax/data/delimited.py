"""Rows of cells, from text or from a sheet, as a table with every cell as it was typed."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import TypeAlias

import pandas as pd

from rtmpt_jax.errors import InputError

MAX_TRIALS = 2_000_000
_HEADER_SEARCH = 30  # rows

Rows: TypeAlias = Iterable[tuple[int, list[str]]]
"""Each with its number."""


def require_few(count: float) -> None:
    if count > MAX_TRIALS:
        raise InputError(f"The table has more than the limit of {MAX_TRIALS:,} trials.")


def _headings(cells: list[str]) -> list[str]:
    return [cell.strip("\ufeff ") for cell in cells]


def _names(cells: list[str], expected: Collection[str]) -> int:
    return len({cell.strip().lower() for cell in cells} & set(expected))


def _records(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader, last = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        yield last + 1, cells
        last = reader.line_num


def text_rows(text: str, expected: Collection[str]) -> Rows:
    """Split by the separator under which one of the first lines has most ``expected`` names."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = re.findall(r".*\n|.+", text)

    def merit(separator: str) -> tuple[int, bool]:
        start = [cells for _, cells in _records(lines[:_HEADER_SEARCH], separator)]
        splits = any(len(cells) > 1 for cells in start[:1])
        return max((_names(cells, expected) for cells in start), default=0), splits

    separator = max("\t;,| ", key=merit)
    if len(lines) > MAX_TRIALS:
        require_few(sum(any(cells) for _, cells in _records(lines, separator)) - 1)
    rows = list(_records(lines, separator))
    ends = [number for number, _ in rows[1:]] + [len(lines) + 1]
    width = max((len(cells) for _, cells in rows[:_HEADER_SEARCH]), default=0)
    for (number, _), end in zip(rows, ends, strict=False):
        if end > number + 1 and any(
            x.count(separator) == width - 1 for x in lines[number : end - 1]
        ):
            raise InputError(
                f"A quotation mark in line {number} opens a cell that takes in the rows below it. "
                "Delete that mark."
            )
    return rows


def table_of(rows: Rows, expected: Collection[str]) -> tuple[pd.DataFrame, list[str]]:
    """The table, indexed by row number, and notes. Its header is the first row with two
    ``expected`` names, or else the first with two cells."""
    rows = [(number, cells) for number, cells in rows if "".join(cells).strip()]
    start = [cells for _, cells in islice(rows, _HEADER_SEARCH)]
    named = [i for i, cells in enumerate(start) if _names(cells, expected) >= 2]
    first = (named or [i for i, cells in enumerate(start) if any(cells[1:])] or [0])[0]
    if first + 1 in named:  # the line above was a title
        first += 1
    header = _headings(start[first]) if start else []
    body = rows[first + 1 :]
    longer = all(len(cells) == len(header) + 1 for _, cells in body)
    if longer and any(c[-1] for _, c in body) and len({c[0] for _, c in body}) == len(body):
        header = ["", *header]  # R's write.table gives its row names no heading
    key = next((name for name in reversed(header) if name.lower() in expected), None)
    again = [row for row in body if key in row[1] and _names(row[1], expected) >= 2]
    for number, cells in again:
        if _headings(cells) != _headings(start[first]):
            raise InputError(
                f"Row {number} is a second header with other columns. Give each table a file of "
                "its own, and name their folder."
            )
    repeats = {number for number, _ in again}
    body = [row for row in body if row[0] not in repeats]
    ragged = (row for row in body if len(row[1]) != len(header))
    for number, cells in ragged if named or len(header) > 1 else ():
        if "".join(cells[len(header) :]).strip() or any(header[len(cells) :]):
            raise InputError(
                f"Row {number} has {len(cells)} cells but the header has {len(header)}. Look for "
                "a missing cell, a note, a lone quotation mark, or a separator inside a label. "
                "A program's raw log must first be exported as a table."
            )
    table = pd.DataFrame([cells for _, cells in body], [number for number, _ in body], dtype=object)
    table = table.reindex(columns=range(len(header))).fillna("").set_axis(header, axis=1)
    return table, [f"The header recurs {len(again):,} times, and was passed over."] if again else []
