"""What a sampler carries, and what it hands back."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxtyping import Array, Float, Int

from rtmpt_jax.family import Position, Scalar
from rtmpt_jax.samplers.jumps import Jumps
from rtmpt_jax.samplers.metric import Metric

CHUNK = 50  # draws


class Chain(NamedTuple):
    position: Position
    log_density: Scalar
    """Minus infinity where it is not known yet."""
    latent: tuple[Any, ...] = ()
    """The Gibbs sampler's augmented data."""


class Tuning(NamedTuple):
    metric: Metric
    step_size: Scalar
    duration: Scalar
    """The mean length of a trajectory, in the metric's units."""
    jumps: Jumps | None = None


class Draws(NamedTuple):
    position: Float[Array, "*draw coordinate"]
    acceptance: Float[Array, "*draw"]
    divergences: Int[Array, "*draw"]
    steps: Int[Array, "*draw"]
    """Leapfrog steps or Gibbs sweeps since the last draw."""


Sampler = Callable[..., tuple[Chain, Draws, Scalar]]
"""(family, key, chain, tuning, thin, adapt, data) -> the chain, `CHUNK` draws, the step size.

It makes ``thin`` iterations for each draw, and adapts its step size at the rate ``adapt``.
"""
