"""A cheap approximation to the likelihood's gradient, to steer HMC trajectories.

A leapfrog step is reversible and keeps volume under any force that depends on position alone, so
the sampler stays exact as long as its accept step uses the exact density. The force takes three
liberties, which cost only acceptance: it sums over quadrature nodes in place of trials, it works
in float32 for shallow models, and it moves nearly equal rates apart.
"""

import math
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rtmpt_kernels import terms
from rtmpt_kernels.fusion import stored, total
from rtmpt_kernels.layout import PAD, Layout, Parameters
from rtmpt_kernels.mills import mills_ratio
from rtmpt_kernels.packing import Nodes

_LEAST_RATIO = 1.02  # between two rates of a category
_FASTEST = 200.0  # rate x motor SD; a faster process cannot be told from no time at all


def precision(layout: Layout) -> type[np.floating]:
    """Each further edge on a path costs the closed form about two digits."""
    return np.float32 if layout.depth <= 2 and layout.orders == 1 else np.float64


def capped(a: Array) -> Array:
    return jnp.minimum(a, _FASTEST)


def separated(a: Float[Array, "slot ..."]) -> Float[Array, "slot ..."]:
    """The rates, in the same order and at least ``_LEAST_RATIO`` apart."""
    a = stored(a)
    slot = np.arange(len(a)).reshape(-1, *[1] * (a.ndim - 1))
    rank = total([((b < a) | ((b == a) & (j < slot))).astype(a.dtype) for j, b in enumerate(a)])
    rank = stored(rank)
    lift = stored(jnp.exp(rank * math.log(_LEAST_RATIO)))
    level = stored(a / lift)
    pairs = list(zip(rank, level, strict=True))
    up = reduce(jnp.maximum, [jnp.where(r <= rank, b, 0) for r, b in pairs])
    down = reduce(jnp.minimum, [jnp.where(r >= rank, b, jnp.inf) for r, b in pairs])
    return (up + down) / 2 * lift


def truncation_point(mean: Array, sd: Array) -> Array:
    """z0, short of where float32 would underflow. Very fast responders have a negative mean."""
    return jnp.minimum(-mean / sd, 9)


class Cells(NamedTuple):
    """All that a cell's density depends on."""

    a: Float[Array, "slot cell"]
    weights: Float[Array, "order slot cell"]
    direct: Float[Array, " cell"]
    mean: Float[Array, " cell"]
    sd: Float[Array, " cell"]


class Slopes(NamedTuple):
    """Derivatives by the parts of `Cells`."""

    terms: list[Float[Array, "slot cell"]]
    """By the weight of each order, and of one more. Those by ``a`` follow from them."""
    direct: Float[Array, " cell"]
    mean: Float[Array, " cell"]
    sd: Float[Array, " cell"]
    rival: Float[Array, "node cell"] | None


def _by_edges(
    layout: Layout,
    a: Float[Array, "depth path unit"],
    weights: Float[Array, "depth path unit"],
    sums: list[Float[Array, "depth path unit"]],
) -> tuple[Float[Array, "path unit"], Float[Array, "depth path unit"]]:
    """Derivatives by each path's log probability and each edge's log rate.

    ``sums`` holds, by order, the derivative by the weight of a term with the edge's rate. A path's
    density f has df / dlog a = f - f * a exp(-a s), and convolving a term with one more exponential
    gives a divided difference of terms, or the next order if the rates are the same.
    """

    def of_order(edge: int, values: list[Array]) -> Array:
        order = layout.edge_order[edge, :, None]
        return total([jnp.where(order == r, values[r], 0) for r in range(layout.orders)])

    by_path, longer = [], []
    for edge, time in enumerate(layout.edge_time):
        own, same = [values[edge] for values in sums], (layout.edge_time == time)[..., None]
        inverse = 1 / jnp.where(same | (time == PAD)[:, None], 1, a - a[edge])
        differences = [sums[0]]
        for values in own[:-1]:
            differences.append((values - differences[-1]) * inverse)
        convolved = jnp.where(same, of_order(edge, own[1:]), of_order(edge, differences[1:]))
        by_path.append(weights[edge] * of_order(edge, own))
        longer.append(weights[edge] * convolved)
    whole = stored(total(by_path))
    return whole, jnp.where((layout.edge_time != PAD)[..., None], whole - a * total(longer), 0)


