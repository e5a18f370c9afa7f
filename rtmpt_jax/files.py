"""Reading users' text files, and writing files so that a kill never leaves half of one."""

import errno
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from rtmpt_jax.errors import InputError

PathLike = str | os.PathLike[str]
_MOST_CACHED_BYTES = 2_000_000_000


def checked_path(path: PathLike, most_bytes: int) -> Path:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path} is larger than the limit of {most_bytes / 1e6:g} MB.")
    return path


def read_text(path: PathLike, most_bytes: int) -> str:
    """UTF-8, UTF-16 or Windows-1252, with any line ends."""
    from bs4 import UnicodeDammit  # not before it is needed, so that help comes at once

    data = checked_path(path, most_bytes).read_bytes()
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text[:1000]:
        raise InputError(
            f"{path} is not a text file. Export trials as CSV, and a model as its equations (in "
            "multiTree, as an .eqn file)."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary file that takes the place of ``path`` once it is whole on the disk."""
    path = Path(path)
    temporary = path.with_name(f".{os.getpid()}-{threading.get_native_id()}.{path.name}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    except OSError as error:
        remedy = (
            "Close it in any program that has it open"
            if isinstance(error, PermissionError)
            else "Make room on the disk"
        )
        raise InputError(
            f"Cannot write {path}: {os.strerror(error.errno or errno.EIO)}. {remedy}, and repeat "
            "the command. What was saved before is intact."
        ) from error
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def prepare_folder(folder: PathLike) -> Path:
    """Make the folder, and find out now whether it can be written to."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from error
    return Path(folder)


def cache_folder(name: str = "") -> Path:
    return platformdirs.user_cache_path("rtmpt_jax") / name


def prune_cache() -> None:
    """If the user's cache is too big, it loses its least recently used files."""
    with suppress(OSError):  # another process may be pruning too
        files = {path: path.stat() for path in cache_folder().rglob("*") if path.is_file()}
        room = _MOST_CACHED_BYTES
        for path in sorted(files, key=lambda p: -max(files[p].st_atime, files[p].st_mtime)):
            if (room := room - files[path].st_size) < 0:
                path.unlink()
