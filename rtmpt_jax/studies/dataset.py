"""One data set of a study: simulate it, fit it as `fit` would, and summarise."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rtmpt_jax.process.posterior import ProcessPosterior
from rtmpt_jax.process.problem import SAMPLERS
from rtmpt_jax.samplers.device import Device, key_for, once
from rtmpt_jax.samplers.engine import Engine, History, joined
from rtmpt_jax.samplers.modes import masses
from rtmpt_jax.samplers.run import Goal, Positions, Run, Runner, Verdict
from rtmpt_jax.studies import summaries
from rtmpt_jax.studies.simulation import draw_data_set
from rtmpt_jax.studies.spec import Spec

_SUMMARY_DRAWS = 1000
_ATTEMPTS = 2  # a fit that fails or spends its budget starts again, with twice the budget


class Task(NamedTuple):
    condition: int
    dataset: int


Record = dict[str, Any]
"""Numbers and arrays about one fit."""


def _goal(spec: Spec, engine: Engine, family: ProcessPosterior, budget: int) -> Goal:
    watched = family.dimensions.means
    if spec.monitor == "population":
        watched += family.covariance.size + 1

    def judge(positions: Positions) -> Verdict:
        ess, r_hat = map(
            float, once(engine.device, summaries.worst_mixing, None, positions[..., :watched])
        )
        return Verdict(ess >= spec.settings.ess and r_hat <= spec.settings.r_hat, ess, r_hat)

    return Goal(judge, spec.settings.ess, budget)


def _pooled(run: Run) -> History:
    """A fixed number of evenly spaced draws, shared out among the modes by their mass."""
    ends = np.round(np.cumsum(masses([mode.evidence for mode in run.modes])) * _SUMMARY_DRAWS)
    parts = []
    for mode, count in enumerate(np.diff(ends, prepend=0).astype(int)):
        draws = run.draws(mode).position
        flat = draws.reshape(-1, draws.shape[-1])
        parts.append(flat[np.linspace(0, len(flat) - 1, count).round().astype(int)])
    return joined(parts)


def _sample(
    spec: Spec, family: ProcessPosterior, data: Any, device: Device, seed: Sequence[int]
) -> tuple[Run | None, Record]:
    run, problem = None, ""
    for attempt in range(1, _ATTEMPTS + 1):
        engine = Engine(family, data, device, (*seed, attempt))
        goal = _goal(spec, engine, family, attempt * spec.settings.budget)
        try:
            run = Runner(engine, SAMPLERS[spec.settings.sampler], goal).complete()
        except FloatingPointError as error:
            problem = str(error)
        if run is not None and run.met:
            break
    record = {"attempts": attempt, "converged": run is not None and run.met}
    if run is None:
        return None, record | {"problem": problem}
    found = {"modes": len(run.modes), "light_modes": len(run.negligible)}
    return run, record | found | {
        "iterations": run.iterations,
        "ess": run.least_ess,
        "r_hat": run.r_hat,
    }


def run_task(spec: Spec, task: Task, device: Device) -> list[Record]:
    """A record for each model fitted. All random numbers follow from the seed and the task."""
    condition = spec.conditions[task.condition]
    design, seed = condition.design, (spec.settings.seed, *task)
    arguments = key_for(*seed), condition.source, design.matrix, *design.rows(condition.model)
    observed, truth = once(device, draw_data_set, design.family(condition.model), *arguments)
    records = []
    for number, (name, model) in enumerate(spec.models.items()):
        began, family = time.monotonic(), design.family(model)
        own_code = np.array([model.categories.index(c) for c in condition.model.categories])
        trials = observed._replace(category=own_code[np.asarray(observed.category)])
        data = once(
            device,
            ProcessPosterior.prepare,
            family,
            spec.priors.arrays(model),
            design.matrix,
            trials,
        )
        run, record = _sample(spec, family, data, device, (*seed, number))
        if run is not None:
            if spec.kind == "mimicry":
                summary = once(device, summaries.criteria, family, _pooled(run), data)
            else:
                summary = once(
                    device,
                    summaries.against_truth,
                    family,
                    _pooled(run),
                    truth,
                    condition.contrast,
                    data,
                )
            record |= {key: np.asarray(value)[()] for key, value in summary.items()}
        records.append(
            {**task._asdict(), "fitted": name, "seconds": time.monotonic() - began} | record
        )
    return records
