"""Drive the run loop for one problem, with a progress bar and a checkpoint."""

import hashlib
import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray as xr
from jaxtyping import Array, Float

from rtmpt_jax.errors import InputError
from rtmpt_jax.family import Data, Family
from rtmpt_jax.files import PathLike, prepare_folder
from rtmpt_jax.problem import Problem, Quantities
from rtmpt_jax.progress import progress_bar
from rtmpt_jax.results import diagnostics, storage
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.samplers.chain import CHUNK
from rtmpt_jax.samplers.device import local_device
from rtmpt_jax.samplers.engine import Engine, joined
from rtmpt_jax.samplers.run import CHECK_EVERY, Goal, Positions, Run, Runner, Verdict

_SAVE_EVERY = 5.0  # seconds; chunks shorter than this are saved together

Log = list[dict[str, float]]
"""Time used and convergence reached, after the warm-up and at each check."""


def _quantities(
    family: Family, positions: Float[Array, "draw coordinate"], data: Data
) -> dict[str, Array]:
    return jax.lax.map(lambda position: family.quantities(position.astype(float), data), positions)


def quantities(engine: Engine, positions: Positions) -> Quantities:
    """`Family.quantities` of every draw, in pieces of one size so that they compile once."""
    chains, draws, size = positions.shape
    flat = np.asarray(positions, np.float32).reshape(-1, size)
    pieces = np.resize(flat, (-(-len(flat) // CHECK_EVERY), CHECK_EVERY, size))
    parts = joined(
        engine.device.map(_quantities, engine.family, [(p, engine.data) for p in pieces])
    )
    return {
        name: np.asarray(part)[: len(flat)].reshape(chains, draws, *part.shape[1:])
        for name, part in parts.items()
    }


def _goal(problem: Problem, engine: Engine, settings: Settings) -> Goal:
    def judge(positions: Positions) -> Verdict:
        posterior = problem.posterior(quantities(engine, positions))
        mixing = diagnostics.mixing([problem.estimates(posterior, "population").draws])
        ess, r_hat = float(mixing.ess_bulk.min()), float(mixing.r_hat.max())
        limit = max(settings.r_hat, diagnostics.MOST_R_HAT_ELSEWHERE)
        met = (
            ess >= settings.ess
            and r_hat <= settings.r_hat
            and all(
                (diagnostics.r_hat(problem.estimates(posterior, level).draws) <= limit).all()
                for level in ("correlation", "person")
            )
        )
        return Verdict(met, ess, r_hat)

    return Goal(judge, settings.ess, settings.budget)


class _Checkpoint:
    """A run on disk, tied to its model, trials, priors and settings."""

    def __init__(self, path: PathLike | None, problem: Problem, settings: Settings) -> None:
        self.path = None if path is None else prepare_folder(Path(path).parent) / Path(path).name
        trials = problem.trials.table.drop(columns="row").to_csv()
        text = json.dumps([problem.describe(), asdict(settings), trials], sort_keys=True)
        self.fingerprint = hashlib.sha256(text.encode()).hexdigest()
        self.saved = time.monotonic()

    def load(self) -> tuple[Run, Log] | None:
        if self.path is None or not self.path.exists():
            return None
        with storage.read(self.path, "checkpoint") as (groups, about):
            if about["fingerprint"] != self.fingerprint:
                raise InputError(
                    f"{self.path} holds an unfinished fit of another model, trials or settings. "
                    "Repeat that fit's command to finish it, or delete the file."
                )
            return storage.decode_run(groups["run"]), about["log"]

    def save(self, run: Run, log: Log, now: bool = False) -> None:
        if self.path is not None and (now or time.monotonic() - self.saved > _SAVE_EVERY):
            about: dict[str, Any] = {"fingerprint": self.fingerprint, "log": log}
            storage.write(self.path, "checkpoint", {"run": storage.encode_run(run)}, about)
            self.saved = time.monotonic()


def sample(
    problem: Problem,
    settings: Settings,
    start: tuple[Run, Log] | None,
    checkpoint: PathLike | None,
    progress: bool,
) -> tuple[Run, Log, list[xr.Dataset], list[xr.Dataset]]:
    """Sample until the goal is met or the budget is spent.

    Returns the run, its log, the draws in each credible mode, and each negligible mode's centre.
    """
    sampler, store = problem.sampler(settings.sampler), _Checkpoint(checkpoint, problem, settings)
    start = store.load() or start
    log = list(start[1]) if start else []
    wall = time.monotonic() - (log[-1]["seconds"] if log else 0)
    cpu = time.process_time() - (log[-1]["cpu_seconds"] if log else 0)

    def record(run: Run) -> None:
        used = {"seconds": time.monotonic() - wall, "cpu_seconds": time.process_time() - cpu}
        log.append(used | {"iterations": run.iterations, "ess": run.least_ess, "r_hat": run.r_hat})

    with local_device() as device, progress_bar(progress) as show:
        show("Compiling")
        engine = Engine(problem.family, problem.data(device), device, (settings.seed,))
        runner = Runner(engine, sampler, _goal(problem, engine, settings), show)
        if start:
            run = start[0]
            if run.at_check:  # the goal may be a new one
                run = runner.checked(run)
                record(run)
        else:
            run = runner.begin()
            record(run)
            store.save(run, log, now=True)
        pace = np.inf
        try:
            while not run.finished(runner.goal):
                began = time.monotonic()
                retunings, run = run.retunings, runner.proceed(run)
                if run.at_check:
                    record(run)
                elif run.retunings == retunings:
                    pace = (time.monotonic() - began) / (CHUNK * run.thin)
                left = runner.iterations_left(run)
                state = f", ESS {run.least_ess:.0f} of {settings.ess:.0f}" if run.least_ess else ""
                show(f"Sampling{state}", run.iterations / (run.iterations + left), left * pace)
                store.save(run, log)
        finally:
            store.save(run, log, now=True)
        show("Summarising", 1.0)
        kept = [run.draws(mode).position for mode in range(len(run.modes))]
        centres = [centre[None, None] for _, centre in run.negligible]
        labelled = [problem.posterior(quantities(engine, draws)) for draws in (*kept, *centres)]
    return run, log, labelled[: len(kept)], labelled[len(kept) :]
