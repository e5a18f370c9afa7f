"""One table, from a file, a workbook's sheets, several files, or a table in memory."""

import os
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd
import pyarrow
import pyarrow.parquet

from rtmpt_jax.data.delimited import require_few, table_of, text_rows
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.files import checked_path, read_text

MAX_BYTES = 500_000_000
_FOREIGN = (
    *(".xls", ".ods", ".numbers", ".sav", ".dta", ".rds", ".rda", ".rdata", ".mat"),
    *(".json", ".edat", ".edat2", ".edat3", ".gz", ".zip"),
)
_IN_FOLDERS = (".csv", ".tsv", ".txt", ".dat", ".iqdat", ".xlsx", ".xlsm", ".parquet")

Source: TypeAlias = Any
"""A file, a folder, a list of files, or anything that pandas or Arrow can take as a table."""


class Table(NamedTuple):
    cells: pd.DataFrame
    """Indexed by what its owner calls its rows: a file's row numbers or a frame's index."""
    notes: list[str]
    origin: pd.Series | None = None
    """Each row's file or sheet, if there are several."""


def _with_shared_headings(
    frames: dict[str, pd.DataFrame], expected: Collection[str]
) -> dict[str, pd.DataFrame]:
    """A column that is in use must be in every part, in any letter case."""
    used = {str(h).lower(): h for x in frames.values() for h in x if str(h).lower() in expected}
    renamed = {}
    for name, frame in frames.items():
        headings = [str(heading).lower() for heading in frame]
        if lacking := [heading for key, heading in used.items() if key not in headings]:
            raise InputError(
                f"{name} has no column '{lacking[0]}', which the others have; it has "
                f"{listing(frame, 12)}. Give it the same headings, or move it elsewhere."
            )
        spelled = {h: used[key] for h, key in zip(frame, headings, strict=True) if key in used}
        renamed[name] = frame.rename(columns={h: x for h, x in spelled.items() if x not in frame})
    return renamed


def _joined(parts: dict[str, Table], kind: str, expected: Collection[str]) -> Table:
    notes = list(dict.fromkeys(note for part in parts.values() for note in part.notes))
    if len(parts) == 1:
        return next(iter(parts.values()))._replace(notes=notes)
    require_few(sum(len(part.cells) for part in parts.values()))
    frames = {name: part.cells.loc[:, part.cells.columns != ""] for name, part in parts.items()}
    if twice := [name for name, frame in frames.items() if frame.columns.has_duplicates]:
        raise InputError(f"Two columns of {twice[0]} have one name. Rename one.")
    frames = _with_shared_headings(frames, expected)
    cells, shared = pd.concat(frames), pd.concat(frames, join="inner")
    origin = cells.index.get_level_values(0)
    copied = (shared.duplicated() & ~shared.assign(_origin=origin).duplicated()).groupby(origin)
    if copies := [name for name, rows in copied if len(rows) >= 10 and rows.mean() > 0.5]:
        raise InputError(f"{copies[0]} repeats the rows of other {kind}. Keep only one of them.")
    cells.index = pd.Index([f"{row} of {name}" for name, row in cells.index])
    note = f"{len(parts):,} {kind} were read as one table: {listing(parts, 4)}."
    return Table(cells, [note, *notes], pd.Series(origin, cells.index))


def _workbook(path: Path, expected: Collection[str]) -> Table:
    """The sheets that have the same header as the one with most ``expected`` names."""
    sheets = pd.read_excel(path, None, header=None, dtype=str, keep_default_na=False)
    tables = {
        name: Table(*table_of(enumerate(sheet.fillna("").to_numpy().tolist(), 1), expected))
        for name, sheet in sheets.items()
    }
    headers = {n: {heading.lower() for heading in t.cells} & {*expected} for n, t in tables.items()}
    best = max(headers.values(), key=len)
    alike = [name for name in tables if headers[name] == best] if best else list(tables)[:1]
    table = _joined({name: tables[name] for name in alike}, "sheets", expected)
    if others := [name for name in tables if name not in alike and len(tables[name].cells)]:
        table.notes.append(f"The sheets {listing(others)} have other columns, and were not read.")
    return table


def _file(path: Path, expected: Collection[str]) -> Table:
    suffix = checked_path(path, MAX_BYTES).suffix.lower()
    if suffix in _FOREIGN:
        raise InputError(f"Cannot read {suffix} files. Save it as CSV, .xlsx or Parquet.")
    try:
        if suffix == ".parquet":
            require_few(pyarrow.parquet.read_metadata(path).num_rows)
            return Table(_in_memory(pd.read_parquet(path)), [])
        if suffix in (".xlsx", ".xlsm"):
            return _workbook(path, expected)
        return Table(*table_of(text_rows(read_text(path, MAX_BYTES), expected), expected))
    except InputError as error:
        raise InputError(f"Cannot read {path}. {error}") from None
    except (ValueError, OSError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read {path}. It is damaged, locked, or not the kind of file that its name "
            "says. Save it again."
        ) from error


def _files(paths: list[Path], expected: Collection[str]) -> Table:
    if sum(checked_path(path, MAX_BYTES).stat().st_size for path in paths) > MAX_BYTES:
        raise InputError(f"The files are larger than the limit of {MAX_BYTES / 1e6:g} MB.")
    stems = [path.stem for path in paths]
    names = stems if len(set(stems)) == len(stems) else list(map(str, paths))
    parts = {name: _file(path, expected) for name, path in zip(names, paths, strict=True)}
    return _joined(parts, "files", expected)


def _in_memory(source: Any) -> pd.DataFrame:
    try:
        if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.DataFrame):
            return pyarrow.table(source).to_pandas()
        table = pd.DataFrame(source)
    except (ValueError, TypeError) as error:
        raise InputError(
            "The trials must be a table with columns of one length, a file, a folder or a list of "
            f"files, not {type(source).__name__}."
        ) from error
    named = [name for name in table.index.names if name is not None and name not in table]
    return pd.concat([table, table.index.to_frame()[named]], axis=1) if named else table


def read_table(source: Source, expected: Collection[str]) -> Table:
    """``expected`` are lower-case names by which a header can be found."""
    is_path, unread = (str, os.PathLike), []
    if isinstance(source, is_path) and Path(source).is_dir():
        inside = [path for path in sorted(Path(source).iterdir()) if path.name[0] not in ".~"]
        source = [path for path in inside if path.suffix.lower() in _IN_FOLDERS]
        unread = [x.name for x in inside if x.is_dir() or x.suffix.lower() in _FOREIGN]
        if not source:
            raise InputError(f"The folder has no file that ends in {listing(_IN_FOLDERS)}.")
    paths = [source] if isinstance(source, is_path) else source
    if isinstance(paths, list | tuple) and paths and all(isinstance(p, is_path) for p in paths):
        table = _files([Path(path) for path in paths], expected)
    else:
        table = Table(_in_memory(source), [])
    if unread:
        table.notes.append(f"In the folder, {listing(unread)} could not be read as tables.")
    require_few(len(table.cells))
    filled = table.cells.notna().any(axis=1).to_numpy()
    if not filled.any():
        raise InputError("The table has no trials.")
    origin = None if table.origin is None else table.origin[filled]
    return Table(table.cells[filled], table.notes, origin)
