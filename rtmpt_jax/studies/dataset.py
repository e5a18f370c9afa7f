"""One data set of a study: simulate it, fit it as `fit` would, and summarise."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rtmpt_jax.catalogue import Selection
from rtmpt_jax.family import Data, Responses
from rtmpt_jax.problem import Problem, observe
from rtmpt_jax.samplers.device import Device, key_for, once
from rtmpt_jax.samplers.engine import Engine, joined
from rtmpt_jax.samplers.modes import CHAINS
from rtmpt_jax.samplers.run import Goal, Positions, Run, Runner, Verdict
from rtmpt_jax.studies import summaries
from rtmpt_jax.studies.simulation import draw_data_set
from rtmpt_jax.studies.spec import Spec

_ATTEMPTS = 2  # a fit that fails or spends its budget starts again, with twice the budget


class Task(NamedTuple):
    condition: int
    dataset: int


Record = dict[str, Any]
"""Numbers and arrays about one fit."""


def _goal(spec: Spec, engine: Engine, budget: int) -> Goal:
    watched = getattr(engine.family.dimensions, spec.monitor)

    def judge(positions: Positions) -> Verdict:
        ess, r_hat = map(
            float, once(engine.device, summaries.worst_mixing, None, positions[..., :watched])
        )
        return Verdict(ess >= spec.settings.ess and r_hat <= spec.settings.r_hat, ess, r_hat)

    return Goal(judge, spec.settings.ess, budget)


def _sample(
    spec: Spec, fitted: Problem, data: Data, device: Device, seed: Sequence[int]
) -> tuple[Run | None, Record]:
    run, problem = None, ""
    for attempt in range(1, _ATTEMPTS + 1):
        engine = Engine(fitted.family, data, device, (*seed, attempt))
        goal = _goal(spec, engine, attempt * spec.settings.budget)
        try:
            run = Runner(engine, fitted.sampler(spec.settings.sampler), goal).complete()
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
        "divergences": run.divergences,
        "ess": run.least_ess,
        "r_hat": run.r_hat,
    }


def _handed_over(responses: Responses, source: Problem, fitted: Problem) -> Responses:
    """In the fitted problem's order of trials and of categories."""
    if fitted is source:
        return responses
    rows = np.argsort(source.order)[fitted.order]
    category, rt = (np.asarray(x)[rows] for x in responses)
    if known := getattr(fitted, "model", None):
        theirs = getattr(source, "model", known).categories
        category = np.array([known.categories.index(c) for c in theirs])[category]
    parts: Any = category, rt
    return Responses(*parts)


def run_task(spec: Spec, task: Task, device: Device) -> list[Record]:
    """A record for each model fitted. All random numbers follow from the seed and the task."""
    condition, seed = spec.conditions[task.condition], (spec.settings.seed, *task)
    source, followed = condition.source, condition.followed
    arguments = key_for(*seed), condition.population, source.design
    responses, truth = once(device, draw_data_set, source.family, *arguments)
    records = []
    for number, (name, fitted) in enumerate(condition.fitted.items()):
        began, family = time.monotonic(), fitted.family
        data = once(device, observe, family, fitted.design, _handed_over(responses, source, fitted))
        run, record = _sample(spec, fitted, data, device, (*seed, number))
        if run is not None:
            draws = joined(run.pooled(CHAINS * run.first_check))  # one size, which compiles once
            if spec.kind == "mimicry":
                summary = once(device, summaries.criteria, family, draws, data)
            else:
                static = family, Selection.of(followed)
                weights = followed["weight"].to_numpy() if "weight" in followed else None
                summary = once(device, summaries.against_truth, static, draws, truth, weights, data)
            record |= {key: np.asarray(value)[()] for key, value in summary.items()}
        seconds = time.monotonic() - began
        records.append({**task._asdict(), "fitted": name, "seconds": seconds} | record)
    return records
