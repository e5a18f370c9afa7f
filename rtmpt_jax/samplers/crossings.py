"""Have the chains crossed between each person's heavy modes often enough to weigh them?"""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from scipy.special import logit

from rtmpt_jax.devices.calls import Each, Work
from rtmpt_jax.samplers.chain import CHUNK, Chunk
from rtmpt_jax.samplers.engine import Engine, draws_at, spaced
from rtmpt_jax.samplers.jumps import Jumps, log_mass, side
from rtmpt_jax.target import Data, Jumping
from rtmpt_kernels.arrays import as_input
from rtmpt_kernels.fusion import each

_HEAVY = 0.1  # the lighter mode's share
_ESS_PER_CROSSING = 10  # of the goal; an ESS of 400 thus leaves a weight an error of at most 0.08
_ESTIMATE_DRAWS = 16


def sides(
    target: Jumping, draws: Float[Array, "draw coordinate"], jumps: Jumps, data: Data
) -> Bool[Array, "draw jump"]:
    def at(draw: Array) -> Array:
        people = target.people(draw.astype(float), data).T[jumps.person]
        return jax.vmap(side)(jumps.centre, jumps.scale, people) > 0

    return each(at, draws)


def log_odds(
    target: Jumping,
    key: PRNGKeyArray,
    draws: Float[Array, "draw coordinate"],
    jump: tuple[Array, ...],
    data: Data,
) -> Float[Array, " draw"]:
    """Of a jump's second side against its first, estimated at each draw."""
    estimate, draws = partial(log_mass, target, key), jnp.asarray(draws, float)
    turns = jnp.arange(2 * len(draws))
    masses = each(lambda turn: estimate(draws[turn // 2], jump, turn % 2, data), turns)
    return masses[1::2] - masses[::2]


def unsettled(
    engine: Engine, jumps: Jumps | None, chunks: Sequence[Chunk], ess: float, young: bool
) -> Work[list[int]]:
    """The jumps between two heavy modes that too few draws have crossed.

    The draws say whether both are heavy. While a run is ``young`` they may not have come to the
    second yet, so an estimate of its mass counts too.
    """
    if jumps is None or not jumps.used:
        return []
    by_chunk = yield [engine.call(sides, Each(chunk.positions), jumps) for chunk in chunks]
    second = np.concatenate(by_chunk, axis=1)[..., : int(jumps.used)]
    rare = np.diff(second, axis=1).sum((0, 1)) < ess / _ESS_PER_CROSSING
    heavy = np.abs(second.mean((0, 1)) - 0.5) < 0.5 - _HEAVY
    if young and len(unknown := np.flatnonzero(rare & ~heavy)):
        chain, draw = np.divmod(spaced(second[..., 0].size, _ESTIMATE_DRAWS), CHUNK * len(chunks))
        draws, (key,) = draws_at(chunks, 0, chain, draw), engine.keys(1)
        unweighed = [tuple(x[jump] for x in jumps[1:]) for jump in unknown]
        odds = yield [engine.call(log_odds, key, draws, jump) for jump in unweighed]
        heavy[unknown] = np.abs(np.median(np.nan_to_num(odds, nan=-1e3).clip(-1e3, 1e3), 1)) < (
            -logit(_HEAVY)
        )
    return np.flatnonzero(rare & heavy).tolist()


def favouring(jumps: Jumps, urgent: Sequence[int]) -> Jumps:
    """With copies of the urgent jumps in the table's free places, so that they are offered most."""
    used, size = int(jumps.used), len(jumps.person)
    rows = np.append(np.arange(used), np.resize(urgent, size - used))
    return Jumps(as_input(size), *(x[rows] for x in jumps[1:]))
