"""A cheap approximation to the likelihood's gradient, to steer HMC trajectories.

A leapfrog step is reversible and keeps volume under any gradient that depends on position alone, so
the sampler stays exact as long as its accept step uses the exact density. The gradient takes three
liberties, which cost only acceptance: it sums over quadrature nodes in place of trials, it works
in float32 for shallow models, and it moves nearly equal rates apart.
"""

import math
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rtmpt_kernels import terms
from rtmpt_kernels.fusion import (
    materialize,
    materialize_on_cpu,
    materialize_together,
    sum_over,
    total,
)
from rtmpt_kernels.layout import PAD, Layout, Parameters
from rtmpt_kernels.mills import mills_ratio
from rtmpt_kernels.packing import Nodes
from rtmpt_kernels.rows import add_rows, rows_at

_LEAST_RATIO = 1.02  # between two rates of a category
_FASTEST = 200.0  # rate x motor SD; a faster process cannot be told from no time at all
_FAST = 20.0  # beyond this, rounding grows so quickly that rates are kept further apart:
_WIDENING = 15.0  # by this many times the log of the least ratio


def precision(layout: Layout) -> type[np.floating]:
    """Each further edge on a path costs the closed form about two digits."""
    return np.float32 if layout.depth <= 2 and layout.orders == 1 else np.float64


def capped(a: Array) -> Array:
    return jnp.minimum(a, _FASTEST)


def separated(log_a: Float[Array, "slot ..."]) -> Float[Array, "slot ..."]:
    """The rates with these logs, in the same order and at least ``_LEAST_RATIO`` apart."""
    knee, gap = math.log(_FAST), math.log(_LEAST_RATIO)
    log_a = materialize_on_cpu(jnp.minimum(log_a, knee + (log_a - knee) / _WIDENING))
    slot = np.arange(len(log_a)).reshape(-1, *[1] * (log_a.ndim - 1))
    other = log_a[:, None]
    below = (other < log_a) | ((other == log_a) & (slot[:, None] < slot))
    rank = sum_over(below.astype(log_a.dtype), -below.ndim)
    rank = materialize(rank)
    level = materialize_on_cpu(log_a - gap * rank)
    pairs = list(zip(rank, level, strict=True))
    up = reduce(jnp.maximum, [jnp.where(r <= rank, b, -jnp.inf) for r, b in pairs])
    down = reduce(jnp.minimum, [jnp.where(r >= rank, b, jnp.inf) for r, b in pairs])
    log_a = (up + down) / 2 + gap * rank
    return jnp.exp(jnp.maximum(log_a, knee + (log_a - knee) * _WIDENING))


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
        of_edge, same = [values[edge] for values in sums], (layout.edge_time == time)[..., None]
        inverse = 1 / jnp.where(same | (time == PAD)[:, None], 1, a - a[edge])
        differences = [sums[0]]
        for values in of_edge[:-1]:
            differences.append((values - differences[-1]) * inverse)
        convolved = jnp.where(same, of_order(edge, of_edge[1:]), of_order(edge, differences[1:]))
        by_path.append(weights[edge] * of_order(edge, of_edge))
        longer.append(weights[edge] * convolved)
    whole = materialize_on_cpu(total(by_path))
    return whole, jnp.where((layout.edge_time != PAD)[..., None], whole - a * total(longer), 0)


def _slopes_by_tile(
    nodes: Nodes, cells: Cells, cell: Int[Array, " tile"], rival: Array | None
) -> Slopes:
    """For nodes that come in tiles of one cell each. All rows travel together, in one table."""
    a, weights, *rest = cells
    table = materialize_on_cpu(jnp.vstack([a, *weights, *rest]).T)
    table = table.at[cell].get(mode="promise_in_bounds", wrap_negative_indices=False)
    table = materialize(table.T)
    by_slot = table[:-3].reshape(-1, len(a), len(cell))
    by = slopes(nodes, Cells(by_slot[0], by_slot[1:], *table[-3:]), rival)
    table = materialize(materialize_on_cpu(jnp.vstack([*by.terms, by.direct, by.mean, by.sd])).T)
    sums = materialize(jax.ops.segment_sum(table, cell, a.shape[1], mode="promise_in_bounds").T)
    direct, mean, sd = sums[-3:]
    return Slopes(list(sums[:-3].reshape(-1, *a.shape)), direct, mean, sd, by.rival)


