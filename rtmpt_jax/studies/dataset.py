"""One data set of a study: simulate it, fit it as `fit` would, and summarise."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from rtmpt_jax.analysis.criteria import mode_weights
from rtmpt_jax.catalogue import Selection, is_spread
from rtmpt_jax.devices.calls import Call, Common, Work, result_of
from rtmpt_jax.devices.pools import Held
from rtmpt_jax.family import Data, Family, Responses
from rtmpt_jax.problem import Problem, observe
from rtmpt_jax.samplers.chain import CHAINS, Sampler
from rtmpt_jax.samplers.convergence import Goal
from rtmpt_jax.samplers.engine import Engine, key_for
from rtmpt_jax.samplers.modes import shared_out
from rtmpt_jax.samplers.run import Run, Runner
from rtmpt_jax.studies import summaries
from rtmpt_jax.studies.simulation import draw_data_set
from rtmpt_jax.studies.spec import Condition, Spec
from rtmpt_jax.studies.summaries import CRITERION_DRAWS

_ATTEMPTS = 2  # a fit that fails or spends its budget starts again, with twice the budget


class Task(NamedTuple):
    condition: int
    dataset: int


Record = dict[str, Any]
"""Numbers and arrays about one fit."""


class Handover(NamedTuple):
    """From the generating problem's order of trials and of categories to a fitted one's."""

    rows: Int[np.ndarray, " trial"]
    categories: Int[np.ndarray, " category"]

    @classmethod
    def between(cls, source: Problem, fitted: Problem) -> "Handover":
        rows, categories = np.argsort(source.order)[fitted.order], [0]
        if known := getattr(fitted, "model", None):
            theirs = getattr(source, "model", known).categories
            categories = [known.categories.index(category) for category in theirs]
        return cls(rows, np.array(categories))


def _observe(family: Family, responses: Responses, handover: Handover, design: Data) -> tuple[Any]:
    category = jnp.asarray(handover.categories)[responses.category[handover.rows]]
    return (observe(family, design, Responses(category, responses.rt[handover.rows])),)


class _Fitting:
    """How each data set of a condition is fitted with one model."""

    def __init__(self, spec: Spec, condition: Condition, problem: Problem) -> None:
        self.problem, self.handover = problem, Handover.between(condition.source, problem)
        self.sampler: Sampler = problem.sampler(spec.settings.sampler)
        rows, settings = problem.catalogue.rows("population"), spec.settings
        if spec.monitor == "means":
            rows = rows[~is_spread(rows["quantity"])]
        watched, none = Selection.of(rows), Selection(())
        self.goal = Goal(watched, none, settings.ess, settings.r_hat, settings.budget)
        followed = condition.followed
        self.followed = None if spec.kind == "mimicry" else Selection.of(followed)
        self.weights = followed["weight"].to_numpy(float) if "weight" in followed else None

    def _sample(self, observed: Held, seed: Sequence[int]) -> Work[tuple[Run | None, Record]]:
        run, failure = None, ""
        for attempt in range(1, _ATTEMPTS + 1):
            engine = Engine(self.problem.family, self.problem.design, observed, (*seed, attempt))
            goal = self.goal._replace(max_iterations=attempt * self.goal.max_iterations)
            try:
                run = yield from Runner(engine, self.sampler, goal).complete()
            except (ArithmeticError, ValueError) as error:  # it costs only this data set
                failure = str(error)
            if run is not None and run.met:
                break
        record = {"attempts": attempt, "converged": run is not None and run.met}
        if run is None:
            return None, record | {"problem": failure}
        found = {"modes": len(run.modes), "light_modes": len(run.negligible)}
        return run, record | found | {
            "iterations": run.iterations,
            "divergences": run.divergences,
            "ess": run.least_ess,
            "r_hat": run.r_hat,
        }

    def record(self, responses: Held, truth: Held, seed: Sequence[int]) -> Work[Record]:
        family, design = self.problem.family, self.problem.design
        arguments = responses, Common(self.handover), Common(design)
        (observed,) = yield from result_of(Call(_observe, family, arguments, keep=1))
        run, record = yield from self._sample(observed, seed)
        if run is None:
            return record
        engine = Engine(family, design, observed, ())
        if self.followed is None:
            picks = shared_out([m.evidence for m in run.modes], run.length, CRITERION_DRAWS)
            by_mode = mode_weights([len(draw) for _, draw in picks if len(draw)])
            call = engine.call(summaries.criteria, run.pooled(CRITERION_DRAWS), by_mode)
        else:
            draws = run.pooled(CHAINS * run.first_check)  # one size, which compiles once
            static, weights = (family, self.followed), Common(self.weights)
            call = engine.call(summaries.against_truth, draws, truth, weights, static=static)
        summary = yield from result_of(call)
        return record | {name: np.asarray(value)[()] for name, value in summary.items()}


class DataSets:
    """Makes the work for any task of a study."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._fittings = [
            {name: _Fitting(spec, condition, problem) for name, problem in condition.fitted.items()}
            for condition in spec.conditions
        ]

    def work(self, task: Task) -> Work[list[Record]]:
        """A record for each model fitted. All random numbers follow from the seed and the task."""
        condition, seed = self.spec.conditions[task.condition], (self.spec.settings.seed, *task)
        arguments = key_for(*seed), Common(condition.population), Common(condition.source.design)
        call = Call(draw_data_set, condition.source.family, arguments, keep=2)
        responses, truth = yield from result_of(call)
        records = []
        for number, (name, fitting) in enumerate(self._fittings[task.condition].items()):
            began = time.monotonic()
            record = yield from fitting.record(responses, truth, (*seed, number))
            seconds = time.monotonic() - began
            records.append({**task._asdict(), "fitted": name, "seconds": seconds} | record)
        return records
