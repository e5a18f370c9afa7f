"""Reading users' text files, and writing files so that a kill never leaves half of one."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rtmpt_jax.errors import InputError

PathLike = str | os.PathLike[str]
TABLES = (
    "summary",
    "means",
    "persons",
    "item_effects",
    "correlations",
    "modes",
    "trial_stats",
    "dropped",
)
"""The CSV files in a fit's folder."""
REPORT = "report.html"
_RESULTS = ("fit.nc", "verdict.txt", REPORT, "laws.csv", *(f"{name}.csv" for name in TABLES))


def checked_path(path: PathLike, most_bytes: int) -> Path:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path} is larger than the limit of {most_bytes / 1e6:g} MB.")
    return path


def read_text(path: PathLike, most_bytes: int) -> str:
    try:
        return checked_path(path, most_bytes).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary file that takes the place of ``path`` once it is written whole."""
    path = Path(path)
    temporary = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def prepare_folder(folder: PathLike) -> Path:
    """Make the folder, and find out now whether it can be written to."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from error
    return Path(folder)


def claim_folder(folder: PathLike, overwrite: bool, inner: Iterable[str] = ()) -> Path:
    """`prepare_folder`, unless a file that a fit writes is there already, or in an inner folder."""
    if overwrite:
        return prepare_folder(folder)
    for own in (Path(folder, name) for name in ("", *inner)):
        if found := [name for name in _RESULTS if (own / name).exists()]:
            more = f", or continue it with `rtmpt extend {own}`" * ("fit.nc" in found)
            raise InputError(
                f"{own} already holds {found[0]}. Choose another folder, or replace the earlier "
                f"results with --overwrite (overwrite=True in Python){more}."
            )
    return prepare_folder(folder)
