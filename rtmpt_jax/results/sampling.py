"""Drive the run loop for one problem, with a progress bar and a checkpoint."""

import hashlib
import json
import time
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array

from rtmpt_jax.errors import InputError
from rtmpt_jax.family import Data, Family, Pointwise, Position
from rtmpt_jax.files import PathLike, prepare_folder
from rtmpt_jax.problem import Problem, observed_data
from rtmpt_jax.progress import progress_bar
from rtmpt_jax.results import diagnostics, storage
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.samplers.chain import CHUNK
from rtmpt_jax.samplers.device import local_device
from rtmpt_jax.samplers.engine import Engine, joined
from rtmpt_jax.samplers.memory import require_memory
from rtmpt_jax.samplers.run import Goal, Positions, Run, Runner, Verdict

_SAVE_EVERY = 5.0  # seconds; chunks shorter than this are saved together
_TRIAL_DRAWS = 200

Log = list[dict[str, float]]
"""Time used and convergence reached, after the warm-up and at each check."""


class Sampled(NamedTuple):
    run: Run
    log: Log
    mode_posteriors: list[xr.Dataset]
    """The draws in each credible mode, heaviest first."""
    negligible_centres: list[xr.Dataset]
    trial_stats: pd.DataFrame


def _report(family: Family, position: Position, data: Data) -> dict[str, Array]:
    return family.report(family.quantities(position, data), data)


def _posterior(problem: Problem, engine: Engine, positions: Positions) -> xr.Dataset:
    chains, draws, size = positions.shape
    reported = engine.over(_report, [np.asarray(positions, np.float32).reshape(-1, size)])
    by_chain = {name: x.reshape(chains, draws, *x.shape[1:]) for name, x in reported.items()}
    return problem.catalogue.dataset(by_chain)


def pointwise(family: Family, position: Position, data: Data) -> Pointwise:
    return family.pointwise(family.quantities(position, data), data)


def _trial_stats(problem: Problem, engine: Engine, run: Run) -> pd.DataFrame:
    """Each trial's influence, which is the posterior variance of its log-likelihood, and its
    probability of being a contaminant."""
    sums = np.zeros((3, len(problem.order)))
    for values, share in engine.pieces(pointwise, [joined(run.pooled(_TRIAL_DRAWS))], size=10):
        sums += [values.sum(0), (values**2).sum(0), share.sum(0)]
    mean, square, share = sums[:, np.argsort(problem.order)] / _TRIAL_DRAWS
    return pd.DataFrame({"influence": (square - mean**2).clip(0), "contaminant": share})


def _goal(problem: Problem, engine: Engine, settings: Settings) -> Goal:
    def judge(positions: Positions) -> Verdict:
        posterior = _posterior(problem, engine, positions)
        mixing = diagnostics.mixing([problem.catalogue.estimates(posterior, "population").draws])
        ess, r_hat = float(mixing.ess_bulk.min()), float(mixing.r_hat.max())
        limit = max(settings.r_hat, diagnostics.MOST_R_HAT_ELSEWHERE)
        met = (
            ess >= settings.ess
            and r_hat <= settings.r_hat
            and all(
                (
                    diagnostics.r_hat(problem.catalogue.estimates(posterior, level).draws) <= limit
                ).all()
                for level in diagnostics.JUDGED[1:]
            )
        )
        return Verdict(met, ess, r_hat)

    return Goal(judge, settings.ess, settings.budget)


class _Checkpoint:
    """A run on disk, tied to its model, trials, priors and settings."""

    def __init__(self, path: PathLike | None, problem: Problem, settings: Settings) -> None:
        self.path = None if path is None else prepare_folder(Path(path).parent) / Path(path).name
        self.problem, self.settings, self.saved = problem, settings, time.monotonic()

    @cached_property
    def fingerprint(self) -> str:
        trials = self.problem.trials.table.drop(columns="row").to_csv()
        text = json.dumps([self.problem.describe(), asdict(self.settings), trials], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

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
) -> Sampled:
    """Sample until the goal is met or the budget is spent."""
    require_memory(problem.family, problem.catalogue.size)
    sampler, store = problem.sampler(settings.sampler), _Checkpoint(checkpoint, problem, settings)
    least = 2 * start[0].iterations if start else 0
    start = store.load() or start
    log = list(start[1]) if start else []
    wall = time.monotonic() - (log[-1]["seconds"] if log else 0)
    cpu = time.process_time() - (log[-1]["cpu_seconds"] if log else 0)

    def record(run: Run) -> None:
        used = {"seconds": time.monotonic() - wall, "cpu_seconds": time.process_time() - cpu}
        log.append(used | {"iterations": run.iterations, "ess": run.least_ess, "r_hat": run.r_hat})

    with local_device() as device, progress_bar(progress, problem.remarks(None)) as show:
        show("Compiling")
        engine = Engine(problem.family, observed_data(problem, device), device, (settings.seed,))
        goal = _goal(problem, engine, settings)._replace(least_iterations=least)
        runner = Runner(engine, sampler, goal, show)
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
        labelled = [_posterior(problem, engine, draws) for draws in (*kept, *centres)]
        stats = _trial_stats(problem, engine, run)
    return Sampled(run, log, labelled[: len(kept)], labelled[len(kept) :], stats)
