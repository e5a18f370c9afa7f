"""A category's density in closed form, as a weighted sum of ex-Gaussian terms.

This is Equation 3 of Klauer & Kellen (2018), regrouped by rate and extended to repeated times.
Time is measured in motor SDs: ``z = (rt - mean) / sd``, ``z0 = -mean / sd`` is where the motor
time is truncated, and ``a = rate * sd``. The term of order r is

    I_r(a) = integral from 0 to z - z0 of  s^r / r!  exp(-a s - (z - s)^2 / 2)  ds.

The sum cancels when two rates on a path are close, so callers must watch its magnitude.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rtmpt_kernels.fusion import materialize_on_cpu, total
from rtmpt_kernels.layout import PAD, Layout
from rtmpt_kernels.mills import mills_ratio
from rtmpt_kernels.rows import add_rows, rows_at

ROOT_TWO_PI = math.sqrt(2 * math.pi)


def filler(layout: Layout) -> Float[np.ndarray, " slot"]:
    """For padding: distinct fast values of ``a``, which get no weight."""
    return 1e3 * 2.0 ** np.arange(len(layout.slot_time))


def on_slots(
    layout: Layout, values: Float[Array, "time unit"], padding: Float[np.ndarray, " slot"]
) -> Float[Array, "slot category unit"]:
    real, chosen = (layout.slot_time != PAD)[..., None], rows_at(values, layout.slot_time.clip(0))
    return jnp.where(real, chosen, padding[:, None, None].astype(values.dtype))


def _edge_cells(layout: Layout) -> np.ndarray:
    return layout.edge_slot.clip(0) * layout.categories + layout.path_category


def on_edges(
    layout: Layout, values: Float[Array, "slot category unit"]
) -> Float[Array, "depth path unit"]:
    return materialize_on_cpu(rows_at(values.reshape(-1, values.shape[-1]), _edge_cells(layout)))


def edge_weights(
    layout: Layout, a: Float[Array, "slot category unit"], probability: Float[Array, "path unit"]
) -> Float[Array, "depth path unit"]:
    """The partial fractions of each path's Laplace transform, times the path's probability."""
    real = layout.edge_time != PAD
    edge_a = on_edges(layout, a)
    # The Taylor series of prod_j a_j / (a_j - edge_a + x) over the path's other times, in x.
    series = [jnp.where(real[..., None], probability, 0)]
    series += [jnp.zeros_like(edge_a)] * (layout.orders - 1)
    for j in range(layout.depth):
        other = (real[j] & real & (layout.edge_time[j] != layout.edge_time))[..., None]
        inverse = 1 / jnp.where(other, edge_a[j] - edge_a, 1)
        for power in range(layout.orders):
            lower = jnp.where(other, series[power - 1], 0) if power else 0
            series[power] = (series[power] - lower) * inverse
        series = [term * jnp.where(real[j, :, None], edge_a[j], 1) for term in series]
    repeats = (layout.edge_time[:, None] == layout.edge_time).sum(1)
    wanted = (repeats - 1 - layout.edge_order)[..., None]
    return total([jnp.where(wanted == power, term, 0) for power, term in enumerate(series)])


def collect(
    layout: Layout, edges: Float[Array, "depth path unit"], probability: Float[Array, "path unit"]
) -> tuple[Float[Array, "order slot category unit"], Float[Array, "category unit"]]:
    """Add up the edges' weights by term, and the probabilities of paths that take no time."""
    shape = (layout.orders, *layout.slot_time.shape)
    term = layout.edge_order * layout.slot_time.size + _edge_cells(layout)
    weights = add_rows(edges, np.where(layout.edge_time != PAD, term, PAD), math.prod(shape))
    untimed = np.where(layout.edge_time[0] == PAD, layout.path_category, PAD)
    return materialize_on_cpu(weights).reshape(*shape, -1), add_rows(
        probability, untimed, layout.categories
    )


class Truncation(NamedTuple):
    """The factors by which truncating the motor time enters a term; they depend on no trial."""

    rising: Float[Array, "slot ..."]
    falling: Float[Array, "slot ..."]
    log_edge: Float[Array, "slot ..."]
    """The log of the Gaussian where it is cut off."""


