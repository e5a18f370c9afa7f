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
from rtmpt_jax.target import Data, Jumping, Position, Scalar, Target
from rtmpt_kernels.fusion import materialize
from rtmpt_kernels.lockstep import longest

MAX_STEPS = 1000
_TARGET_ACCEPTANCE = 0.8
_DIVERGENCE = 1000.0
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fill the unit interval evenly


def _kinetic_energy(momentum: Position) -> Scalar:
    return (momentum**2).sum() / 2


def whitened_gradient(
    target: Target, metric: Metric, origin: Position, data: Data
) -> Callable[[Position], Position]:
    """The gradient as a function of the whitened displacement from ``origin``."""
    low = origin.astype(jnp.float32)

    def gradient(displacement: Position) -> Position:
        position = materialize(low + metric.unwhiten(displacement))
        return metric.pull_back(materialize(target.approximate_gradient(position, data)))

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
        start = 0 * first, first  # batched from the start, which spares vmap a second pass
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


def step(
    target: Target,
    key: PRNGKeyArray,
    chain: Chain,
    tuning: Tuning,
    iteration: Int[Array, ""],
    data: Data,
) -> tuple[Chain, Transition]:
    """A trajectory, perhaps a jump, and interweaving."""
    jitter_key, momentum_key, accept_key, gibbs_key, jump_key = jax.random.split(key, 5)
    steps = jnp.ceil(tuning.steps * length_jitter(iteration)).astype(jnp.int32)
    scale = 0.4 + 0.8 * jnp.sqrt(jax.random.uniform(jitter_key))  # small steps leave narrow places
    momentum = fresh_momentum(momentum_key, len(chain.position))
    energy = _kinetic_energy(momentum.astype(float)) - chain.log_density
    displacement, gain = trajectory(
        momentum,
        whitened_gradient(target, tuning.metric, chain.position, data),
        tuning.step_size * scale,
        steps,
    )
    position = materialize(chain.position + tuning.metric.unwhiten(displacement))
    proposal = Chain(position, target.log_density(position, data))
    surplus = safe_energy_diff(-chain.log_density, gain - proposal.log_density)
    chain, (_, acceptance, _) = static_binomial_sampling(accept_key, surplus, chain, proposal)
    if tuning.jumps is not None and isinstance(target, Jumping):
        here, due = (chain.position, chain.log_density), jumps.is_due(tuning.jumps, iteration)
        offer = partial(jumps.attempt, target, jump_key, *here, tuning.jumps, due, data)
        with jax.named_scope("jump"):
            chain = Chain(*jax.lax.cond(longest(due), offer, lambda: here))

    position, change = target.interweave(gibbs_key, chain.position, data)
    sound = jnp.isfinite(change)
    chain = Chain(
        jnp.where(sound, position, chain.position), chain.log_density + jnp.where(sound, change, 0)
    )
    return chain, Transition(acceptance, surplus < -_DIVERGENCE, steps, energy)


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

    # A zero that vmap takes for the chain's own. From a constant it would trace the loop twice.
    zero = 0.0 * jax.random.uniform(key)
    positions = jnp.tile(chain.position.astype(jnp.float32), (CHUNK, 1))
    start = chain, tuning.step_size + zero, positions, jnp.full((len(is_summed), CHUNK), zero)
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
