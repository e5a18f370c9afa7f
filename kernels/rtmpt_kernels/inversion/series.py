"""A damped Fourier series, which inverts the transforms for all trials at once.

The series is tapered by an error function, so a sharp edge of the density disturbs only the times
near it. What the transform holds about the cut-off, as seen from a trial's time, measures that
trial's error. Trials that fail get another pass with a shorter period, which resolves more.
"""

import math
from collections.abc import Callable
from functools import reduce
from operator import mul
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.special import erfc

from rtmpt_kernels.fusion import materialize_on_cpu, total
from rtmpt_kernels.harmonics import Harmonics
from rtmpt_kernels.inversion import stages as of_stages
from rtmpt_kernels.inversion.stages import Laws, Stages
from rtmpt_kernels.lockstep import longest
from rtmpt_kernels.packing import Tiles
from rtmpt_kernels.times.motor import Function

Tiled = Float[Array, "width tile"]

HARMONICS = Harmonics(number=256, damping=27.0, samples=2048, is_exact=True)
_CUT_OFF, _TAPER = 176, 16.0  # in harmonics
_NEAREST = 12
_PERIOD = 3.0  # in a pass's horizon, which is the latest time that it serves
_TOLERANCE = 1e-6
_STEEPEST = 100.0  # a density one period on is at most this over the period
_SAFETY = 10.0
_SHORTENING = 0.7  # at least, from one pass's horizon to the next
_MOST_PASSES = 8
_REPAIR_COST = 16  # in what a pass spends on one unit


class Summed(NamedTuple):
    value: Tiled
    hard: Bool[Array, "width tile"]
    """Where its error may be too large."""


def tapered(count: int, cut_off: float, width: float) -> Float[np.ndarray, " harmonic"]:
    """Weights that fall from 1 to 0."""
    return erfc((np.arange(count) - cut_off) / width) / 2


def _interpolated(grid: Float[Array, "row point"], row: Int[Array, " tile"], share: Tiled) -> Tiled:
    """By Lagrange's polynomial through the nearest points of a periodic grid."""
    points, offsets = grid.shape[1], np.arange(_NEAREST) - (_NEAREST // 2 - 1)
    below = jnp.floor(share * points)
    index, past = materialize_on_cpu((below.astype(jnp.int32), share * points - below))
    weights = [reduce(mul, [(past - j) / (i - j) for j in offsets if j != i]) for i in offsets]
    near = grid[row, (index + offsets[:, None, None].astype(np.int32)) % points]
    return total(
        [weight * value for weight, value in zip(weights, materialize_on_cpu(near), strict=True)]
    )


def _one_pass(
    laws: Laws,
    function: Function,
    stages: Stages,
    unit_person: Int[Array, " unit"],
    tiles: Tiles,
    period: Float[Array, " person"],
) -> tuple[Tiled, Tiled]:
    """The values, and bounds on their errors."""
    terms = of_stages.category_transforms(laws, stages, HARMONICS, period, unit_person)
    by_cell = jnp.tile(period[unit_person], laws.layout.categories)
    chance = of_stages.inverted_chance(laws, stages, unit_person)[tiles.cell]
    if function is Function.DENSITY:
        largest = _STEEPEST * chance / by_cell[tiles.cell]
    else:
        terms, largest = terms * HARMONICS.at(by_cell).inverse(), chance
    terms, row = terms.times(1 / by_cell[:, None]), tiles.cell
    if len(row) < len(by_cell):  # most cells are empty
        terms, row = jax.tree.map(lambda x: x[tiles.cell], terms), jnp.arange(len(row))
    spectrum, (count, damping, samples, _) = jax.lax.complex(terms.re, terms.im), HARMONICS
    share = jnp.minimum(tiles.rt / by_cell[tiles.cell], 1)
    growth, taper = jnp.exp(damping * share), tapered(count, _CUT_OFF, _TAPER)
    value = growth * _interpolated(jnp.fft.irfft(spectrum * (samples * taper), samples), row, share)

    window = 2 * count * np.exp(-(((np.arange(count) - _CUT_OFF) / _TAPER) ** 2))
    near_cut_off, below = jnp.fft.ifft(spectrum * window), (share * count).astype(jnp.int32)
    truncation = jnp.abs(near_cut_off[row, jnp.stack([below, below + 1]) % count]).max(0)
    rounding = 2e-16 * (jnp.sqrt(terms.squared_size) @ np.ones(count))[row]
    error = _SAFETY * growth * (truncation + rounding) + math.exp(-damping) * largest
    return chance - value if function is Function.SURVIVAL else value, error


def summed(
    laws: Laws,
    function: Function,
    stages: Stages,
    unit_person: Int[Array, " unit"],
    people: int,
    tiles: Tiles,
    beside: Callable[[Tiled], Tiled | float],
) -> Summed:
    """``beside`` gives what will be added to each value. Errors are judged against that sum."""
    untimed = of_stages.untimed_part(laws, function, stages, unit_person, tiles.cell, tiles.rt)
    mean, sd = of_stages.motor_columns(stages, unit_person)
    onset = laws.motor.onset(mean, sd)  # a series that begins there resolves more
    by_cell, _ = of_stages.motor_by_cell(laws, stages._replace(motor_mean=onset), unit_person)
    stages = stages._replace(motor_mean=mean - onset)
    tiles = tiles._replace(rt=jnp.maximum(tiles.rt - by_cell[tiles.cell], 1e-12))
    step = laws.motor.longest_step(*of_stages.motor_by_cell(laws, stages, unit_person))
    cell_person = jnp.tile(unit_person, laws.layout.categories)
    person = cell_person[tiles.cell]
    farthest = jax.ops.segment_min(step, cell_person, people) * HARMONICS.samples / _PERIOD

    def wanting(so_far: Summed, limit: Array) -> Array:
        return so_far.hard & (tiles.rt <= limit[person])

    def is_worth_it(carry: tuple[Summed, Array, Array]) -> Array:
        so_far, limit, passes = carry
        cost = len(unit_person) / _REPAIR_COST
        return longest((passes < _MOST_PASSES) & (wanting(so_far, limit).sum() > cost))

    def another_pass(carry: tuple[Summed, Array, Array]) -> tuple[Summed, Array, Array]:
        so_far, limit, passes = carry
        served = wanting(so_far, limit)
        horizon = jax.ops.segment_max(jnp.where(served, tiles.rt, 0).max(0), person, people)
        period = _PERIOD * jnp.where(horizon > 0, horizon, 1)
        value, error = _one_pass(laws, function, stages, unit_person, tiles, period)
        value = jnp.where(served, jnp.maximum(value + untimed, 0), so_far.value)
        sound = served & (error < _TOLERANCE * (value + beside(value)))
        return Summed(value, so_far.hard & ~sound), _SHORTENING * horizon, passes + 1

    nothing = Summed(jnp.zeros_like(tiles.rt), tiles.real)
    with jax.named_scope("passes"):
        result, _, _ = jax.lax.while_loop(
            is_worth_it, another_pass, (nothing, farthest, jnp.array(0))
        )
    return result
