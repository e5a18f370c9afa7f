"""Drive the run loop for one bound model, with a progress bar and a checkpoint."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from rtmpt_jax.devices import calls
from rtmpt_jax.devices.calls import Work
from rtmpt_jax.devices.choice import chosen_devices, for_one_fit
from rtmpt_jax.devices.pools import fetch
from rtmpt_jax.estimands import Selection
from rtmpt_jax.files import PathLike
from rtmpt_jax.integration.modes import Integrals
from rtmpt_jax.models.bound import BoundModel
from rtmpt_jax.progress import progress_bar
from rtmpt_jax.results.diagnostics import JUDGED
from rtmpt_jax.results.draws import Draws, draws_of_run, trial_stats
from rtmpt_jax.results.evaluator import evaluator_for
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.chain import CHUNK
from rtmpt_jax.samplers.convergence import Goal
from rtmpt_jax.samplers.engine import Engine
from rtmpt_jax.samplers.memory import require_memory
from rtmpt_jax.samplers.modes import SCREENING, STAGES
from rtmpt_jax.samplers.run import Run, Runner
from rtmpt_jax.storage.checkpoint import Checkpoint, Log


class Sampled(NamedTuple):
    draws: Draws
    trial_stats: pd.DataFrame
    log: Log
    device: str
    run: Run


def _logger(log: Log) -> Callable[[Run], None]:
    """Its clocks go on from the log's last entry."""
    wall = time.monotonic() - (log[-1]["seconds"] if log else 0)
    cpu = time.process_time() - (log[-1]["cpu_seconds"] if log else 0)

    def record(run: Run) -> None:
        used = {"seconds": time.monotonic() - wall, "cpu_seconds": time.process_time() - cpu}
        log.append(used | {"iterations": run.iterations, "ess": run.least_ess, "r_hat": run.r_hat})

    return record


def _to_the_end(
    runner: Runner, run: Run | None, log: Log, checkpoint: Checkpoint, show: Callable[..., None]
) -> Work[Run]:
    record, pace = _logger(log), np.inf
    if run is None:
        run = yield from runner.begin()
        record(run)
    elif run.at_check:  # the goal may be a new one
        run = yield from runner.checked(run)
        record(run)
    checkpoint.note(run, log)
    checkpoint.save()
    while not run.finished(runner.goal):
        began, retunings = time.monotonic(), run.retunings
        run = yield from runner.proceed(run)
        if run.at_check:
            record(run)
        elif run.retunings == retunings:
            pace = (time.monotonic() - began) / (CHUNK * run.thin)
        left = runner.iterations_left(run)
        state = f", ESS {run.least_ess:.0f} of {runner.goal.ess:.0f}" if run.least_ess else ""
        show(f"Sampling{state}", run.iterations / (run.iterations + left), left * pace)
        checkpoint.note(run, log)
    return fetch(run)


def sample(
    bound: BoundModel,
    settings: Settings,
    start: tuple[Run | None, Log] | None,
    checkpoint: PathLike | None,
    device: str,
    progress: bool,
) -> Sampled:
    """Sample until the goal is met or the budget is spent. Without a run, it warms up first."""
    hardware = chosen_devices(device, batched=False)[0]
    require_memory(bound.target, bound.estimands.size, hardware)
    sampler, store = bound.sampler(settings.sampler), Checkpoint(checkpoint, bound, settings)
    run, log = start or (None, [])
    rows = bound.estimands.rows
    goal = Goal(
        watched=Selection.of(rows(JUDGED[0])),
        others=Selection.of(rows(*JUDGED[1:])),
        ess=settings.ess,
        r_hat=settings.r_hat,
        max_iterations=settings.budget,
        least_iterations=2 * run.iterations if run else 0,
    )
    run, log = store.load() or (run, list(log))
    with progress_bar(progress, bound.remarks()) as show:
        show("Compiling")
        with evaluator_for(bound) as evaluator:
            where = for_one_fit(hardware, evaluator.cpu)
            data = evaluator.without_trials().data if sampler is hmc.advance else evaluator.data
            design = data._replace(observed=None)
            engine = Engine(bound.target, design, data.observed, (settings.seed,))
            runner = Runner(engine, sampler, goal, show, SCREENING if bound.integrable else STAGES)
            try:
                run = calls.run(where, _to_the_end(runner, run, log, store, show))
                show("Summarising", 1.0)
                draws = draws_of_run(bound, evaluator, run)
                if len(draws.modes) > 1 and bound.integrable and run.met:
                    show(f"Weighing {len(draws.modes)} modes")
                    draws = Integrals(bound, evaluator, draws, settings.seed).reweighed()
                stats = trial_stats(bound, evaluator, draws)
                store.finish()
            finally:
                store.save()
            return Sampled(draws, stats, log, where.name, run)
