"""Hamiltonian Monte Carlo with a cheap gradient and an exact accept step.

Trajectories need the exact density only at their end. Their lengths vary about a tuned mean, in a
fixed order that all chains share, so that a batch keeps in step. The leapfrog runs in float32 on
the displacement from the current point.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc.proposal import safe_energy_diff, static_binomial_sampling
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from rtmpt_jax.samplers import jumps
from rtmpt_jax.samplers.chain import CHUNK, Advanced, Chain, Statistics, Tuning
from rtmpt_jax.samplers.metric import Metric
from rtmpt_jax.samplers.valleys import Valleys
from rtmpt_jax.target import Data, Jumping, Position, Proposal, Scalar, Target
from rtmpt_kernels.fusion import in_precision, materialize
from rtmpt_kernels.lockstep import batched_like, longest

MAX_STEPS = 1000
_TARGET_ACCEPTANCE = 0.8
_DIVERGENCE = 1000.0
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fill the unit interval evenly


def _kinetic_energy(momentum: Position) -> Scalar:
    return (momentum**2).sum() / 2


def whitened_gradient(
    target: Target, metric: Metric, origin: Position, data: Data, valleys: Valleys | None = None
) -> Callable[[Position], Position]:
    """The gradient as a function of the whitened displacement from ``origin``."""
    low = origin.astype(jnp.float32)

    def gradient(displacement: Position) -> Position:
        position = materialize(low + metric.unwhiten(displacement))
        slope = target.approximate_gradient(position, data)
        if valleys is not None:
            slope += in_precision(valleys, slope.dtype).slope(position)
        return metric.pull_back(materialize(slope))

    return gradient


def fresh_momentum(key: PRNGKeyArray, size: int) -> Position:
    return jax.random.normal(key, (size,), jnp.float32)


def trajectory(
    first: Position,
    gradient: Callable[[Position], Position],
    step_size: Scalar,
    steps: Int[Array, ""],
) -> tuple[Position, Scalar]:
    """The displacement after some leapfrog steps from a momentum, and the gain in kinetic energy.

    A trajectory that blew up has infinite gain and no displacement, so that no time is spent on
    the density of wild parameters. The test for that is the same in both directions of time.
    """
    step_size = jnp.asarray(step_size, jnp.float32)

    def leapfrog(i: Array, state: tuple[Position, Position]) -> tuple[Position, Position]:
        """The first and last kicks are halves. After them the chain waits for the batch."""
        displacement, momentum = state
        kick = jnp.where((i == 0) | (i == steps), step_size / 2, step_size)
        momentum = jnp.where(i <= steps, momentum + kick * gradient(displacement), momentum)
        return displacement + jnp.where(i < steps, step_size, 0) * momentum, momentum

    with jax.named_scope("leapfrog"):
        start = batched_like(jnp.zeros_like(first), first), first
        displacement, last = jax.lax.fori_loop(0, longest(steps) + 1, leapfrog, start)
    gain = _kinetic_energy(last.astype(float)) - _kinetic_energy(first.astype(float))
    sound = (jnp.abs(gain) < _DIVERGENCE + len(first)) & jnp.isfinite(displacement).all()
    return jnp.where(sound, displacement, 0).astype(float), jnp.where(sound, gain, jnp.inf)


def length_jitter(iteration: Int[Array, "*iteration"]) -> Float[Array, "*iteration"]:
    """A trajectory's length as a share of the mean, from a half to one and a half."""
    return 0.5 + (iteration + 1) * _GOLDEN % 1


class Transition(NamedTuple):
    acceptance: Scalar
    diverged: Bool[Array, ""]
    steps: Int[Array, ""]
    energy: Scalar


def accept_or_reject(
    target: Target, key: PRNGKeyArray, chain: Chain, proposal: Proposal, data: Data
) -> tuple[Chain, Scalar]:
    """The chain after a Metropolis-Hastings decision, and the log ratio that it rested on."""
    moved = Chain(proposal.position, target.log_density(proposal.position, data))
    surplus = safe_energy_diff(-chain.log_density, -proposal.correction - moved.log_density)
    chain, _ = static_binomial_sampling(key, surplus, chain, moved)
    return chain, surplus


def _trajectory_end(
    target: Target,
    key: PRNGKeyArray,
    chain: Chain,
    tuning: Tuning,
    steps: Int[Array, ""],
    data: Data,
) -> tuple[Proposal, Scalar]:
    """With the valleys filled. Also the energy at its start."""
    jitter_key, momentum_key = jax.random.split(key)
    scale = 0.4 + 0.8 * jnp.sqrt(jax.random.uniform(jitter_key))  # small steps leave narrow places
    valleys, momentum = tuning.valleys, fresh_momentum(momentum_key, len(chain.position))
    gradient = whitened_gradient(target, tuning.metric, chain.position, data, valleys)
    displacement, gain = trajectory(momentum, gradient, tuning.step_size * scale, steps)
    position = materialize(chain.position + tuning.metric.unwhiten(displacement))
    correction = valleys.filling(position) - valleys.filling(chain.position) - gain
    energy = _kinetic_energy(momentum.astype(float)) - chain.log_density
    return Proposal(position, correction), energy


class _Moves(NamedTuple):
    """An iteration under way."""

    turn: Int[Array, ""]
    jump_waits: Bool[Array, ""]
    """These two are the same in a whole batch."""
    chain: Chain
    travels: Bool[Array, ""]
    """Whether it needs another trajectory."""
    made: Transition


