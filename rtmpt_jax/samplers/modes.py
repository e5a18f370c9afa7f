"""Tell the posterior's modes apart, weigh them, and make the credible ones ready to sample."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import softmax

from rtmpt_jax.devices.calls import Call, Common, Each, Work, together
from rtmpt_jax.devices.pools import Held
from rtmpt_jax.samplers.chain import CHAINS, Chunk, Tuning
from rtmpt_jax.samplers.disagreements import find_jumps
from rtmpt_jax.samplers.engine import Engine, spaced
from rtmpt_jax.samplers.evidence import Bridge, Evidence, Region, anneal, log_ratios
from rtmpt_jax.samplers.explorers import Explorer, history, overlapping, spread
from rtmpt_jax.samplers.hmc import MAX_STEPS
from rtmpt_jax.samplers.jumps import Jumps
from rtmpt_jax.samplers.metric import METRIC_DRAWS
from rtmpt_jax.samplers.warmup import Stage, tune

LEAST_MASS = 0.01
_CHAINS_APART = 0.9  # in the sum of two chains' SDs, for one person's parameter to earn a jump
SCREENING = (150, 600)  # stages of annealing, for all modes and then for those in doubt
STAGES = (*SCREENING, 2400)  # and for the credible ones, if nothing weighs them after sampling
_RUNS = 4  # in each direction
_PROBES = 16
_DURATION = 2.0  # of a trajectory, in the widest posterior SD
_DURATION_GROWTH = 2.5  # at each retuning
_SHORTENING = 2  # while the step size is tuned, which depends little on the duration


class Mode(NamedTuple):
    chains: Held
    tuning: Tuning
    evidence: Evidence
    chunks: list[Chunk]


def masses(evidences: Sequence[Evidence]) -> Float[np.ndarray, " mode"]:
    return softmax([evidence.estimate for evidence in evidences])


def shared_out(
    evidences: Sequence[Evidence], length: int, count: int
) -> list[tuple[Int[np.ndarray, " pick"], Int[np.ndarray, " pick"]]]:
    """For each mode, the chains and draws of its share of ``count`` evenly spaced picks."""
    ends = np.round(np.cumsum(masses(evidences)) * count).astype(int)
    return [np.divmod(spaced(CHAINS * length, share), length) for share in np.diff(ends, prepend=0)]


def _weigh(
    engine: Engine, modes: list[Mode], groups: list[list[Explorer]], rounds: Sequence[int]
) -> Work[list[Mode]]:
    """Estimate each mode's mass, the more precisely the more it may matter."""
    found = yield [
        engine.call(log_ratios, history(group, METRIC_DRAWS), mode.tuning.metric)
        for group, mode in zip(groups, modes, strict=True)
    ]
    whitened, bridges = [draws for draws, _ in found], [Bridge.widest(ratio) for _, ratio in found]
    centres, sds = np.swapaxes([spread(group) for group in groups], 0, 1)

    def annealing(i: int, stages: int) -> Call:
        draws = whitened[i][np.tile(bridges[i].starts(_RUNS), 2)]
        each = map(Each, (engine.keys(2 * _RUNS), draws, np.repeat([True, False], _RUNS)))
        region, tuning = Region.of(i, centres, sds), modes[i].tuning._replace(jumps=None)
        return engine.call(anneal, *each, Common(stages), bridges[i].top, region, tuning)

    modes, in_doubt = list(modes), list(range(len(modes)))
    for stages in rounds:
        results = yield [annealing(i, stages) for i in in_doubt]
        runs = np.nan_to_num(results, nan=-1e30, neginf=-1e30)
        for i, (up, down) in zip(in_doubt, runs.reshape(-1, 2, _RUNS), strict=True):
            modes[i] = modes[i]._replace(evidence=bridges[i].evidence(up, down))
        estimate, error = np.array([mode.evidence for mode in modes]).T
        if stages != rounds[0]:
            error = np.zeros_like(error)
        bar = (estimate - error).max() + np.log(LEAST_MASS)
        in_doubt = [i for i in in_doubt if estimate[i] + error[i] > bar]
        if len(in_doubt) < 2:
            break
    return sorted(modes, key=lambda mode: -mode.evidence.estimate)


def settle(
    engine: Engine,
    explorers: list[Explorer],
    known: Jumps | None,
    retunings: int,
    stages: Sequence[int],
    report: Callable[[str], None],
) -> Work[tuple[list[Mode], list[Mode]]]:
    """The credible modes, heaviest first and ready to sample, and the negligible ones."""
    groups = overlapping(explorers)
    jumps = yield from find_jumps(engine, explorers, _CHAINS_APART, known, urgent=retunings > 0)
    # Chains that are copies of one explorer need longer to forget each other.
    rates = (0.5,) if min(map(len, groups)) >= CHAINS else (0.5, 0.25)
    stage = Stage(_PROBES, _DURATION * _DURATION_GROWTH**retunings / _SHORTENING, rates)
    tuned = yield from together([tune(engine, group, stage, jumps) for group in groups])
    modes = []
    for chains, tuning, *_ in tuned:
        steps = min(_SHORTENING * tuning.steps, MAX_STEPS)
        modes.append(Mode(chains, tuning._replace(steps=steps), Evidence(0.0, 0.0), []))
    if len(modes) > 1:
        report(f"Weighing {len(modes)} candidate modes")
        modes = yield from _weigh(engine, modes, groups, stages)
    credible = max(1, int((masses([mode.evidence for mode in modes]) >= LEAST_MASS).sum()))
    return modes[:credible], modes[credible:]