def gradient(layout: Layout, parameters: Parameters, nodes: Nodes) -> Parameters:
    """Nearly the gradient of the summed log density, in the type of ``parameters``."""
    sd, mean = parameters.motor_sd, parameters.motor_mean
    a = terms.slot_rates(layout, stored(capped(parameters.rate * sd)))
    a = stored(separated(a.reshape(len(a), -1))).reshape(a.shape)  # long rows vectorise better
    probability = stored(jnp.exp(parameters.path_log_probability))
    edges = stored(terms.edge_weights(layout, a, probability))
    weights, direct = terms.collect(layout, edges, probability)
    cells = Cells(a, weights, direct, mean, jnp.broadcast_to(sd, mean.shape))
    flat = slopes(nodes, jax.tree.map(lambda x: x.reshape(*x.shape[:-2], -1), cells))
    by = jax.tree.map(lambda x: x.reshape(*x.shape[:-1], *mean.shape), flat._replace(rival=None))
    own, *sums = (terms.on_edges(layout, x) for x in (a, *by.terms))
    by_path, by_log_a = stored(_by_edges(layout, own, edges, sums))
    if (untimed := layout.edge_time[0] == PAD).any():
        by_path += untimed[:, None] * probability * by.direct[layout.path_category]
    by_log_rate = jnp.zeros_like(parameters.rate).at[layout.edge_time.clip(0)].add(by_log_a)
    return Parameters(
        rate=by_log_rate / parameters.rate,
        path_log_probability=by_path,
        motor_mean=by.mean,
        motor_sd=total(by_log_rate) / sd + total(by.sd),
    )


def slopes(nodes: Nodes, cells: Cells, rival: Float[Array, "node cell"] | None = None) -> Slopes:
    """Of the weighted sum of log(density + exp(rival)). They use dI_r/dz = I_(r-1) - a I_r."""
    a, weights, direct, mean, sd = (x[..., None, :] for x in cells)
    orders, z0, weight = (
        len(weights),
        stored(truncation_point(mean, sd)),
        nodes.weight.astype(a.dtype),
    )
    a, weights, direct, z0, cut = stored((a, weights, direct, z0, terms.truncation(a, z0)))
    z = stored(nodes.rt.astype(a.dtype) / sd + z0)
    parts = terms.terms(z, z0, a, cut, orders + 1)
    value, gaussian = parts.value, parts.gaussian
    density = terms.weighted_sum(weights, value) + direct * gaussian
    peak = jnp.exp(-z0 * z0 / 2)
    tail = peak * mills_ratio(jnp.abs(z0))
    area = stored(jnp.where(z0 > 0, tail, terms.ROOT_TWO_PI - tail))
    mixed = density if rival is None else density + jnp.exp(rival - parts.shift) * (sd * area)
    share = stored(jnp.where(density > 1e-30, weight / mixed, 0))
    own = weight if rival is None else stored(share * density)
    lower = [gaussian, *value]
    slope = terms.weighted_sum(weights, [lower[r] - a * value[r] for r in range(orders)])
    slope = stored(share * (slope - direct * z * gaussian))
    ends = [parts.boundary * (z - z0) ** r / math.factorial(r) for r in range(orders)]

    def over_nodes(values: Array) -> Array:
        return stored(total([values[..., node, :] for node in range(len(z))]))

    sums, count = [over_nodes(share * term) for term in value], over_nodes(own)
    by_z0 = stored(count * (peak / area)[0] - over_nodes(share * terms.weighted_sum(weights, ends)))
    return Slopes(
        terms=sums,
        direct=over_nodes(share * gaussian),
        mean=-(over_nodes(slope) + by_z0) / cells.sd,
        sd=-(over_nodes(slope * z) + z0[0] * by_z0 + count) / cells.sd,
        rival=None if rival is None else weight - own,
    )
