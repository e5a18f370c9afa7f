"""A folder of results: one command at a time, no overwriting unasked, and no stale files."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from rtmpt_jax.errors import InputError
from rtmpt_jax.files import PathLike, prepare_folder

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
CHECKPOINT = "checkpoint.nc"
ABOUT_A_FIT = ("verdict.txt", REPORT, *(f"{name}.csv" for name in TABLES))
OF_A_FIT = ("fit.nc", *ABOUT_A_FIT)
OF_LAWS = LAWS_TABLE, LAWS_PLOT = "laws.csv", "item_residuals.png"
LAWS = ("exponential", "power", "exponential_in_rank", "power_in_rank")
"""Each has a fit's folder inside that of their comparison."""


@contextmanager
def locked(folder: PathLike) -> Iterator[Path]:
    """The operating system holds the lock, so that a killed process leaves none behind."""
    folder = prepare_folder(folder)
    lock = filelock.FileLock(folder.resolve() / ".lock", timeout=0, is_singleton=True)
    try:
        with suppress(NotImplementedError):  # some network drives cannot lock
            lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another command is at work in {folder}. Wait for it, or choose another folder."
        ) from None
    try:
        yield folder
    finally:
        lock.release()


@contextmanager
def claimed(folder: PathLike, overwrite: bool, inner: Collection[str] = ()) -> Iterator[Path]:
    """`locked`, unless results are there already, or in an inner folder."""

    def refuse_results() -> None:
        for path in () if overwrite else (Path(folder, name) for name in ("", *inner)):
            if found := [name for name in OF_A_FIT + OF_LAWS if (path / name).exists()]:
                more = f", or continue it with `rtmpt extend {path}`" if "fit.nc" in found else ""
                raise InputError(
                    f"{path} already holds {found[0]}. Choose another folder, or replace the "
                    f"earlier results with --overwrite (overwrite=True in Python){more}."
                )

    refuse_results()
    with locked(folder) as path:
        refuse_results()  # another command may have finished meanwhile
        yield path


def remove(folder: Path, names: Collection[str]) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)


def remove_laws(folder: Path) -> None:
    """An earlier comparison of laws, with its fits. Files of the user's stay."""
    for inner in (folder / law for law in LAWS if (folder / LAWS_TABLE).exists()):
        remove(inner, (*OF_A_FIT, ".lock"))
        with suppress(OSError):
            inner.rmdir()
    remove(folder, OF_LAWS)


def remove_checkpoints(folder: Path) -> None:
    remove(folder, [CHECKPOINT, *(f"{CHECKPOINT}.{law}" for law in LAWS)])
