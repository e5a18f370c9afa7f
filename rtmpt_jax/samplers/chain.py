"""What a sampler carries, and what it hands back."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rtmpt_jax.devices.pools import Held
from rtmpt_jax.samplers.jumps import Jumps
from rtmpt_jax.samplers.valleys import Valleys
from rtmpt_jax.target import Position, Scalar, Target

CHAINS = 4
CHUNK = 50  # draws


class Chain(NamedTuple):
    position: Position
    log_density: Scalar
    """Minus infinity where it is not known yet."""
    latent: tuple[Any, ...] = ()
    """The Gibbs sampler's augmented data."""


class Tuning(NamedTuple):
    """One for the four chains of a mode."""

    metric: Held
    """A `Metric`."""
    step_size: float | Scalar
    steps: float
    """The mean number of leapfrog steps in a trajectory."""
    jumps: Jumps | None = None
    valleys: Valleys = Valleys.none(1)


class Statistics(NamedTuple):
    """What the host is told about each draw."""

    means: Float[Array, "*draw mean"]
    """The position's population means, by which modes are told apart."""
    acceptance: Float[Array, "*draw"]
    divergences: Int[Array, "*draw"]
    steps: Int[Array, "*draw"]
    """Leapfrog steps or Gibbs sweeps since the last draw."""
    energy: Float[Array, "*draw"]
    """That of the last trajectory, or NaN if there was none."""


class Chunk(NamedTuple):
    """`CHUNK` draws of each of `CHAINS` chains."""

    positions: Held
    statistics: Statistics


class Advanced(NamedTuple):
    """One chain after a chunk. The first two parts stay on the device."""

    chain: Chain
    positions: Float[Array, "draw coordinate"]
    statistics: Statistics
    step_size: Scalar

    @classmethod
    def always_moving(
        cls, target: Target, chain: Chain, positions: Array, steps: Any, step_size: Any
    ) -> "Advanced":
        """For draws that were made without an accept step."""
        positions, none = positions.astype(jnp.float32), jnp.zeros(CHUNK, jnp.int32)
        means, made = positions[:, : target.dimensions.means], (none + steps).astype(jnp.int32)
        statistics = Statistics(means, jnp.ones(CHUNK), none, made, jnp.full(CHUNK, np.nan))
        return cls(chain, positions, statistics, jnp.asarray(step_size, float))


Sampler = Callable[..., Advanced]
"""(target, key, chain, tuning, thin, adapt, data) -> `Advanced`.

It makes ``thin`` iterations for each draw, and adapts its step size at the rate ``adapt``.
"""
