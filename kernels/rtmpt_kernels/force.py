"""A cheap approximation to the likelihood's gradient, to steer HMC trajectories.

A leapfrog step is reversible and keeps volume under any force that depends on position alone, so
the sampler stays exact as long as its accept step uses the exact density. The force takes three
liberties, which cost only acceptance: it sums over quadrature nodes in place of trials, it works
in float32 for shallow models, and it moves nearly equal rates apart.
"""

import math
from functools import reduce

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


def _separated(layout: Layout, a: Float[Array, "slot category unit"]) -> Array:
    """The rates, in the same order and at least ``_LEAST_RATIO`` apart."""
    a = stored(jnp.where((layout.slot_time != PAD)[..., None], jnp.minimum(a, _FASTEST), a))
    slot = np.arange(len(a))[:, None, None]
    rank = total([((b < a) | ((b == a) & (j < slot))).astype(a.dtype) for j, b in enumerate(a)])
    lift = jnp.exp(rank * math.log(_LEAST_RATIO))
    level = stored(a / lift)
    pairs = list(zip(rank, level, strict=True))
    up = reduce(jnp.maximum, [jnp.where(r <= rank, b, 0) for r, b in pairs])
    down = reduce(jnp.minimum, [jnp.where(r >= rank, b, jnp.inf) for r, b in pairs])
    return (up + down) / 2 * lift


def gradient(layout: Layout, parameters: Parameters, nodes: Nodes) -> Parameters:
    """Nearly the gradient of the summed log density, in the type of ``parameters``."""
    sd, mean = parameters.motor_sd, jnp.maximum(parameters.motor_mean, 0)
    a = stored(_separated(layout, terms.slot_rates(layout, parameters.rate, sd)))
    probability = jnp.exp(parameters.path_log_probability)
    (weights, direct), pull_back = jax.vjp(
        lambda a, p: terms.collect(layout, terms.edge_weights(layout, a, p), p), a, probability
    )
    z0 = stored(-mean / sd)
    by_weight, by_direct, by_a, by_z, by_z0, by_scale = _cell_sums(
        nodes, *jax.tree.map(_flat_cells, (a, weights, direct, z0, jnp.broadcast_to(sd, z0.shape)))
    )
    by_weight, by_direct = by_weight.reshape(weights.shape), by_direct.reshape(direct.shape)
    by_a_through_weights, by_probability = pull_back((by_weight, by_direct))
    by_log_a = (by_a.reshape(a.shape) + by_a_through_weights) * a
    by_log_a = stored(jnp.where((layout.slot_time != PAD)[..., None], by_log_a, 0))
    by_log_rate = jnp.zeros_like(parameters.rate).at[layout.slot_time.clip(0)].add(by_log_a)

    count = total(nodes.weight).astype(sd.dtype).reshape(z0.shape)
    peak = jnp.exp(-z0 * z0 / 2)
    by_z0 = by_z0.reshape(z0.shape) + count * peak / (terms.ROOT_TWO_PI - peak * mills_ratio(-z0))
    by_z0 = stored(by_z0)
    by_log_sd = total(total(by_log_a) - by_scale.reshape(z0.shape) - z0 * by_z0 - count)
    return Parameters(
        rate=by_log_rate / parameters.rate,
        path_log_probability=by_probability * probability,
        motor_mean=-(by_z.reshape(z0.shape) + by_z0) / sd,
        motor_sd=by_log_sd / sd,
    )


def _flat_cells(values: Float[Array, "*lead category unit"]) -> Float[Array, "*lead 1 cell"]:
    return values.reshape(*values.shape[:-2], 1, -1)


def _cell_sums(
    nodes: Nodes,
    a: Float[Array, "slot 1 cell"],
    weights: Float[Array, "order slot 1 cell"],
    direct: Float[Array, "1 cell"],
    z0: Float[Array, "1 cell"],
    sd: Float[Array, "1 cell"],
) -> tuple[Array, ...]:
    """Derivatives of each cell's sum by the weights, ``direct``, a, z, z0 and the log scale of z.

    They follow from dI_r/da = -(r + 1) I_(r+1) and dI_r/dz = I_(r-1) - a I_r.
    """
    orders = len(weights)
    a, weights, direct, z0, cut = stored((a, weights, direct, z0, terms.truncation(a, z0)))
    z = stored(nodes.rt.astype(a.dtype) / sd + z0)
    parts = terms.terms(z, z0, a, cut, orders + 1)
    value, gaussian = parts.value, parts.gaussian
    density = terms.weighted_sum(weights, value) + direct * gaussian
    share = stored(jnp.where(density > 1e-30, nodes.weight.astype(a.dtype) / density, 0))
    lower = [gaussian, *value]
    slope = terms.weighted_sum(weights, [lower[r] - a * value[r] for r in range(orders)])
    slope = stored(share * (slope - direct * z * gaussian))
    ends = [parts.boundary * (z - z0) ** r / math.factorial(r) for r in range(orders)]

    def over_nodes(values: Array) -> Array:
        return stored(total([values[..., node, :] for node in range(len(z))]))

    sums = [over_nodes(share * term) for term in value]
    return (
        jnp.stack(sums[:orders]),
        over_nodes(share * gaussian),
        total([-(r + 1) * weights[r, :, 0] * sums[r + 1] for r in range(orders)]),
        over_nodes(slope),
        -over_nodes(share * terms.weighted_sum(weights, ends)),
        over_nodes(slope * z),
    )
