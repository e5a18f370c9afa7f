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
from jaxtyping import Array, Bool, Float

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


def separated(
    a: Float[Array, "slot ..."], real: Bool[Array | np.ndarray, "slot ..."]
) -> Float[Array, "slot ..."]:
    """The rates, in the same order and at least ``_LEAST_RATIO`` apart."""
    a = stored(jnp.where(real, jnp.minimum(a, _FASTEST), a))
    slot = np.arange(len(a)).reshape(-1, *[1] * (a.ndim - 1))
    rank = total([((b < a) | ((b == a) & (j < slot))).astype(a.dtype) for j, b in enumerate(a)])
    lift = jnp.exp(rank * math.log(_LEAST_RATIO))
    level = stored(a / lift)
    pairs = list(zip(rank, level, strict=True))
    up = reduce(jnp.maximum, [jnp.where(r <= rank, b, 0) for r, b in pairs])
    down = reduce(jnp.minimum, [jnp.where(r >= rank, b, jnp.inf) for r, b in pairs])
    return (up + down) / 2 * lift


def truncation_point(mean: Array, sd: Array) -> Array:
    """z0, short of where float32 would underflow. Very fast responders have a negative mean."""
    return jnp.minimum(-mean / sd, 9)


class Cells(NamedTuple):
    """All that a cell's density depends on, or the derivatives by it."""

    a: Float[Array, "slot cell"]
    weights: Float[Array, "order slot cell"]
    direct: Float[Array, " cell"]
    mean: Float[Array, " cell"]
    sd: Float[Array, " cell"]


def gradient(layout: Layout, parameters: Parameters, nodes: Nodes) -> Parameters:
    """Nearly the gradient of the summed log density, in the type of ``parameters``."""
    sd, mean = parameters.motor_sd, parameters.motor_mean
    real = (layout.slot_time != PAD)[..., None]
    a = stored(separated(terms.slot_rates(layout, parameters.rate, sd), real))
    probability = jnp.exp(parameters.path_log_probability)
    (weights, direct), pull_back = jax.vjp(
        lambda a, p: terms.collect(layout, terms.edge_weights(layout, a, p), p), a, probability
    )
    cells = Cells(a, weights, direct, mean, jnp.broadcast_to(sd, mean.shape))
    flat, _ = slopes(nodes, jax.tree.map(lambda x: x.reshape(*x.shape[:-2], -1), cells))
    by = jax.tree.map(lambda slope, x: slope.reshape(x.shape), flat, cells)
    by_a_through_weights, by_probability = pull_back((by.weights, by.direct))
    by_log_a = stored(jnp.where(real, (by.a + by_a_through_weights) * a, 0))
    by_log_rate = jnp.zeros_like(parameters.rate).at[layout.slot_time.clip(0)].add(by_log_a)
    return Parameters(
        rate=by_log_rate / parameters.rate,
        path_log_probability=by_probability * probability,
        motor_mean=by.mean,
        motor_sd=total(total(by_log_a) / sd + by.sd),
    )


def slopes(
    nodes: Nodes, cells: Cells, rival: Float[Array, "node cell"] | None = None
) -> tuple[Cells, Float[Array, "node cell"] | None]:
    """Derivatives of the weighted sum of log(density + exp(rival)), by the cells and the rival.

    They follow from dI_r/da = -(r + 1) I_(r+1) and dI_r/dz = I_(r-1) - a I_r.
    """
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
    by_cells = Cells(
        a=total([-(r + 1) * weights[r, :, 0] * sums[r + 1] for r in range(orders)]),
        weights=jnp.stack(sums[:orders]),
        direct=over_nodes(share * gaussian),
        mean=-(over_nodes(slope) + by_z0) / cells.sd,
        sd=-(over_nodes(slope * z) + z0[0] * by_z0 + count) / cells.sd,
    )
    return by_cells, None if rival is None else weight - own
