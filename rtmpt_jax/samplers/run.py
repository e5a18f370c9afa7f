"""The run loop: sample in chunks until the goal is met or the budget is spent.

A `Run` is the whole state, and `proceed` makes the next one, so a run can stop and resume between
any two chunks and give the same draws.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from rtmpt_jax.samplers import hmc, modes
from rtmpt_jax.samplers.chain import CHUNK, Draws, Sampler
from rtmpt_jax.samplers.engine import Engine, History, joined
from rtmpt_jax.samplers.evidence import Evidence
from rtmpt_jax.samplers.modes import CHAINS, Explorer, Mode

CHECK_EVERY = 250  # draws
_DRAWS_PER_ESS = 6  # an easy posterior needs no more, so a modest goal gets an early check
MOST_DRAWS = 1000  # kept for each chain; beyond this the run thins
_POOR_ESS = 0.03  # for each iteration; below this the draws so far are better used as warm-up
_LEAST_ACCEPTANCE = 0.1
_RETUNINGS = 2
_HOPELESS = 1.3  # in R-hat, after the last retuning and this many iterations:
_PATIENCE = 2000

Positions = Float[Array, "chain draw coordinate"]


class Verdict(NamedTuple):
    met: bool
    least_ess: float
    """Over the population parameters, as is the largest R-hat."""
    r_hat: float


class Goal(NamedTuple):
    judge: Callable[[Positions], Verdict]
    ess: float
    max_iterations: int
    """For each chain, not counting the first warm-up."""
    least_iterations: int = 0
    """Before these, even a hopeless run goes on."""


class Run(NamedTuple):
    modes: list[Mode]
    chunks: list[list[Draws]]
    """For each mode, pieces with leading axes (chain, draw). Modes advance in step."""
    negligible: list[tuple[Evidence, Float[Array, " coordinate"]]]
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

    @property
    def length(self) -> int:
        return sum(piece.steps.shape[1] for piece in self.chunks[0])

    def draws(self, mode: int) -> Draws:
        return joined(self.chunks[mode], axis=1)

    def pooled(self, count: int | None = None) -> list[History]:
        """Evenly spaced draws from each mode, shared out by mass. By default as many as one has."""
        shares = np.cumsum(modes.masses([mode.evidence for mode in self.modes]))
        ends = np.round(shares * (count or CHAINS * self.length))
        parts = []
        for mode, own in enumerate(np.diff(ends, prepend=0).astype(int)):
            draws = self.draws(mode).position
            flat = draws.reshape(-1, draws.shape[-1])
            parts.append(flat[np.linspace(0, len(flat) - 1, own).round().astype(int)])
        return parts

    @property
    def divergences(self) -> int:
        return sum(int(piece.divergences.sum()) for pieces in self.chunks for piece in pieces)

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
        rates = [joined([piece.acceptance for piece in pieces], 1) for pieces in self.chunks]
        return any(rate.mean(1).min() < _LEAST_ACCEPTANCE for rate in rates)

    @property
    def hopeless(self) -> bool:
        """The chains sit in different places, and the longest trajectories do not link them."""
        tried = self.retunings == _RETUNINGS and self.length * self.thin >= _PATIENCE
        return tried and self.r_hat > _HOPELESS

    def finished(self, goal: Goal) -> bool:
        given_up = self.hopeless and self.iterations >= goal.least_iterations
        return self.at_check and (self.met or given_up or self.iterations >= goal.max_iterations)


def _halved(draws: Draws) -> Draws:
    first, second = (jax.tree.map(lambda x, i=i: x[:, i::2], draws) for i in (0, 1))
    return Draws(
        second.position,
        (first.acceptance + second.acceptance) / 2,
        first.divergences + second.divergences,
        first.steps + second.steps,
    )


@dataclass
class Runner:
    engine: Engine
    sampler: Sampler
    goal: Goal
    report: Callable[[str], None] = lambda stage: None

    def begin(self) -> Run:
        likely = _DRAWS_PER_ESS * self.goal.ess / CHAINS
        first_check = int(np.clip(CHUNK * np.ceil(likely / CHUNK), 2 * CHUNK, CHECK_EVERY))
        explorers = modes.explore(self.engine, self.report)
        return self._settled(explorers, Run([], [], [], 0, first_check))

    def _settled(self, explorers: list[Explorer], run: Run) -> Run:
        kept, dropped = modes.settle(self.engine, explorers, run.retunings, self.report)
        best = kept[0].evidence
        negligible = [
            (
                Evidence(
                    m.evidence.estimate - best.estimate, np.hypot(m.evidence.error, best.error)
                ),
                m.tuning.metric.centre,
            )
            for m in dropped
        ]
        return run._replace(
            modes=kept,
            chunks=[[] for _ in kept],
            negligible=run.negligible + negligible,
            calls=self.engine.calls,
            thin=1,
            least_ess=0.0,
            r_hat=np.inf,
            crossed=False,
        )

    def proceed(self, run: Run) -> Run:
        """Draw one more chunk, after mending or thinning if the last check called for it."""
        self.engine.calls = run.calls
        if run.at_check:
            run = self._mended(run)
        chains = [chain for mode in run.modes for chain in mode.chains]
        tunings = [mode.tuning for mode in run.modes for _ in mode.chains]
        chains, draws, _ = self.engine.advance(self.sampler, chains, tunings, run.thin)
        own = [slice(i * CHAINS, (i + 1) * CHAINS) for i in range(len(run.modes))]
        rows = [jax.tree.map(lambda x: x[None], part) for part in draws]
        run = run._replace(
            modes=[mode._replace(chains=chains[i]) for mode, i in zip(run.modes, own, strict=True)],
            chunks=[[*old, joined(rows[i])] for old, i in zip(run.chunks, own, strict=True)],
            calls=self.engine.calls,
            iterations=run.iterations + CHUNK * run.thin,
            met=False,
        )
        return self.checked(run) if run.at_check else run

    def checked(self, run: Run) -> Run:
        verdicts = [self.goal.judge(run.draws(i).position) for i in range(len(run.modes))]
        crossed = self._crossed(run)
        return run._replace(
            met=all(verdict.met for verdict in verdicts) and not (crossed or run.stuck),
            least_ess=min(verdict.least_ess for verdict in verdicts),
            r_hat=max(verdict.r_hat for verdict in verdicts),
            crossed=crossed,
        )

    def _crossed(self, run: Run) -> bool:
        if len(run.modes) == 1:
            return False
        histories = [h for i in range(len(run.modes)) for h in run.draws(i).position]
        groups = modes.overlapping(self.engine, histories)
        return any(len({chain // CHAINS for chain in group}) > 1 for group in groups)

    def _mended(self, run: Run) -> Run:
        """Tune afresh if modes have met or HMC mixes poorly; thin if the store is full."""
        iterations = run.length * run.thin
        poor = (
            self.sampler is hmc.advance
            and run.retunings < _RETUNINGS
            and 2 * CHECK_EVERY <= iterations <= MOST_DRAWS
            and run.least_ess < min(_POOR_ESS * CHAINS * iterations, self.goal.ess / 2)
            and run.iterations + 2 * iterations <= self.goal.max_iterations
        )
        if poor or run.crossed:
            self.report("Tuning again")
            explorers = [
                Explorer(chain, history, float(mode.tuning.step_size), mode.tuning.jumps)
                for i, mode in enumerate(run.modes)
                for chain, history in zip(mode.chains, run.draws(i).position, strict=True)
            ]
            return self._settled(explorers, run._replace(retunings=run.retunings + poor))
        if run.length >= MOST_DRAWS:
            halves = [[_halved(run.draws(i))] for i in range(len(run.modes))]
            return run._replace(chunks=halves, thin=2 * run.thin)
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

    def complete(self) -> Run:
        run = self.begin()
        while not run.finished(self.goal):
            run = self.proceed(run)
        return run
