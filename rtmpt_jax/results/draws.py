"""What a fit keeps of its run: named draws, and the facts that its verdict rests on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, Float

from rtmpt_jax.family import Data, Family, Pointwise, Position, Quantities
from rtmpt_jax.hierarchy.schema import Arrays
from rtmpt_jax.problem import Problem
from rtmpt_jax.results.evaluator import Evaluator
from rtmpt_jax.samplers.chain import CHAINS
from rtmpt_jax.samplers.evidence import Evidence
from rtmpt_jax.samplers.modes import Mode, shared_out
from rtmpt_jax.samplers.run import Run, joined

_TRIAL_DRAWS = 200


class ModeDraws(NamedTuple):
    """One credible mode. All three data sets have the axes (chain, draw)."""

    posterior: xr.Dataset
    """In users' units."""
    parameters: xr.Dataset
    """All that the likelihood depends on, as `Problem.naming` names it."""
    statistics: xr.Dataset
    """The sampler's ``acceptance_rate``, ``divergences`` and ``n_steps``."""
    evidence: Evidence


class LightMode(NamedTuple):
    """A mode that was too light to sample."""

    centre: xr.Dataset
    evidence: Evidence
    """Relative to the heaviest mode."""


class Outcome(NamedTuple):
    """How the run ended; see `Run`."""

    iterations: int
    thin: int
    least_ess: float
    stuck: bool
    hopeless: bool
    crossed: bool
    unsettled_people: list[int]

    @classmethod
    def of(cls, run: Run) -> "Outcome":
        return cls._make(getattr(run, name) for name in cls._fields)


class Draws(NamedTuple):
    modes: list[ModeDraws]
    """Heaviest first."""
    light_modes: list[LightMode]
    outcome: Outcome

    @property
    def length(self) -> int:
        """The draws kept of each chain."""
        return self.modes[0].posterior.sizes["draw"]

    @property
    def divergences(self) -> int:
        return sum(int(mode.statistics["divergences"].sum()) for mode in self.modes)

    @property
    def divergent_share(self) -> float:
        return self.divergences / (len(self.modes) * CHAINS * self.length * self.outcome.thin)

    def pooled(self, problem: Problem, count: int) -> list[Arrays]:
        """The quantities at evenly spaced draws from each mode that has a share of ``count``."""
        picks = shared_out([mode.evidence for mode in self.modes], self.length, count)
        return [
            problem.naming.quantities(mode.parameters.isel(chain=_by_draw(c), draw=_by_draw(d)))
            for mode, (c, d) in zip(self.modes, picks, strict=True)
            if len(d)
        ]


def _by_draw(places: np.ndarray) -> xr.Variable:
    return xr.Variable("draw", places)


def concatenated(parts: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _read_out(family: Family, position: Position, data: Data) -> tuple[dict, Quantities]:
    quantities = family.quantities(position, data)
    return family.report(quantities, data), quantities


def _labelled(
    problem: Problem, evaluator: Evaluator, positions: Float[np.ndarray, "chain draw coordinate"]
) -> tuple[xr.Dataset, xr.Dataset]:
    """The posterior, and the named parameters."""
    chains, draws, size = positions.shape
    reported, quantities = (
        {name: x.reshape(chains, draws, *x.shape[1:]) for name, x in arrays.items()}
        for arrays in evaluator.over(_read_out, [positions.astype(np.float32).reshape(-1, size)])
    )
    return problem.catalogue.dataset(reported), problem.naming.named(quantities)


def _mode_draws(problem: Problem, evaluator: Evaluator, mode: Mode) -> ModeDraws:
    positions, told = joined(mode.chunks)
    values = {
        "acceptance_rate": told.acceptance,
        "divergences": told.divergences,
        "n_steps": told.steps,
    }
    statistics = xr.Dataset({name: (("chain", "draw"), x) for name, x in values.items()})
    return ModeDraws(*_labelled(problem, evaluator, positions), statistics, mode.evidence)


def draws_of_run(problem: Problem, evaluator: Evaluator, run: Run) -> Draws:
    light = [
        LightMode(_labelled(problem, evaluator, centre[None, None])[0], evidence)
        for evidence, centre in run.negligible
    ]
    modes = [_mode_draws(problem, evaluator, mode) for mode in run.modes]
    return Draws(modes, light, Outcome.of(run))


def pointwise(family: Family, quantities: dict[str, Array], data: Data) -> Pointwise:
    return family.pointwise(quantities, data)


def trial_stats(problem: Problem, evaluator: Evaluator, draws: Draws) -> pd.DataFrame:
    """Each trial's influence, which is the posterior variance of its log-likelihood, and its
    probability of being a contaminant."""
    sums, chosen = np.zeros((3, len(problem.order))), draws.pooled(problem, _TRIAL_DRAWS)
    for values, share in evaluator.pieces(pointwise, [concatenated(chosen)], size=10):
        sums += [values.sum(0), (values**2).sum(0), share.sum(0)]
    mean, square, share = sums[:, np.argsort(problem.order)] / _TRIAL_DRAWS
    return pd.DataFrame({"influence": (square - mean**2).clip(0), "contaminant": share})
