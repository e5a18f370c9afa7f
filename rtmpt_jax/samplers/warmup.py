"""Warm-up: search from dispersed starts, and tune four chains in each place that is found."""

import math
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rtmpt_jax.devices.calls import Common, Each, Work, result_of, together
from rtmpt_jax.devices.pools import Held
from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.chain import CHAINS, CHUNK, Chunk, Tuning
from rtmpt_jax.samplers.disagreements import find_jumps
from rtmpt_jax.samplers.engine import Engine
from rtmpt_jax.samplers.explorers import (
    Explorer,
    draw_count,
    explorers_of,
    four_chains,
    history,
    overlapping,
)
from rtmpt_jax.samplers.jumps import Jumps
from rtmpt_jax.samplers.metric import METRIC_DRAWS, Metric, estimate_metric
from rtmpt_jax.samplers.search import FIRST_STEP_SIZE, climb, representatives
from rtmpt_jax.samplers.valleys import Valleys
from rtmpt_jax.target import Data, Position, Scalar, Target
from rtmpt_kernels.fusion import each

STARTS = 16
_SAME_OPTIMUM = 0.35  # in every population mean, on its link scale
_STARTS_APART = 1.5  # in the sum of two starts' SDs, for one person's parameter to earn a jump
_MOST_SHRINKING = 2.5  # of the step size in a chunk; beyond that its trajectories were too short
_MOST_REPEATS = 2
_SUSPECT_STEP_SIZE = 0.07  # a well whitened posterior allows two to five times this
_MOST_GRADIENT_ERROR = 0.2
_ERROR_DRAWS = 16
_ARRIVED = 5.0  # widest SD; chains that seem wider apart may still be on their way from the starts


class Stage(NamedTuple):
    probes: int
    """The draws at which the metric's curvature is measured."""
    duration: float
    """Of a trajectory, in the widest posterior SD."""
    rates: tuple[float, ...]
    """At which the step size adapts, in each chunk."""
    most_steps: int = hmc.MAX_STEPS


_ARRIVING, _EXPLORING = Stage(4, 0.7, (1.0,), most_steps=20), Stage(8, 0.7, (1.0, 0.4))
"""Short trajectories will do, since the step size grows with each better metric. The first
comes from the starts, whose scatter can make the posterior look far wider than it is."""
LEAST_ITERATIONS = CHUNK * (len(_ARRIVING.rates) + len(_EXPLORING.rates) + 1)
"""With the last chunk, in which each mode is tuned."""


class Tuned(NamedTuple):
    chains: Held
    tuning: Tuning
    explorers: list[Explorer]
    widest: float
    """The largest posterior SD that the metric seemed to leave."""