def gradient(
    layout: Layout,
    parameters: Parameters,
    nodes: Nodes,
    cell: Int[Array, " tile"] | None = None,
    rival: Float[Array, "node tile"] | None = None,
) -> tuple[Parameters, Float[Array, "node tile"] | None]:
    """Nearly the gradient of the weighted sum of log(density + exp(rival)), by both.

    It has the type of ``parameters``. Without ``cell``, the nodes have a column for each cell.
    """
    sd, mean = parameters.motor_sd, parameters.motor_mean
    log_a = jnp.minimum(jnp.log(parameters.rate) + jnp.log(sd), math.log(_FASTEST))
    log_a = materialize_on_cpu(
        terms.on_slots(layout, materialize_on_cpu(log_a), np.log(terms.filler(layout)))
    )
    probability = materialize_on_cpu(jnp.exp(parameters.path_log_probability))
    a = materialize(separated(log_a.reshape(len(log_a), -1)))  # long rows vectorise better
    a = a.reshape(log_a.shape)
    edges = materialize(terms.edge_weights(layout, a, probability))
    weights, direct = terms.collect(layout, edges, probability)
    cells = materialize_on_cpu(Cells(a, weights, direct, mean, jnp.broadcast_to(sd, mean.shape)))
    cells = jax.tree.map(lambda x: x.reshape(*x.shape[:-2], -1), cells)
    flat = (
        slopes(nodes, cells, rival) if cell is None else _slopes_by_tile(nodes, cells, cell, rival)
    )
    flat, by_rival = materialize_on_cpu(flat._replace(rival=None)), flat.rival
    by = jax.tree.map(lambda x: x.reshape(*x.shape[:-1], *mean.shape), flat)
    edge_a, *sums = (terms.on_edges(layout, x) for x in (a, *by.terms))
    by_path, by_log_a = materialize_on_cpu(_by_edges(layout, edge_a, edges, sums))
    if (untimed := layout.edge_time[0] == PAD).any():
        by_path += untimed[:, None] * probability * rows_at(by.direct, layout.path_category)
    by_path, by_mean, by_sd, *by_edge = materialize_together([by_path, by.mean, by.sd, *by_log_a])
    by_log_rate = add_rows(jnp.stack(by_edge), layout.edge_time, len(parameters.rate))
    fading = jnp.minimum(_FASTEST / (parameters.rate * sd), 1)  # as the slope does beyond the cap
    by_parameters = Parameters(
        rate=by_log_rate * fading / parameters.rate,
        path_log_probability=by_path,
        motor_mean=by_mean,
        motor_sd=total(add_rows(total(by_edge), layout.path_category, len(by_sd)) / sd + by_sd),
    )
    return by_parameters, by_rival


class _Sums(NamedTuple):
    """Over a cell's nodes, each weighted by its share. Lists run from the Gaussian, I_(-1), up."""

    value: list[Array]
    times_z: list[Array]
    """Of z I_r."""
    ends: list[Array]
    """Of the integrands at their upper limit, from order 0."""
    gaussian_z2: Array
    trials: Array
    """Those that are put down to the cell's own density."""


def slopes(nodes: Nodes, cells: Cells, rival: Float[Array, "node cell"] | None = None) -> Slopes:
    """Of the weighted sum of log(density + exp(rival)).

    The derivatives are linear in a few sums over the nodes, by dI_r/dz = I_(r-1) - a I_r and the
    recurrence of `terms`. So only the terms themselves are computed for each node.
    """
    a, weights, direct, mean, sd = materialize_on_cpu(cells)
    orders, weight = len(weights), nodes.weight.astype(a.dtype)
    z0, precision = materialize((truncation_point(mean, sd), 1 / sd))
    peak = jnp.exp(-z0 * z0 / 2)
    tail = peak * mills_ratio(jnp.abs(z0))
    area = materialize_on_cpu(jnp.where(z0 > 0, tail, terms.ROOT_TWO_PI - tail))

    a_at_nodes, length = a[:, None], nodes.rt.astype(a.dtype) * precision
    z, cut = materialize_on_cpu(length + z0), materialize(terms.truncation(a_at_nodes, z0))
    scale = materialize(terms.common_scale(z, a_at_nodes))
    parts = terms.terms(z, z0, a_at_nodes, cut, scale, orders)
    value = materialize(parts.value)
    density = sum_over(terms.weighted(weights[:, :, None], value), -3) + direct * scale.gaussian
    mixed = density if rival is None else density + jnp.exp(rival - scale.shift) * area / precision
    share = materialize_on_cpu(jnp.where(density > 1e-30, weight / mixed, 0))
    share, gaussian = materialize((share, share * scale.gaussian))
    task_weight = weight if rival is None else materialize_on_cpu(share * density)

    summands = _Sums(
        value=[gaussian, *(share * term for term in value)],
        times_z=[gaussian * z, *(share * (z * term) for term in value)],
        ends=[share * parts.boundary * length**r / math.factorial(r) for r in range(orders)],
        gaussian_z2=gaussian * z * z,
        trials=task_weight,
    )
    sums = materialize_on_cpu(sum_over(summands, -2))
    highest = (sums.times_z[-1] - a * sums.value[-1] + sums.value[-2] - sums.ends[-1]) / orders

    def by_z(by_order: list[Array]) -> Array:
        steps = [by_order[r] - a * by_order[r + 1] for r in range(orders)]
        return terms.weighted_sum(weights, steps)

    by_z0 = sums.trials * peak / area - terms.weighted_sum(weights, sums.ends)
    by_scale = by_z(sums.times_z) - direct * sums.gaussian_z2 + z0 * by_z0 + sums.trials
    return Slopes(
        terms=[*sums.value[1:], highest],
        direct=sums.value[0],
        mean=-(by_z(sums.value) - direct * sums.times_z[0] + by_z0) * precision,
        sd=-by_scale * precision,
        rival=None if rival is None else weight - task_weight,
    )