def truncation(a: Float[Array, "slot ..."], z0: Float[Array, "..."]) -> Truncation:
    u = jnp.abs(a - z0)
    ratio, edge = mills_ratio(u), jnp.exp(-u * u / 2)
    falling = jnp.where(z0 > a, ratio * edge, ROOT_TWO_PI - ratio * edge)
    return Truncation(ratio, falling, jnp.broadcast_to(-z0 * z0 / 2, a.shape))


class Scale(NamedTuple):
    """All terms are divided by ``exp(shift)``, so that tails do not underflow."""

    shift: Float[Array, "..."]
    gaussian: Float[Array, "..."]
    """The integrand at s = 0, on that scale."""


def common_scale(z: Float[Array, "..."], a: Float[Array, "slot ..."]) -> Scale:
    slowest = a.min(0)
    shift = materialize_on_cpu(jnp.where(z > slowest, slowest * (slowest / 2 - z), -z * z / 2))
    return Scale(shift, materialize_on_cpu(jnp.exp(-z * z / 2 - shift)))


class Terms(NamedTuple):
    boundary: Float[Array, "slot ..."]
    """The integrand's exponential at s = z - z0."""
    value: list[Float[Array, "slot ..."]]
    """I_r, by order."""
    magnitude: list[Float[Array, "slot ..."]]
    """What I_r would be had nothing cancelled: the scale of its rounding error."""


def terms(
    z: Float[Array, "..."],
    z0: Float[Array, "..."],
    a: Float[Array, "slot ..."],
    cut: Truncation,
    scale: Scale,
    orders: int,
) -> Terms:
    """The terms of orders below ``orders``, by one Mills ratio, two exps and a recurrence."""
    shift, gaussian = scale
    length, past = z - z0, z > a
    exponential = jnp.exp(jnp.where(past, a * (a / 2 - z), cut.log_edge - a * length) - shift)
    first = exponential * jnp.where(past, cut.falling, cut.rising)
    second = materialize_on_cpu(gaussian * mills_ratio(jnp.abs(z - a)))
    boundary = jnp.exp(cut.log_edge - a * length - shift)
    value = [gaussian, jnp.where(past, first - second, second - first)]
    magnitude = [gaussian, first + second]
    for r in range(orders - 1):
        end = boundary * length**r / math.factorial(r)
        value.append(((z - a) * value[-1] + value[-2] - end) / (r + 1))
        magnitude.append((jnp.abs(z - a) * magnitude[-1] + magnitude[-2] + end) / (r + 1))
    return Terms(boundary, value[1:], magnitude[1:])


def weighted(
    weights: Float[Array, "order slot ..."], values: list[Float[Array, "slot ..."]]
) -> Float[Array, "slot ..."]:
    return total([weight * values[r] for r, weight in enumerate(weights)])


def weighted_sum(
    weights: Float[Array, "order slot ..."], values: list[Float[Array, "slot ..."]]
) -> Float[Array, "..."]:
    return total(weighted(weights, values))


def survival_weights(
    weights: Float[Array, "order slot ..."], a: Float[Array, "slot ..."]
) -> Float[Array, "order slot ..."]:
    """The weights under which the terms give the chance of being in some process at a time."""
    tails = [weights[-1] / a]
    for weight in weights[-2::-1] if len(weights) > 1 else ():
        tails.append((weight + tails[-1]) / a)
    return jnp.stack(tails[::-1])


def motor_tail(z: Float[Array, "..."], scale: Scale) -> tuple[Array, Array, Array]:
    """sqrt(2 pi) Phi(-z) under a shift of its own, that shift, and what takes the terms to it."""
    early, tail = z < 0, scale.gaussian * mills_ratio(jnp.abs(z))
    rescale = jnp.exp(jnp.where(early, scale.shift, 0))
    tail = jnp.where(early, ROOT_TWO_PI - rescale * tail, tail)
    return tail, jnp.where(early, 0, scale.shift), rescale