def _search(engine: Engine) -> Work[list[list[Explorer]]]:
    """For each distinct optimum, the starts that reached it."""
    calls = [engine.call(climb, Each(engine.keys()), keep=2) for _ in range(STARTS // CHAINS)]
    starts = [
        start
        for chains, positions, statistics, step_sizes in (yield calls)
        for start in explorers_of(chains, [Chunk(positions, statistics)], step_sizes)
        if np.isfinite(start.centre).all()
    ]
    if not starts:
        raise FloatingPointError("No starting point has a finite posterior density.")
    centres = np.array([start.centre for start in starts])
    gap = np.abs(centres[:, None] - centres).max(-1)
    nearest = gap[:, representatives(gap > _SAME_OPTIMUM)].argmin(1)
    return [
        [starts[i] for i in np.flatnonzero(nearest == optimum)] for optimum in np.unique(nearest)
    ]


def gradient_error(
    target: Target, draws: Float[Array, "draw coordinate"], metric: Metric, data: Data
) -> Scalar:
    """Its typical length in whitened coordinates, beside the careful gradient."""

    def error(draw: Position) -> Position:
        return metric.pull_back(
            target.approximate_gradient(draw, data)
            - target.careful.approximate_gradient(draw, data)
        )

    return jnp.median(jnp.linalg.norm(each(error, draws), axis=1))


def _gradient_error(engine: Engine, explorers: Sequence[Explorer], metric: Held) -> Work[float]:
    draws = history(explorers, _ERROR_DRAWS)
    return (yield from result_of(engine.call(gradient_error, draws, metric, static=engine.quick)))


def _mend_gradient(engine: Engine, explorers: Sequence[Explorer], metric: Held) -> Work[None]:
    """No step size makes up for a wrong gradient. If it is wrong, go over to the careful one."""
    if engine.target != engine.target.careful:
        error = yield from _gradient_error(engine, explorers, metric)
        if error > _MOST_GRADIENT_ERROR:
            engine.target = engine.target.careful


def _retry_quick_gradient(engine: Engine, tuned: Sequence[Tuned]) -> Work[None]:
    """It may have been wrong only where the chains began."""
    if engine.target != engine.quick:
        works = [_gradient_error(engine, mode.explorers, mode.tuning.metric) for mode in tuned]
        if max((yield from together(works))) < _MOST_GRADIENT_ERROR / 2:
            engine.target = engine.quick


def tune(
    engine: Engine, group: Sequence[Explorer], stage: Stage, jumps: Jumps | None
) -> Work[Tuned]:
    """Give a group four chains, with one metric and one step size.

    The number of leapfrog steps is fixed within a chunk, so that a batch's work is known.
    """
    distinct = float(min(draw_count(group), METRIC_DRAWS))
    arguments = history(group, METRIC_DRAWS), distinct, Common(stage.probes)
    ((metric, widest),) = yield [engine.call(estimate_metric, *arguments, keep=1)]
    chains, chunks, duration = four_chains(group), [], stage.duration * widest

    level = Valleys.none(engine.target.dimensions.means)

    def with_step_size(step_size: float) -> Tuning:
        steps = min(stage.most_steps, duration / step_size) if math.isfinite(duration) else 1
        return Tuning(metric, float(step_size), float(steps), jumps, level)

    tuning = with_step_size(median(explorer.step_size for explorer in group))
    for rate in stage.rates:
        for _ in range(1 + _MOST_REPEATS):
            target_used = engine.target
            call = engine.advance(hmc.advance, chains, tuning, adapt=rate)
            ((chains, positions, statistics, step_sizes),) = yield [call]
            steps, step_size = tuning.steps, median(step_sizes)
            if step_size < _SUSPECT_STEP_SIZE:
                yield from _mend_gradient(engine, group, metric)
            if engine.target != target_used:  # this group or another found the gradient wrong
                tuning = with_step_size(max(step_size, FIRST_STEP_SIZE))
                continue
            tuning = with_step_size(step_size)
            if tuning.steps < _MOST_SHRINKING * steps:
                break
        chunks.append(Chunk(positions, statistics))
    return Tuned(chains, tuning, explorers_of(chains, chunks, step_sizes), float(widest))


def _moving(explorer: Explorer) -> bool:
    return any(chunk.statistics.acceptance[explorer.number].any() for chunk in explorer.chunks)


def _arrive(engine: Engine, group: Sequence[Explorer], jumps: Jumps | None) -> Work[Tuned]:
    for _ in range(1 + _MOST_REPEATS):
        tuned = yield from tune(engine, group, _ARRIVING, jumps)
        group = [explorer for explorer in tuned.explorers if _moving(explorer)]
        if tuned.widest < _ARRIVED or not group:
            break
    return tuned


def _moved(tuned: Sequence[Tuned]) -> list[Explorer]:
    explorers = [explorer for mode in tuned for explorer in mode.explorers if _moving(explorer)]
    if not explorers:
        raise FloatingPointError("No chain found a finite posterior density.")
    return explorers


def explore(
    engine: Engine, report: Callable[[str], None]
) -> Work[tuple[list[Explorer], Jumps | None]]:
    """Warmed-up chains from each optimum, and the jumps on which the starts disagree."""
    report("Searching for modes")
    groups = yield from _search(engine)
    starts = [start for group in groups for start in group]
    jumps = yield from find_jumps(engine, starts, _STARTS_APART)
    del starts  # their draws need not stay on the device
    report("Warming up")
    arrived = yield from together([_arrive(engine, group, jumps) for group in groups])
    groups = overlapping(_moved(arrived))
    del arrived
    tuned = yield from together([tune(engine, group, _EXPLORING, jumps) for group in groups])
    yield from _retry_quick_gradient(engine, tuned)
    return _moved(tuned), jumps
