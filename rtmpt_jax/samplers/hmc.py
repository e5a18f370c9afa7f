"""Hamiltonian Monte Carlo with a cheap force and an exact accept step.

Trajectories have a random length about a tuned mean, so that chains stay in step under vmap and
need the exact density only at their end. The leapfrog runs in float32 on the displacement from
the current point.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from blackjax.mcmc.integrators import IntegratorState, velocity_verlet
from blackjax.mcmc.proposal import safe_energy_diff, static_binomial_sampling
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from rtmpt_jax.family import Data, Family, Jumping, Position, Scalar
from rtmpt_jax.samplers import jumps
from rtmpt_jax.samplers.chain import CHUNK, Chain, Draws, Tuning
from rtmpt_jax.samplers.metric import Metric
from rtmpt_kernels.fusion import stored

MAX_STEPS = 1000
_TARGET_ACCEPTANCE = 0.8
_DIVERGENCE = 1000.0


def _kinetic_energy(momentum: Position) -> Scalar:
    return (momentum**2).sum() / 2


def white_force(
    family: Family, metric: Metric, origin: Position, data: Data
) -> Callable[[Position], Position]:
    """The force as a function of the round displacement from ``origin``."""
    low = origin.astype(jnp.float32)

    def force(displacement: Position) -> Position:
        position = stored(low + metric.colour(displacement))
        return metric.pull_back(stored(family.force(position, data)))

    return force


def trajectory(
    key: PRNGKeyArray,
    force: Callable[[Position], Position],
    size: int,
    step_size: Scalar,
    steps: Int[Array, ""],
) -> tuple[Position, Scalar]:
    """The displacement after some leapfrog steps, and the gain in kinetic energy.

    A trajectory that blew up has infinite gain and no displacement, so that no time is spent on
    the density of wild parameters. The test for that is the same in both directions of time.
    """

    @jax.custom_vjp
    def potential(displacement: Position) -> Scalar:
        return jnp.float32(0)

    potential.defvjp(lambda y: (jnp.float32(0), force(y)), lambda kept, _: (kept,))
    leapfrog = velocity_verlet(potential, _kinetic_energy)
    momentum = jax.random.normal(key, (size,), jnp.float32)
    zero = jnp.zeros_like(momentum)
    # A first step of size 0 finds the starting force, without a second copy of its code.
    end = jax.lax.fori_loop(
        0,
        steps + 1,
        lambda i, state: leapfrog(state, jnp.where(i > 0, step_size, 0).astype(jnp.float32)),
        IntegratorState(zero, momentum, jnp.float32(0), zero),
    )
    gain = _kinetic_energy(end.momentum.astype(float)) - _kinetic_energy(momentum.astype(float))
    sound = (jnp.abs(gain) < _DIVERGENCE + size) & jnp.isfinite(end.position).all()
    return jnp.where(sound, end.position, 0).astype(float), jnp.where(sound, gain, jnp.inf)


def step(
    family: Family, key: PRNGKeyArray, chain: Chain, tuning: Tuning, data: Data
) -> tuple[Chain, tuple[Scalar, Bool[Array, ""], Int[Array, ""]]]:
    """A trajectory, perhaps a jump, and interweaving; the acceptance, divergence and step count."""
    jitter_key, momentum_key, accept_key, gibbs_key, jump_key = jax.random.split(key, 5)
    length, scale = jax.random.uniform(jitter_key, (2,))
    steps = jnp.minimum(tuning.duration / tuning.step_size, MAX_STEPS) * (0.5 + length)
    steps = jnp.ceil(steps).astype(jnp.int32)
    displacement, gain = trajectory(
        momentum_key,
        white_force(family, tuning.metric, chain.position, data),
        len(chain.position),
        tuning.step_size * (0.4 + 0.8 * jnp.sqrt(scale)),  # small steps get out of narrow places
        steps,
    )
    position = stored(chain.position + tuning.metric.colour(displacement))
    proposal = Chain(position, family.log_density(position, data))
    surplus = safe_energy_diff(-chain.log_density, gain - proposal.log_density)
    chain, (_, acceptance, _) = static_binomial_sampling(accept_key, surplus, chain, proposal)
    if tuning.jumps is not None and isinstance(family, Jumping):
        chain = Chain(*jumps.attempt(family, jump_key, *chain[:2], tuning.jumps, data))

    position, change = family.interweave(gibbs_key, chain.position, data)
    sound = jnp.isfinite(change)
    chain = Chain(
        jnp.where(sound, position, chain.position), chain.log_density + jnp.where(sound, change, 0)
    )
    return chain, (acceptance, surplus < -_DIVERGENCE, steps)


def advance(
    family: Family,
    key: PRNGKeyArray,
    chain: Chain,
    tuning: Tuning,
    thin: Int[Array, ""],
    adapt: Scalar,
    data: Data,
) -> tuple[Chain, Draws, Scalar]:
    """A `Sampler`. The step size adapts by Robbins-Monro, which settles within one chunk."""

    def draw(carry: tuple[Chain, Scalar], index: Array) -> tuple[tuple[Chain, Scalar], Draws]:
        def iterate(i: Array, inner: tuple[Chain, Scalar, Array]) -> tuple[Chain, Scalar, Array]:
            chain, step_size, sums = inner
            own_key = jax.random.fold_in(key, index * thin + i)
            chain, info = step(family, own_key, chain, tuning._replace(step_size=step_size), data)
            step_size *= jnp.exp(adapt * (info[0] - _TARGET_ACCEPTANCE) / jnp.sqrt(index + 2.0))
            return chain, step_size, sums + jnp.array(info)

        chain, step_size, sums = jax.lax.fori_loop(0, thin, iterate, (*carry, jnp.zeros(3)))
        counts = sums[1:].astype(jnp.int32)
        return (chain, step_size), Draws(
            chain.position.astype(jnp.float32), sums[0] / thin, *counts
        )

    (chain, step_size), draws = jax.lax.scan(draw, (chain, tuning.step_size), jnp.arange(CHUNK))
    return chain, draws, step_size
