"""The run loop: sample in chunks until the goal is met or the budget is spent.

A `Run` is the whole state, and `proceed` makes the next one, so a run can stop and resume between
any two chunks and give the same draws.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from rtmpt_jax.devices.calls import Work, together
from rtmpt_jax.devices.pools import Held, fetch
from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.chain import CHAINS, CHUNK, Chunk, Sampler, Statistics
from rtmpt_jax.samplers.convergence import Goal, judge
from rtmpt_jax.samplers.crossings import favouring, unsettled
from rtmpt_jax.samplers.engine import Engine, draws_at
from rtmpt_jax.samplers.evidence import Evidence
from rtmpt_jax.samplers.explorers import Explorer, explorers_of, linked
from rtmpt_jax.samplers.jumps import Jumps
from rtmpt_jax.samplers.modes import STAGES, Mode, settle, shared_out
from rtmpt_jax.samplers.valleys import find_valleys
from rtmpt_jax.samplers.warmup import explore

CHECK_EVERY = 250  # draws
_DRAWS_PER_ESS = 6  # an easy posterior needs no more, so a modest goal gets an early check
MOST_DRAWS = 1000  # kept for each chain; beyond this the run thins
_POOR_ESS = 0.03  # for each iteration; below this the draws so far are better used as warm-up
_LENGTHENING = 1.75  # of the trajectories, once the first check shows that some values are slow
_LEAST_ACCEPTANCE = 0.1
_RETUNINGS = 2
MOST_DIVERGENT = 0.01  # of the trajectories; beyond this the step size is halved, at most
_HALVINGS = 4  # this often
_EASING = 1.5  # the step size falls by this much after a chunk with any divergence, at most
_EASINGS = 2  # this often, and only while more of all trajectories have diverged than this:
_RARE_DIVERGENCES = 0.001
_HOPELESS = 1.3  # in R-hat, after the last retuning and this many iterations:
_PATIENCE = 2000


def first_check(ess: float) -> int:
    """The draws of each chain after which a run with this goal is first judged."""
    likely = _DRAWS_PER_ESS * ess / CHAINS
    return int(np.clip(CHUNK * np.ceil(likely / CHUNK), 2 * CHUNK, CHECK_EVERY))


def joined(chunks: list[Chunk]) -> Chunk:
    """As one long chunk. They must be on the host."""
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *chunks)


def in_chunks(draws: Chunk) -> list[Chunk]:
    """The inverse of `joined`."""
    return [
        jax.tree.map(lambda x, first=first: x[:, first : first + CHUNK], draws)
        for first in range(0, draws.positions.shape[1], CHUNK)
    ]


class Run(NamedTuple):
    modes: list[Mode]
    """They advance in step."""
    negligible: list[tuple[Evidence, Float[np.ndarray, " coordinate"]]]
    """The log mass, relative to the heaviest mode, and the centre of each mode left out."""
    calls: int
    first_check: int = CHECK_EVERY
    thin: int = 1
    iterations: int = 0
    retunings: int = 0
    least_ess: float = 0.0
    r_hat: float = np.inf
    crossed: bool = False
    """Whether chains have come to link what were taken for separate modes."""
    met: bool = False
    careful: bool = False
    """Whether the gradient is the target's most accurate one."""
    halvings: int = 0
    easings: int = 0
    unsettled: Sequence[Sequence[int]] = ()
    """For each mode, the jumps between a person's heavy modes that are not yet weighed."""

    @property
    def length(self) -> int:
        return CHUNK * len(self.modes[0].chunks)

    def pooled(self, count: int) -> Held:
        """Evenly spaced positions from each mode, shared out by mass."""
        picks = shared_out([mode.evidence for mode in self.modes], self.length, count)
        chain, draw = map(np.concatenate, zip(*picks, strict=True))
        mode = np.repeat(np.arange(len(picks)), [len(picked) for picked, _ in picks])
        chunks = [chunk for sampled in self.modes for chunk in sampled.chunks]
        return draws_at(chunks, mode * len(self.modes[0].chunks), chain, draw)

    @property
    def divergences(self) -> int:
        chunks = [chunk for mode in self.modes for chunk in mode.chunks]
        return sum(int(chunk.statistics.divergences.sum()) for chunk in chunks)

    @property
    def divergent_share(self) -> float:
        return self.divergences / max(1, len(self.modes) * CHAINS * self.length * self.thin)

    @property
    def divergent(self) -> bool:
        return self.divergent_share > MOST_DIVERGENT

    @property
    def unsettled_people(self) -> list[int]:
        pairs = zip(self.modes, self.unsettled, strict=False)
        tables = [(mode.tuning.jumps, jump) for mode, jumps in pairs for jump in jumps]
        return sorted({int(table.person[jump]) for table, jump in tables if table is not None})

    @property
    def check_every(self) -> int:
        """A long run is checked more often, since its draws cost more."""
        return CHECK_EVERY if self.thin < 4 else 2 * CHUNK

    @property
    def at_check(self) -> bool:
        regular = self.length > 0 and self.length % self.check_every == 0
        return regular or self.length == self.first_check

    @property
    def stuck(self) -> bool:
        """A chain that never moves would pass for perfectly mixed."""
        rates = [[chunk.statistics.acceptance for chunk in mode.chunks] for mode in self.modes]
        return bool(np.mean(rates, axis=(1, 3)).min() < _LEAST_ACCEPTANCE)

    @property
    def hopeless(self) -> bool:
        """The chains sit in different places, and the longest trajectories do not link them."""
        tried = self.retunings == _RETUNINGS and self.length * self.thin >= _PATIENCE
        return tried and self.r_hat > _HOPELESS

    def finished(self, goal: Goal) -> bool:
        beyond_mending = self.hopeless or (self.halvings >= _HALVINGS and self.divergent)
        given_up = beyond_mending and self.iterations >= goal.least_iterations
        return self.at_check and (self.met or given_up or self.iterations >= goal.max_iterations)


