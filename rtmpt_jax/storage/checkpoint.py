"""A run on disk, tied to its model, trials, priors and settings."""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import asdict
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from rtmpt_jax.errors import InputError
from rtmpt_jax.files import PathLike, cache_folder, prepare_folder
from rtmpt_jax.models.bound import BoundModel
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.samplers.run import Run
from rtmpt_jax.storage import netcdf, sampler_state, version1, version2
from rtmpt_jax.storage.identity import difference, plain_json, understood

_SAVE_EVERY = 5.0  # seconds; chunks shorter than this are saved together

Log = list[dict[str, float]]
"""Time used and convergence reached, after the warm-up and at each check."""


class Checkpoint:
    """Without a path it lies in the user's cache, until the fit ends. That one is a convenience,
    so a fit goes on without it if it cannot be read or written."""

    def __init__(self, path: PathLike | None, bound: BoundModel, settings: Settings) -> None:
        self.bound, self.settings, self._temporary = bound, settings, path is None
        if path is None:
            described = json.dumps([metadata.version("rtmpt-jax"), self._identity], sort_keys=True)
            name = hashlib.sha256(described.encode()).hexdigest()
            self.path = cache_folder("checkpoints") / f"{name}.nc"
        else:
            self.path = prepare_folder(Path(path).parent) / Path(path).name
        self._unsaved: tuple[Run, Log] | None = None
        self._saved_at = time.monotonic()

    @cached_property
    def _trials(self) -> str:
        return self.bound.trials.table.drop(columns="row").to_csv() + "".join(
            f"{name}: {order}" for name, order in self.bound.trials.declared.items()
        )

    @cached_property
    def _identity(self) -> dict[str, Any]:
        return {
            "problem": self.bound.describe(),
            "settings": asdict(self.settings),
            "trials": hashlib.sha256(self._trials.encode()).hexdigest(),
        }

    def _differing(self, stored: dict[str, Any], version: int) -> str | None:
        """It is compared as this release understands it, which may have more settings."""
        bound, ours = self.bound, self._identity
        if version == 1:
            identity = ours["problem"], ours["settings"], self._trials
            same = version1.knows(bound) and stored[
                "fingerprint"
            ] in version1.checkpoint_fingerprints(*identity)
            return None if same else "the model file's text, trials, priors or settings"
        if stored["trials"] != ours["trials"]:
            return "trials"
        if stored["problem"]["family"] != ours["problem"]["family"]:
            return "model"
        described = version2.description(stored["problem"]) if version == 2 else stored["problem"]
        theirs = understood(bound.restore(described, bound.trials))
        keys = difference(
            plain_json(theirs | asdict(Settings(**stored["settings"]))),
            plain_json(understood(bound) | ours["settings"]),
        )
        return None if keys is None else " / ".join(keys)

    def _tolerance(self) -> AbstractContextManager[None]:
        return suppress(InputError) if self._temporary else nullcontext()

    def holds_this_fit(self) -> bool:
        if not self.path.exists():
            return False
        with netcdf.read(self.path, "checkpoint") as (_, about, version):
            return self._differing(about, version) is None

    def load(self) -> tuple[Run, Log] | None:
        with self._tolerance():
            return self._load() if self.path.exists() else None
        return None

    def _load(self) -> tuple[Run, Log] | None:
        with netcdf.read(self.path, "checkpoint") as (groups, about, version):
            if differing := self._differing(about, version):
                raise InputError(
                    f"{self.path} holds an unfinished fit of another specification "
                    f"({differing}). Repeat that fit's command to finish it, or delete the file."
                )
            if version == 1:
                run = version1.resumable(version1.run(groups["run"], self.bound), self.bound)
            else:
                run = sampler_state.decode(groups.get("sampler"))
            return None if run is None else (run, about["log"])

    def note(self, run: Run, log: Log) -> None:
        """The latest state. It is saved if the last save is some seconds ago."""
        self._unsaved = run, list(log)
        if time.monotonic() - self._saved_at > _SAVE_EVERY:
            self.save()

    def save(self) -> None:
        if self._unsaved is not None:
            run, log = self._unsaved
            groups = {"sampler": sampler_state.encode(run)}
            with self._tolerance():
                prepare_folder(self.path.parent)
                netcdf.write(self.path, "checkpoint", groups, self._identity | {"log": log})
            self._unsaved, self._saved_at = None, time.monotonic()

    def finish(self) -> None:
        """The fit's results are in hand."""
        if (finished := _finished_in_job.get()) is not None:
            finished.append(self)
        elif self._temporary:
            self._unsaved = None
            with suppress(OSError):
                self.path.unlink()


_finished_in_job: ContextVar[list[Checkpoint] | None] = ContextVar("finished", default=None)


@contextmanager
def one_job() -> Iterator[None]:
    """Of several fits. Their checkpoints stay in the cache until all of it has ended well."""
    finished: list[Checkpoint] = []
    token = _finished_in_job.set(finished)
    try:
        yield
    finally:
        _finished_in_job.reset(token)
    for checkpoint in finished:
        checkpoint.finish()
