"""A study's folder: what it is a study of, and its finished fits."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rtmpt_jax.errors import InputError
from rtmpt_jax.files import PathLike, prepare_folder, replacing, write_text
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.storage import version1, version2
from rtmpt_jax.storage.identity import difference
from rtmpt_jax.studies.dataset import Record
from rtmpt_jax.studies.defaults import Defaults
from rtmpt_jax.studies.identity import identity, version1_fingerprints
from rtmpt_jax.studies.spec import Spec
from rtmpt_jax.studies.summaries import RANK_DRAWS

FORMAT_VERSION = 3
_ABOUT = "study.json"


def _about(folder: PathLike) -> dict[str, Any] | None:
    """What the folder says of its study, if it holds one."""
    if not (file := Path(folder, _ABOUT)).exists():
        return None
    try:
        about = json.loads(file.read_text(encoding="utf-8"))
        newer = about["format_version"] > FORMAT_VERSION
        if about["format_version"] == 1:
            return about | {"defaults": version1.DEFAULTS, "fingerprint": about["fingerprint"]}
        if about["format_version"] == 2:
            version2.study_identity(about["identity"])
        if not newer:
            return about | {"defaults": dict(about["defaults"]), "identity": about["identity"]}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{file} is damaged, or is not a study's. To keep the finished fits, run the same "
            f"specification with one data set in a new folder, and copy its {_ABOUT} here."
        ) from error
    raise InputError(f"{folder} was written by a newer rtmpt_jax. Upgrade to open it.")


def recorded_defaults(folder: PathLike) -> Defaults | None:
    about = _about(folder)
    return about["defaults"] if about else None


def _differing(about: dict[str, Any], ours: dict[str, Any], spec: Spec) -> str | None:
    if "identity" not in about:
        same = about["fingerprint"] in version1_fingerprints(spec)
        return None if same else "model, design, truth, priors or settings"
    keys = difference(about["identity"], ours)
    if keys is None:
        return None
    known_to_users = [key for key in keys if key not in ("conditions", "fitted")]
    return " / ".join(known_to_users) or "models or designs"


class Store:
    """``study.json``, and the fits that have finished as Parquet files in ``batches``."""

    def __init__(self, folder: PathLike, spec: Spec) -> None:
        self.folder, self.batches = Path(folder), Path(folder, "batches")
        about, ours, self._condition = _about(folder), identity(spec), spec.conditions[0]
        if about is None:
            if self.folder.is_dir() and any(p.name[0] != "." for p in self.folder.iterdir()):
                raise InputError(f"{self.folder} holds other files. Choose a new or empty folder.")
        elif differing := _differing(about, ours, spec):
            raise InputError(
                f"{self.folder} holds a study with another specification ({differing}). Restore "
                "that one, or choose a new folder."
            )
        if about is None or about["format_version"] < FORMAT_VERSION:
            described = {"format_version": FORMAT_VERSION, "version": version("rtmpt-jax")}
            described |= {"defaults": spec.defaults, "identity": ours}
            write_text(prepare_folder(self.folder) / _ABOUT, json.dumps(described, indent=1) + "\n")
        prepare_folder(self.batches)

    def _write(self, fits: pd.DataFrame) -> Path:
        first = fits.iloc[0]
        path = self.batches / f"{first['condition']}-{first['dataset']}+{len(fits)}.parquet"
        split = {f"{name}.list.element": "BYTE_STREAM_SPLIT" for name in ("median", "sd")}
        with replacing(path) as file:
            fits.assign(format_version=FORMAT_VERSION).to_parquet(
                file, compression="zstd", use_dictionary=False, column_encoding=split
            )
        return path

    def add(self, records: list[Record]) -> None:
        self._write(pd.DataFrame(records))

    def _files(self) -> set[Path]:
        return set(self.batches.glob("[0-9]*.parquet"))

    def fits(self) -> pd.DataFrame:
        """A row for each fit. Summaries of several quantities are arrays."""
        return self._together(self._files())

    def merge(self) -> None:
        """Put all fits into one file. A kill on the way leaves only duplicates."""
        if len(files := self._files()) > 1:
            for file in files - {self._write(self._together(files))}:
                file.unlink(missing_ok=True)

    def _together(self, files: set[Path]) -> pd.DataFrame:
        keys = ["condition", "dataset", "fitted"]
        if not files:
            return pd.DataFrame({key: np.empty(0, int) for key in keys})
        fits = pd.concat(map(self._read, sorted(files))).drop_duplicates(keys)
        return fits.sort_values(keys, ignore_index=True)

    def _read(self, file: Path) -> pd.DataFrame:
        """Each file has its own version, so a migration needs to rewrite none."""
        try:
            fits = pd.read_parquet(file)
        except (OSError, ValueError) as error:
            raise InputError(f"{file} is damaged. Delete it to run its data sets again.") from error
        if "format_version" in fits:
            return fits.drop(columns="format_version")
        is_tree = isinstance(self._condition.source, BoundTree)
        return version2.study_fits(fits, self._condition.followed, is_tree, RANK_DRAWS)
