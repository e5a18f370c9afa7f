"""The one rule by which fits and studies stop."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rtmpt_jax.devices.calls import Call, Each, Work, result_of
from rtmpt_jax.devices.pools import Resident, pick
from rtmpt_jax.estimands import Selection
from rtmpt_jax.samplers import mixing
from rtmpt_jax.samplers.chain import CHAINS, CHUNK, Chunk
from rtmpt_jax.samplers.engine import Engine
from rtmpt_jax.target import Data, Position, Target
from rtmpt_kernels.fusion import each

MOST_R_HAT_ELSEWHERE = 1.05
_BLOCK = 32  # parameters judged at once, so that one compiled step serves every model


class Goal(NamedTuple):
    watched: Selection
    """The parameters that must reach ``ess`` and ``r_hat``."""
    others: Selection
    """Those that need only an R-hat of `MOST_R_HAT_ELSEWHERE`, or ``r_hat`` if that is looser."""
    ess: float
    r_hat: float
    max_iterations: int
    """For each chain, not counting the first warm-up."""
    least_iterations: int = 0
    """Before these, even a hopeless run goes on."""


class Verdict(NamedTuple):
    met: bool
    least_ess: float
    """Over the watched parameters, as is the largest R-hat."""
    r_hat: float


def selected(
    static: tuple[Target, Selection], positions: Float[Array, "draw coordinate"], data: Data
) -> Float[Array, "draw parameter"]:
    """In users' units."""
    target, selection = static

    def at(position: Position) -> Array:
        return selection(target.report(target.parameters(position.astype(float), data), data))

    return each(at, positions)


def in_blocks(
    static: tuple[Target, Selection], positions: Float[Array, "draw coordinate"], data: Data
) -> tuple[Float[Array, "draw block parameter"]]:
    values = selected(static, positions, data)
    filled = jnp.pad(values, ((0, 0), (0, -values.shape[1] % _BLOCK)), mode="edge")
    return (filled.reshape(len(values), -1, _BLOCK),)


def _mixing(
    engine: Engine, selection: Selection, chunks: Sequence[Chunk], with_ess: bool
) -> Work[tuple[float, float]]:
    """Draws on the host are judged there, since a step would compile anew for each length."""
    static = engine.target, selection
    values = yield [
        engine.call(in_blocks, Each(chunk.positions), static=static, keep=1) for chunk in chunks
    ]
    block, chain, draw = np.ogrid[: -(-selection.size // _BLOCK), :CHAINS, : CHUNK * len(chunks)]
    draws = pick([of_chunk for (of_chunk,) in values], draw // CHUNK, chain, draw % CHUNK, block)
    if isinstance(draws, Resident):
        ess, r_hat = yield from result_of(Call(mixing.worst_mixing, None, (Each(draws),)))
    else:
        draws = np.concatenate(draws, axis=-1)[..., : selection.size]
        ess, r_hat = mixing.ess_bulk(draws) if with_ess else np.nan, mixing.r_hat(draws)
    return float(np.min(ess)), float(np.max(r_hat))


def judge(engine: Engine, goal: Goal, chunks: Sequence[Chunk]) -> Work[Verdict]:
    """The draws of one mode."""
    ess, r_hat = yield from _mixing(engine, goal.watched, chunks, with_ess=True)
    met = ess >= goal.ess and r_hat <= goal.r_hat
    if met and goal.others.size:
        _, elsewhere = yield from _mixing(engine, goal.others, chunks, with_ess=False)
        met = elsewhere <= max(goal.r_hat, MOST_R_HAT_ELSEWHERE)
    return Verdict(met, ess, r_hat)