def _moved(
    target: Target,
    key: PRNGKeyArray,
    chain: Chain,
    tuning: Tuning,
    iteration: Int[Array, ""],
    data: Data,
) -> tuple[Chain, Transition]:
    """Trajectories until a position is kept, and then a jump if one is due.

    All are turns of one loop, so that the exact density compiles once. The acceptance and the
    energy that it reports are the first trajectory's.
    """
    steps = jnp.ceil(tuning.steps * length_jitter(iteration)).astype(jnp.int32)
    table = tuning.jumps if isinstance(target, Jumping) else None
    due = jnp.array(False) if table is None else jumps.is_due(table, iteration)

    def propose(key: PRNGKeyArray, chain: Chain, is_trajectory: Array) -> tuple[Proposal, Scalar]:
        end = partial(_trajectory_end, target, key, chain, tuning, steps, data)
        if table is None or not isinstance(target, Jumping):
            return end()
        offer = partial(jumps.offer, target, key, chain.position, table, due, data)
        with jax.named_scope("jump"):
            return jax.lax.cond(is_trajectory, end, lambda: (offer(), jnp.zeros(())))

    def move(moves: _Moves) -> _Moves:
        turn, jump_waits, chain, travels, made = moves
        propose_key, accept_key, keep_key = jax.random.split(jax.random.fold_in(key, turn), 3)
        is_trajectory = longest(travels)
        proposal, energy = propose(propose_key, chain, is_trajectory)
        correction = jnp.where(travels == is_trajectory, proposal.correction, -jnp.inf)
        proposal = proposal._replace(correction=correction)  # a kept position waits for the batch
        chain, surplus = accept_or_reject(target, accept_key, chain, proposal, data)
        made = Transition(
            acceptance=jnp.where(turn == 0, jnp.exp(jnp.minimum(surplus, 0)), made.acceptance),
            diverged=made.diverged | (travels & (surplus < -_DIVERGENCE)),
            steps=made.steps + travels * steps,
            energy=jnp.where(turn == 0, energy, made.energy),
        )
        travels &= jax.random.exponential(keep_key) < tuning.valleys.filling(chain.position)
        return _Moves(turn + 1, jump_waits & is_trajectory, chain, travels, made)

    nothing = Transition(jnp.zeros(()), jnp.array(False), jnp.zeros_like(steps), jnp.zeros(()))
    start = _Moves(jnp.array(0), longest(due), *batched_like((chain, True, nothing), key))
    with jax.named_scope("moves"):
        end = jax.lax.while_loop(lambda x: longest(x.travels) | x.jump_waits, move, start)
    return end.chain, end.made


def step(
    target: Target,
    key: PRNGKeyArray,
    chain: Chain,
    tuning: Tuning,
    iteration: Int[Array, ""],
    data: Data,
) -> tuple[Chain, Transition]:
    """A trajectory, perhaps a jump, and interweaving."""
    key, gibbs_key = jax.random.split(key)
    chain, made = _moved(target, key, chain, tuning, iteration, data)
    position, change = target.interweave(gibbs_key, chain.position, data)
    sound = jnp.isfinite(change)
    chain = Chain(
        jnp.where(sound, position, chain.position), chain.log_density + jnp.where(sound, change, 0)
    )
    return chain, made


def advance(
    target: Target,
    key: PRNGKeyArray,
    chain: Chain,
    tuning: Tuning,
    thin: Int[Array, ""],
    adapt: Scalar,
    data: Data,
) -> Advanced:
    """A `Sampler`. The step size adapts by Robbins-Monro, which settles within one chunk."""
    is_summed = np.array([[name != "energy"] for name in Transition._fields])

    def iterate(iteration: Array, carry: tuple[Chain, Scalar, Array, Array]) -> tuple:
        (chain, step_size, positions, sums), draw = carry, iteration // thin
        own_key, now = jax.random.fold_in(key, iteration), tuning._replace(step_size=step_size)
        chain, made = step(target, own_key, chain, now, iteration, data)
        step_size *= jnp.exp(adapt * (made.acceptance - _TARGET_ACCEPTANCE) / jnp.sqrt(draw + 2.0))
        position = chain.position.astype(jnp.float32)
        positions = jax.lax.dynamic_update_index_in_dim(positions, position, draw, 0)
        summed = jnp.where(is_summed, sums, 0) + jnp.array(made)[:, None]
        sums = jnp.where(jnp.arange(CHUNK) == draw, summed, sums)
        return chain, step_size, positions, sums

    positions = jnp.tile(chain.position.astype(jnp.float32), (CHUNK, 1))
    step_size, sums = jnp.asarray(tuning.step_size, float), jnp.zeros((len(is_summed), CHUNK))
    start = batched_like((chain, step_size, positions, sums), key)
    with jax.named_scope("iterations"):
        chain, step_size, positions, sums = jax.lax.fori_loop(0, CHUNK * thin, iterate, start)
    accepted, divergences, steps, energy = sums
    statistics = Statistics(
        positions[:, : target.dimensions.means],
        accepted / thin,
        divergences.astype(jnp.int32),
        steps.astype(jnp.int32),
        energy,
    )
    return Advanced(chain, positions, statistics, step_size)