def _halved(mode: Mode) -> Mode:
    draws = joined(fetch(mode.chunks))
    first, second = (jax.tree.map(lambda x, i=i: x[:, i::2], draws.statistics) for i in (0, 1))
    statistics = Statistics(
        second.means,
        (first.acceptance + second.acceptance) / 2,
        first.divergences + second.divergences,
        first.steps + second.steps,
        second.energy,
    )
    return mode._replace(chunks=in_chunks(Chunk(draws.positions[:, 1::2], statistics)))


def _with_more_steps(mode: Mode, factor: float) -> Mode:
    steps = float(min(factor * mode.tuning.steps, hmc.MAX_STEPS))
    return mode._replace(tuning=mode.tuning._replace(steps=steps))


def _with_smaller_steps(mode: Mode, factor: float) -> Mode:
    tuning = mode.tuning._replace(step_size=mode.tuning.step_size / factor)
    return _with_more_steps(mode._replace(tuning=tuning), factor)


def _with_urgent_jumps(mode: Mode, urgent: Sequence[int]) -> Mode:
    if not urgent or mode.tuning.jumps is None:
        return mode
    return mode._replace(tuning=mode.tuning._replace(jumps=favouring(mode.tuning.jumps, urgent)))


def _with_valleys_filled(mode: Mode, chunks: Sequence[Chunk]) -> Mode:
    means = np.concatenate([chain for chunk in chunks for chain in chunk.statistics.means])
    return mode._replace(tuning=mode.tuning._replace(valleys=find_valleys(means)))


def _explorers(modes: list[Mode]) -> list[Explorer]:
    return [
        explorer
        for mode in modes
        for explorer in explorers_of(
            mode.chains, mode.chunks, [float(mode.tuning.step_size)] * CHAINS
        )
    ]


def _crossed(modes: list[Mode]) -> bool:
    mode = np.repeat(np.arange(len(modes)), CHAINS)
    return len(modes) > 1 and bool((linked(_explorers(modes)) & (mode[:, None] != mode)).any())


