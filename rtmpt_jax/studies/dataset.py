"""One data set of a study: simulate it, fit it as `fit` would, and summarise."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from rtmpt_jax.analysis.criteria import mode_weights
from rtmpt_jax.devices.calls import Call, Common, Work, result_of
from rtmpt_jax.devices.pools import Held
from rtmpt_jax.estimands import Selection
from rtmpt_jax.models.bound import BoundModel, observe
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.samplers.chain import CHAINS, Sampler
from rtmpt_jax.samplers.convergence import Goal
from rtmpt_jax.samplers.engine import Engine, key_for
from rtmpt_jax.samplers.modes import shared_out
from rtmpt_jax.samplers.run import Run, Runner
from rtmpt_jax.studies import summaries
from rtmpt_jax.studies.simulation import draw_data_set
from rtmpt_jax.studies.spec import Condition, Spec
from rtmpt_jax.studies.summaries import CRITERION_DRAWS
from rtmpt_jax.target import Data, Responses, Target

_ATTEMPTS = 2  # a fit that fails or spends its budget starts again, with twice the budget


class Task(NamedTuple):
    condition: int
    dataset: int


Record = dict[str, Any]
"""Numbers and arrays about one fit."""


class Handover(NamedTuple):
    """From the generating model's order of trials and of categories to a fitted one's."""

    rows: Int[np.ndarray, " trial"]
    categories: Int[np.ndarray, " category"]

    @classmethod
    def between(cls, source: BoundModel, fitted: BoundModel) -> "Handover":
        rows, categories = np.argsort(source.order)[fitted.order], [0]
        if isinstance(source, BoundTree) and isinstance(fitted, BoundTree):
            categories = [fitted.model.categories.index(c) for c in source.model.categories]
        return cls(rows, np.array(categories))


def _observe(target: Target, responses: Responses, handover: Handover, design: Data) -> tuple[Any]:
    category = jnp.asarray(handover.categories)[responses.category[handover.rows]]
    return (observe(target, design, Responses(category, responses.rt[handover.rows])),)


class _Fitting:
    """How each data set of a condition is fitted with one model."""

    def __init__(self, spec: Spec, condition: Condition, bound: BoundModel) -> None:
        self.bound, self.handover = bound, Handover.between(condition.source, bound)
        self.sampler: Sampler = bound.sampler(spec.settings.sampler)
        rows, settings = bound.estimands.rows("population"), spec.settings
        if spec.monitor == "means":
            rows = rows[~rows["quantity"].isin(bound.estimands.sds)]
        watched, none = Selection.of(rows), Selection(())
        self.goal = Goal(watched, none, settings.ess, settings.r_hat, settings.budget)
        followed = condition.followed
        self.followed = None if spec.kind == "mimicry" else Selection.of(followed)
        self.weights = followed["weight"].to_numpy(float) if "weight" in followed else None

    def _sample(self, observed: Held, seed: Sequence[int]) -> Work[tuple[Run | None, Record]]:
        run, failure = None, ""
        for attempt in range(1, _ATTEMPTS + 1):
            engine = Engine(self.bound.target, self.bound.data, observed, (*seed, attempt))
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
        target, design = self.bound.target, self.bound.data
        arguments = responses, Common(self.handover), Common(design)
        (observed,) = yield from result_of(Call(_observe, target, arguments, keep=1))
        run, record = yield from self._sample(observed, seed)
        if run is None:
            return record
        engine = Engine(target, design, observed, ())
        if self.followed is None:
            picks = shared_out([m.evidence for m in run.modes], run.length, CRITERION_DRAWS)
            by_mode = mode_weights([len(draw) for _, draw in picks if len(draw)])
            call = engine.call(summaries.criteria, run.pooled(CRITERION_DRAWS), by_mode)
        else:
            draws = run.pooled(CHAINS * run.first_check)  # one size, which compiles once
            static, weights = (target, self.followed), Common(self.weights)
            call = engine.call(summaries.against_truth, draws, truth, weights, static=static)
        summary = yield from result_of(call)
        return record | {name: np.asarray(value)[()] for name, value in summary.items()}


class DataSets:
    """Makes the work for any task of a study."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._fittings = [
            {name: _Fitting(spec, condition, bound) for name, bound in condition.fitted.items()}
            for condition in spec.conditions
        ]

    def work(self, task: Task) -> Work[list[Record]]:
        """A record for each model fitted. All random numbers follow from the seed and the task."""
        condition, seed = self.spec.conditions[task.condition], (self.spec.settings.seed, *task)
        arguments = key_for(*seed), Common(condition.population), Common(condition.source.data)
        call = Call(draw_data_set, condition.source.target, arguments, keep=2)
        responses, truth = yield from result_of(call)
        records = []
        for number, (name, fitting) in enumerate(self._fittings[task.condition].items()):
            began = time.monotonic()
            record = yield from fitting.record(responses, truth, (*seed, number))
            seconds = time.monotonic() - began
            records.append({**task._asdict(), "fitted": name, "seconds": seconds} | record)
        return records
