"""A folder of results: one command at a time, no overwriting unasked, and no stale files."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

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
    "dropped_counts",
)
"""The CSV files in a fit's folder."""
REPORT = "report.html"
CHECKPOINT = "checkpoint.nc"
VERDICT = "verdict.txt"
ABOUT_A_FIT = (VERDICT, REPORT, *(f"{name}.csv" for name in TABLES))
OF_A_FIT = ("fit.nc", *ABOUT_A_FIT)
OF_ORDERS = ORDERS, ORDERS_TABLE = "orders.json", "orders.csv"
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
            if found := [name for name in OF_ORDERS + OF_A_FIT + OF_LAWS if (path / name).exists()]:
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


def about_orders(folder: Path) -> dict[str, Any]:
    try:
        about = json.loads((folder / ORDERS).read_text(encoding="utf-8"))
        return {part: about[part] for part in ("folders", "table", "notes")}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / ORDERS} is damaged. Delete it, and compare again.") from error


def inner_fits(folder: Path) -> list[Path]:
    """The folders of the fits, if this one holds a comparison of laws or of orders."""
    if (folder / ORDERS).exists():
        names = about_orders(folder)["folders"]
        return [folder / name for name in names if re.fullmatch(r"\d+_[\w-]+", name)]
    return [folder / law for law in LAWS] if (folder / LAWS_TABLE).exists() else []


def remove_comparison(folder: Path) -> None:
    """An earlier one, with its fits. Files of the user's stay."""
    for inner in inner_fits(folder):
        remove(inner, (*OF_A_FIT, ".lock"))
        with suppress(OSError):
            inner.rmdir()
    remove(folder, OF_LAWS + OF_ORDERS)


def remove_checkpoints(folder: Path) -> None:
    numbered = [x.name for x in folder.glob(f"{CHECKPOINT}.*") if x.suffix[1:].isdecimal()]
    remove(folder, [CHECKPOINT, *numbered, *(f"{CHECKPOINT}.{law}" for law in LAWS)])
