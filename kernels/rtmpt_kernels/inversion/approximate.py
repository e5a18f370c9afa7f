"""A short series with one period for each person. JAX differentiates it, to steer HMC."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rtmpt_kernels.complex_pairs import turned
from rtmpt_kernels.fusion import materialize_on_cpu
from rtmpt_kernels.harmonics import Harmonics
from rtmpt_kernels.inversion import stages as of_stages
from rtmpt_kernels.inversion.series import Tiled, tapered
from rtmpt_kernels.inversion.stages import Laws, Stages
from rtmpt_kernels.times.motor import Function

Waves = Float[Array, "tile width 2*harmonic"]


class Resolution(NamedTuple):
    harmonics: Harmonics
    period: float
    """In horizons. A person's horizon is the latest time that the series serves."""
    noise: float
    """As a share of the cell's probability. A smaller value is lost in the series' error."""

    @classmethod
    def rough(cls, count: int) -> "Resolution":
        """For float32."""
        return cls(Harmonics(count, 4.0, 3 * count), 1.25, 1e-4)

    @classmethod
    def fine(cls, count: int) -> "Resolution":
        """For float64."""
        return cls(Harmonics(count, 12.0, 6 * count), 2.0, 1e-8)


def waves_at(resolution: Resolution, rt: Tiled, horizon: Float[Array, " tile"]) -> Waves:
    """What the real and then the imaginary parts of a transform are summed with."""
    count, damping, *_ = resolution.harmonics
    period = (resolution.period * horizon)[:, None, None]
    share = jnp.minimum(rt, horizon).T[..., None] / period
    pairs = np.where(np.arange(count), 2, 1)  # each harmonic but 0 stands for its negative too
    weights = (pairs * tapered(count, 0.78 * count, 0.1 * count)).astype(rt.dtype)
    size = jnp.where((rt <= horizon).T[..., None], weights * jnp.exp(damping * share) / period, 0)
    wave = turned(2 * math.pi * share * jnp.arange(count, dtype=rt.dtype)).times(size)
    return materialize_on_cpu(jnp.concatenate([wave.re, -wave.im], -1))


def values(
    laws: Laws,
    function: Function,
    stages: Stages,
    resolution: Resolution,
    unit_person: Int[Array, " unit"],
    horizon: Float[Array, " person"],
    cell: Int[Array, " tile"] | None,
    rt: Tiled,
    waves: Waves,
) -> Tiled:
    """The density or the survival function. Without ``cell``, each cell is one tile."""
    harmonics, period = resolution.harmonics, resolution.period * horizon
    terms = of_stages.category_transforms(laws, stages, harmonics, period, unit_person)
    chance = of_stages.inverted_chance(laws, stages, unit_person)
    if function is Function.SURVIVAL:
        # What is left of a density that starts at once would ring, so it is an exponential's.
        by_cell = jnp.tile(period[unit_person], laws.layout.categories)
        s, rate = harmonics.at(by_cell), 10 / by_cell[:, None]
        start = s.plus(rate).inverse().times(chance[:, None] * rate)
        terms = (start + terms.times(-1)) * s.inverse()
    table = jnp.concatenate([terms.re, terms.im], -1)
    if cell is not None:
        table, chance = table[cell], chance[cell]
    value = jnp.einsum("tnk,tk->nt", waves, materialize_on_cpu(table))
    tile_cell = jnp.arange(len(table)) if cell is None else cell
    if function is Function.SURVIVAL:
        value += chance * jnp.exp(-rate[tile_cell, 0] * rt)
    return value + of_stages.untimed_part(laws, function, stages, unit_person, tile_cell, rt)


def above_noise(value: Array, resolution: Resolution, chance: Array | float = 1.0) -> Array:
    """A value that is lost in the series' error stays positive, and pulls on nothing."""
    noise = resolution.noise * chance + jnp.finfo(value.dtype).tiny ** 0.4
    return jnp.maximum(value, noise / 10)