@dataclass
class Runner:
    engine: Engine
    sampler: Sampler
    goal: Goal
    report: Callable[[str], None] = lambda stage: None
    stages: Sequence[int] = STAGES
    """Of the annealing that weighs modes."""

    def begin(self) -> Work[Run]:
        explorers, jumps = yield from explore(self.engine, self.report)
        run = Run([], [], 0, first_check(self.goal.ess))
        return (yield from self._settled(explorers, jumps, run))

    def _settled(self, explorers: list[Explorer], jumps: Jumps | None, run: Run) -> Work[Run]:
        kept, dropped = yield from settle(
            self.engine, explorers, jumps, run.retunings, self.stages, self.report
        )
        best = kept[0].evidence
        negligible = [
            (mode.evidence.relative_to(best), fetch(mode.tuning.metric).centre) for mode in dropped
        ]
        return run._replace(
            modes=[_with_smaller_steps(mode, 2**run.halvings) for mode in kept],
            negligible=run.negligible + negligible,
            calls=self.engine.calls,
            careful=self.engine.target == self.engine.target.careful,
            thin=1,
            easings=0,
            least_ess=0.0,
            r_hat=np.inf,
            crossed=False,
            unsettled=(),
        )

    def proceed(self, run: Run) -> Work[Run]:
        """Draw one more chunk, after mending or thinning if the last check called for it."""
        self.engine.calls = run.calls
        if run.careful:
            self.engine.target = self.engine.target.careful
        if run.at_check:
            run = yield from self._mended(run)
        results = yield [
            self.engine.advance(self.sampler, mode.chains, mode.tuning, run.thin)
            for mode in run.modes
        ]
        modes = [
            mode._replace(chains=chains, chunks=[*mode.chunks, Chunk(positions, statistics)])
            for mode, (chains, positions, statistics, _) in zip(run.modes, results, strict=True)
        ]
        has_diverged = any(mode.chunks[-1].statistics.divergences.any() for mode in modes)
        is_rare = run._replace(modes=modes).divergent_share <= _RARE_DIVERGENCES
        if run.easings < _EASINGS and has_diverged and not is_rare:
            modes = [_with_smaller_steps(mode, _EASING) for mode in modes]
            run = run._replace(easings=run.easings + 1)
            if run.length < 2 * CHUNK:  # so early, the draws are better counted as warm-up
                modes = [mode._replace(chunks=[]) for mode in modes]
        iterations = run.iterations + CHUNK * run.thin
        run = run._replace(modes=modes, calls=self.engine.calls, iterations=iterations, met=False)
        return (yield from self.checked(run)) if run.at_check else run

    def checked(self, run: Run) -> Work[Run]:
        verdicts = yield from together(
            [judge(self.engine, self.goal, mode.chunks) for mode in run.modes]
        )
        crossed = _crossed(run.modes)
        sound = all(v.met for v in verdicts) and not (crossed or run.stuck or run.divergent)
        young, pending = run.length * run.thin < _PATIENCE, []
        for mode in run.modes if sound else ():
            arguments = mode.tuning.jumps, mode.chunks, self.goal.ess, young
            pending.append((yield from unsettled(self.engine, *arguments)))
        return run._replace(
            met=sound and not any(pending),
            unsettled=pending,
            least_ess=min(verdict.least_ess for verdict in verdicts),
            r_hat=max(verdict.r_hat for verdict in verdicts),
            crossed=crossed,
        )

    def _mended(self, run: Run) -> Work[Run]:
        """Tune afresh if modes have met, or HMC is slow or diverges. Fill the valleys that the
        draws show, and thin if the store is full."""
        iterations = run.length * run.thin
        poor = (
            self.sampler is hmc.advance
            and run.retunings < _RETUNINGS
            and 2 * CHECK_EVERY <= iterations <= MOST_DRAWS
            and run.least_ess < min(_POOR_ESS * CHAINS * iterations, self.goal.ess / 2)
            and run.iterations + 2 * iterations <= self.goal.max_iterations
        )
        halve = run.divergent and run.halvings < _HALVINGS
        if poor or halve or run.crossed:
            self.report("Tuning again")
            modes = [m._replace(chains=fetch(m.chains)._replace(latent=())) for m in run.modes]
            run = run._replace(retunings=run.retunings + int(poor), halvings=run.halvings + halve)
            run = yield from self._settled(_explorers(modes), modes[0].tuning.jumps, run)
            chunks = [chunk for mode in modes for chunk in mode.chunks]
            return run._replace(modes=[_with_valleys_filled(mode, chunks) for mode in run.modes])
        if iterations == run.first_check and not run.retunings:
            run = run._replace(modes=[_with_more_steps(mode, _LENGTHENING) for mode in run.modes])
        if iterations <= _PATIENCE:
            run = run._replace(modes=[_with_valleys_filled(m, m.chunks) for m in run.modes])
        if run.unsettled:
            run = run._replace(modes=list(map(_with_urgent_jumps, run.modes, run.unsettled)))
        if run.length >= MOST_DRAWS:
            return run._replace(modes=[_halved(mode) for mode in run.modes], thin=2 * run.thin)
        return run

    def iterations_left(self, run: Run) -> float:
        """A guess, from the effective sample size at the last check."""
        so_far = run.length * run.thin
        regular = run.length // run.check_every * run.check_every * run.thin
        checked = max(regular, run.first_check)
        needed = checked * self.goal.ess / run.least_ess if run.least_ess else MOST_DRAWS
        next_check = regular + run.check_every * run.thin
        budget = self.goal.max_iterations - run.iterations
        return max(min(needed - so_far, budget), next_check - so_far)

    def complete(self) -> Work[Run]:
        run = yield from self.begin()
        while not run.finished(self.goal):
            run = yield from self.proceed(run)
        return run
