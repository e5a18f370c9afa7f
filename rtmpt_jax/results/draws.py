"""What a fit keeps of its run: named draws, and the facts that its verdict rests on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float

from rtmpt_jax.models.bound import BoundModel
from rtmpt_jax.results.evaluator import Evaluator
from rtmpt_jax.samplers.chain import CHAINS
from rtmpt_jax.samplers.evidence import Evidence
from rtmpt_jax.samplers.modes import Mode, shared_out
from rtmpt_jax.samplers.run import Run, joined
from rtmpt_jax.target import Data, ParameterValues, Pointwise, Position, Target
from rtmpt_kernels.arrays import as_input

_TRIAL_DRAWS = 200


class ModeDraws(NamedTuple):
    """One credible mode. All three data sets have the axes (chain, draw)."""

    posterior: xr.Dataset
    """In users' units."""
    parameters: xr.Dataset
    """All that the likelihood depends on, as `Schema` names it."""
    statistics: xr.Dataset
    """The sampler's ``acceptance_rate``, ``divergences`` and ``n_steps``, and HMC's ``energy``."""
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

    def whole(self, bound: BoundModel) -> list[ParameterValues]:
        """All of each mode's parameters, chain after chain."""
        return [bound.schema.values(chain_after_chain(mode.parameters)) for mode in self.modes]

    def pooled(self, bound: BoundModel, count: int) -> list[ParameterValues]:
        """The parameters at evenly spaced draws from each mode that has a share of ``count``."""
        picks = shared_out([mode.evidence for mode in self.modes], self.length, count)
        return [
            bound.schema.values(mode.parameters.isel(chain=_by_draw(c), draw=_by_draw(d)))
            for mode, (c, d) in zip(self.modes, picks, strict=True)
            if len(d)
        ]


def _by_draw(places: np.ndarray) -> xr.Variable:
    return xr.Variable("draw", places)


def chain_after_chain(draws: xr.Dataset) -> xr.Dataset:
    """Along the one axis ``draw``."""
    chain, draw = np.indices((draws.sizes["chain"], draws.sizes["draw"])).reshape(2, -1)
    return draws.isel(chain=_by_draw(chain), draw=_by_draw(draw))


def concatenated(parts: Sequence[ParameterValues]) -> ParameterValues:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def _read_out(target: Target, position: Position, data: Data) -> tuple[dict, ParameterValues]:
    parameters = target.parameters(position, data)
    return target.report(parameters, data), parameters


def _rounded_to_float32(values: Any) -> Any:
    """In their own type. The positions are no more precise, and a file takes half the room."""
    return jax.tree.map(lambda x: x.astype(np.float32).astype(x.dtype), values)


def _labelled(
    bound: BoundModel, evaluator: Evaluator, positions: Float[np.ndarray, "chain draw coordinate"]
) -> tuple[xr.Dataset, xr.Dataset]:
    """The posterior, and the named parameters."""
    chains, draws, size = positions.shape
    rows = positions.astype(np.float32).reshape(-1, size)
    flat = evaluator.without_trials().over(_read_out, [rows])
    reported, parameters = jax.tree.map(lambda x: x.reshape(chains, draws, *x.shape[1:]), flat)
    if "category" in bound.explained:  # a regression's shift could be rounded past a time
        parameters = parameters._replace(effects=_rounded_to_float32(parameters.effects))
    return bound.estimands.dataset(_rounded_to_float32(reported)), bound.schema.named(parameters)


def _mode_draws(bound: BoundModel, evaluator: Evaluator, mode: Mode) -> ModeDraws:
    positions, told = joined(mode.chunks)
    values = {
        "acceptance_rate": told.acceptance,
        "divergences": told.divergences,
        "n_steps": told.steps,
    }
    if np.isfinite(told.energy).any():
        values["energy"] = as_input(np.where(np.isfinite(told.energy), told.energy, np.nan))
    statistics = xr.Dataset({name: (("chain", "draw"), x) for name, x in values.items()})
    return ModeDraws(*_labelled(bound, evaluator, positions), statistics, mode.evidence)


def draws_of_run(bound: BoundModel, evaluator: Evaluator, run: Run) -> Draws:
    light = [
        LightMode(_labelled(bound, evaluator, centre[None, None])[0], evidence)
        for evidence, centre in run.negligible
    ]
    modes = [_mode_draws(bound, evaluator, mode) for mode in run.modes]
    return Draws(modes, light, Outcome.of(run))


def pointwise(target: Target, parameters: ParameterValues, data: Data) -> Pointwise:
    return target.pointwise(parameters, data)


def trial_stats(bound: BoundModel, evaluator: Evaluator, draws: Draws) -> pd.DataFrame:
    """Each trial's influence, which is the posterior variance of its log-likelihood, and its
    probability of being a contaminant."""
    sums, chosen = np.zeros((3, len(bound.order))), draws.pooled(bound, _TRIAL_DRAWS)
    for values, share in evaluator.pieces(pointwise, [concatenated(chosen)], size=10):
        sums += [values.sum(0), (values**2).sum(0), share.sum(0)]
    mean, square, share = sums[:, np.argsort(bound.order)] / _TRIAL_DRAWS
    return pd.DataFrame({"influence": (square - mean**2).clip(0), "contaminant": share})
