"""Warm-up: find the posterior's modes, weigh them, and tune four chains in each credible one."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.chain import Chain, Tuning
from rtmpt_jax.samplers.disagreements import find_jumps
from rtmpt_jax.samplers.engine import Engine, History, joined, spaced
from rtmpt_jax.samplers.evidence import Bridge, Evidence, anneal, log_ratios
from rtmpt_jax.samplers.jumps import Jumps
from rtmpt_jax.samplers.metric import Metric
from rtmpt_jax.samplers.search import climb, representatives

CHAINS = 4
STARTS = 16
LEAST_MASS = 0.01
_SAME_OPTIMUM = 0.35  # in every population mean, on its link scale
_SEPARATION = 2.5  # in the sum of two chains' SDs, for some population mean
_CHAINS_APART = 0.9  # likewise for some parameter of one person, to earn a jump
_STARTS_APART = 1.5  # more, since the search understates SDs
_STAGES = (150, 600, 2400)  # of annealing: for all modes, those in doubt, and credible ones
_RUNS = 4  # in each direction
_DURATION = 2.0  # of a trajectory, in the widest posterior SD
_REACH_GROWTH = 2.5  # of that duration, at each retuning


class Explorer(NamedTuple):
    """A warmed-up chain, with its recent draws."""

    chain: Chain
    history: History
    step_size: float
    jumps: Jumps | None
    """The same for all chains of a fit."""


class Mode(NamedTuple):
    chains: list[Chain]
    tuning: Tuning
    evidence: Evidence


def masses(evidences: Sequence[Evidence]) -> Float[np.ndarray, " mode"]:
    return softmax([evidence.estimate for evidence in evidences])


def _tuning(metric: Metric, step_size: float, reach: float, jumps: Jumps | None) -> Tuning:
    duration: Any = np.float64(_DURATION * reach * float(metric.widest))
    size: Any = np.float64(step_size)
    return Tuning(metric, size, duration, jumps)


def _components(linked: np.ndarray) -> list[list[int]]:
    count, label = connected_components(linked, directed=False)
    return [np.flatnonzero(label == group).tolist() for group in range(count)]


def overlapping(engine: Engine, histories: Sequence[History]) -> list[list[int]]:
    """Group the histories that no population mean separates."""
    means = [history[:, : engine.family.dimensions.means] for history in histories]
    centre, sd = np.array([m.mean(0) for m in means]), np.array([m.std(0) for m in means])
    gap = np.abs(centre[:, None] - centre)
    return _components((gap <= _SEPARATION * (sd[:, None] + sd)).all(-1))


def _search(engine: Engine) -> list[list[History]]:
    """For each distinct optimum, the draws of the starts that reached it."""
    climbed = engine.random(climb, [()] * STARTS)
    centres = np.array([draws[:, : engine.family.dimensions.means].mean(0) for draws in climbed])
    usable = np.flatnonzero(np.isfinite(centres).all(1))
    if not len(usable):
        raise FloatingPointError("No starting point has a finite posterior density.")
    gap = np.abs(centres[usable, None] - centres[usable]).max(-1)
    nearest = gap[:, representatives(gap > _SAME_OPTIMUM)].argmin(1)
    return [[climbed[start] for start in usable[nearest == i]] for i in np.unique(nearest)]


def explore(engine: Engine, report: Callable[[str], None]) -> list[Explorer]:
    """Search from dispersed starts, and warm up a chain of its own from each find.

    Chains in one place share a metric.
    """
    report("Searching for modes")
    optima = _search(engine)
    jumps = find_jumps(engine, [draws for starts in optima for draws in starts], _STARTS_APART)
    # One start from each optimum, and further ones in turn until there are four.
    ranked = sorted((rank, i) for i, starts in enumerate(optima) for rank in range(len(starts)))
    rank, optimum = np.array(ranked[: max(CHAINS, len(optima))]).T
    histories = [optima[i][own] for own, i in zip(rank, optimum, strict=True)]
    groups = _components(optimum[:, None] == optimum)
    unknown: Any = np.float64(-np.inf)
    chains = [Chain(history[0].astype(np.float64), unknown) for history in histories]
    sizes = [0.1] * len(chains)
    report("Warming up")
    for chunks in (1, 2):
        pooled = [joined([histories[i] for i in group]) for group in groups]
        shared = zip(groups, engine.metrics(pooled, probes=4 * chunks), strict=True)
        own = {i: metric for group, metric in shared for i in group}
        metrics, recent = [own[i] for i in range(len(chains))], []
        for chunk in range(chunks):
            tunings = [_tuning(m, size, 0.5, jumps) for m, size in zip(metrics, sizes, strict=True)]
            chains, draws, sizes = engine.advance(hmc.advance, chains, tunings, adapt=0.4**chunk)
            recent.append([part.position for part in draws])
        histories = joined(recent)
        groups = overlapping(engine, histories)
    explorers = [Explorer(*own, jumps) for own in zip(chains, histories, sizes, strict=True)]
    moving = [e for e in explorers if np.isfinite(e.chain.log_density)]
    if not moving:
        raise FloatingPointError("No chain found a finite posterior density.")
    return moving


def _pool(engine: Engine, groups: list[list[Explorer]], retunings: int, chunks: int) -> list[Mode]:
    """Give each group four chains, with one metric and one step size."""
    histories = [[explorer.history for explorer in group] for group in groups]
    metrics = engine.metrics([joined(own) for own in histories], probes=32)
    everyone = [history for own in histories for history in own]
    jumps = find_jumps(engine, everyone, _CHAINS_APART, groups[0][0].jumps, urgent=retunings > 0)
    reach = _REACH_GROWTH**retunings
    sizes = np.array([np.median([explorer.step_size for explorer in group]) for group in groups])
    # Spread the picks, so that a group found in several places keeps chains in each.
    ordered = [sorted(group, key=lambda e: float(e.history[:, 0].mean())) for group in groups]
    chains = [
        group[round(place)].chain._replace(latent=())
        for group in ordered
        for place in np.linspace(0, len(group) - 1, CHAINS)
    ]
    for chunk in range(chunks):
        tunings = [_tuning(m, size, reach, jumps) for m, size in zip(metrics, sizes, strict=True)]
        each = [tuning for tuning in tunings for _ in range(CHAINS)]
        chains, _, adapted = engine.advance(hmc.advance, chains, each, adapt=0.5 ** (chunk + 1))
        sizes = np.exp(np.log(adapted).reshape(-1, CHAINS).mean(1))
    tunings = [_tuning(m, size, reach, jumps) for m, size in zip(metrics, sizes, strict=True)]
    return [
        Mode(chains[i * CHAINS : (i + 1) * CHAINS], tuning, Evidence(0.0, 0.0))
        for i, tuning in enumerate(tunings)
    ]


def _weigh(engine: Engine, modes: list[Mode], histories: list[History]) -> list[Mode]:
    """Estimate each mode's mass, the more precisely the more it may matter."""
    pairs = zip(histories, modes, strict=True)
    own = [(spaced(history), mode.tuning.metric, engine.data) for history, mode in pairs]
    white, ratios = zip(*engine.device.map(log_ratios, engine.family, own), strict=True)
    bridges = [Bridge.widest(np.asarray(ratio)) for ratio in ratios]
    modes, in_doubt = list(modes), list(range(len(modes)))
    for stages in _STAGES:
        lanes = [
            (white[i][start], np.bool_(upward), np.int64(stages), bridges[i].top, modes[i].tuning)
            for i in in_doubt
            for upward in (True, False)
            for start in bridges[i].starts(_RUNS)
        ]
        runs = np.nan_to_num(engine.random(anneal, lanes, stages), nan=-1e30, neginf=-1e30)
        for i, (up, down) in zip(in_doubt, runs.reshape(-1, 2, _RUNS), strict=True):
            modes[i] = modes[i]._replace(evidence=bridges[i].evidence(up, down))
        estimate, error = np.array([mode.evidence for mode in modes]).T
        error *= stages == _STAGES[0]
        bar = (estimate - error).max() + np.log(LEAST_MASS)
        in_doubt = [i for i in in_doubt if estimate[i] + error[i] > bar]
        if len(in_doubt) < 2:
            break
    return sorted(modes, key=lambda mode: -mode.evidence.estimate)


def settle(
    engine: Engine, explorers: list[Explorer], retunings: int, report: Callable[[str], None]
) -> tuple[list[Mode], list[Mode]]:
    """The credible modes, heaviest first and ready to sample, and the negligible ones."""
    members = overlapping(engine, [explorer.history for explorer in explorers])
    groups = [[explorers[i] for i in group] for group in members]
    # Chains that are copies of one explorer need longer to forget each other.
    modes = _pool(engine, groups, retunings, 1 if min(map(len, groups)) >= CHAINS else 2)
    if len(modes) > 1:
        report(f"Weighing {len(modes)} candidate modes")
        modes = _weigh(engine, modes, [joined([e.history for e in group]) for group in groups])
    credible = max(1, int((masses([mode.evidence for mode in modes]) >= LEAST_MASS).sum()))
    return modes[:credible], modes[credible:]
