"""Per-trial latent draws for the Gibbs sampler, with no rejection loop."""

import math
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from rtmpt_kernels.fusion import materialize, materialize_on_cpu, total
from rtmpt_kernels.layout import PAD, Layout, Parameters
from rtmpt_kernels.mills import log_normal_cdfs, mills_ratio
from rtmpt_kernels.variates import normal_quantile, uniform

Trials = Float[Array, " trial"]


class Latent(NamedTuple):
    """Only what lies on the path taken. The motor time is the rest of the response time."""

    path: Int[Array, " trial"]
    """`PAD` for a trial that took none, since it is the rival's."""
    times: Float[Array, "depth trial"]


def _interval(low: Array, high: Array) -> tuple[Array, Array, Array, Array]:
    """Whether an interval lies above zero and so is mirrored; sqrt(2 pi) Phi at its upper end, as
    ``top * exp(scale)``; and the share of that which lies inside."""
    mirrored = low > 0
    low, high = jnp.where(mirrored, -high, low), jnp.where(mirrored, -low, high)
    below = materialize_on_cpu(mills_ratio(-low))
    tail = materialize_on_cpu(mills_ratio(jnp.abs(high)))
    positive = high > 0
    scale = jnp.where(positive, 0, -high * high / 2)
    top = jnp.where(positive, math.sqrt(2 * math.pi) - tail * jnp.exp(-high * high / 2), tail)
    top = materialize_on_cpu(top)
    share = 1 - below * jnp.exp(-low * low / 2 - scale) / top
    return mirrored, top, scale, materialize_on_cpu(share)


def _pick(
    weights: Float[Array, "option trial"], is_current: Bool[Array, "option trial"], u: Trials
) -> Int[Array, " trial"]:
    """An option by its weight, and another than the current one as often as that allows.

    The options lie on a circle, and it takes the one opposite a random point of the current one.
    """
    ends = list(accumulate(weights))
    points = [end - u * weight for end, weight in zip(ends, weights, strict=True)]
    point = total([jnp.where(is_it, x, 0) for is_it, x in zip(is_current, points, strict=True)])
    opposite = (point + ends[-1] / 2) % ends[-1]
    return total([(end <= opposite).astype(jnp.int32) for end in ends])


def update(
    key: PRNGKeyArray,
    layout: Layout,
    parameters: Parameters,
    unit: Int[Array, " trial"],
    category: Int[Array, " trial"],
    rt: Trials,
    latent: Latent,
    rival: Trials | None = None,
) -> Latent:
    """One move that leaves the joint distribution of each trial's path and times unchanged.

    The slowest time on a path is integrated out with the motor time, into an ex-Gaussian. The
    current path keeps its other times, each rival path draws them from their prior, and one path is
    chosen by its weight (Carlin & Chib 1995). Its slowest time is then drawn from a truncated
    normal, and shared out afresh with each other time. Ties need no special care.

    ``rival`` is the log weight of another source of the trial, as a density per second.
    """
    paths = jnp.asarray(layout.category_paths)[:, category]
    options, depth = len(paths), layout.depth
    u = uniform(key, ((depth - 1) * (options + 1) + 2, len(rt)))

    # Sort each path's edges by rate, so that the slowest comes first and padding last.
    rates = jnp.where(
        (layout.edge_time != PAD)[..., None], parameters.rate[layout.edge_time], jnp.inf
    )
    order = jnp.argsort(rates, axis=0)
    units = rates.shape[-1]
    place = paths.clip(0) * units + unit
    rates = materialize_on_cpu(jnp.take_along_axis(rates, order, 0).reshape(depth, -1))
    rates = materialize_on_cpu(jnp.stack([row[place] for row in rates]))
    order = materialize_on_cpu(order.reshape(depth, -1))

    kept = jnp.take_along_axis(latent.times, order[:, latent.path * units + unit], 0)
    fresh = -jnp.log(u[depth + 1 :].reshape(depth - 1, options, len(rt))) / rates[1:]
    others = materialize_on_cpu(jnp.where(paths == latent.path, kept[1:, None], fresh))

    sd, mean = parameters.motor_sd[unit], parameters.motor_mean[category, unit]
    timed, left = rates[0] < jnp.inf, rt - total([jnp.zeros_like(rates[0]), *others])
    a, z, z0 = materialize_on_cpu(
        (jnp.where(timed, rates[0], 1) * sd, (left - mean) / sd, -mean / sd)
    )
    _, top, scale, share = _interval(z0 - a, z - a)
    log_weight = parameters.path_log_probability.ravel()[place] + jnp.where(
        timed,
        materialize_on_cpu(jnp.log(a * share * top)) + scale + a * (a / 2 - z),
        -z * z / 2,
    )
    log_weight = materialize_on_cpu(
        jnp.where((paths != PAD) & (left > 0) & (share > 0), log_weight, -jnp.inf)
    )
    is_current = (paths == latent.path) & (paths != PAD)
    if rival is not None:
        is_current = jnp.vstack([is_current, latent.path == PAD])
        log_area = jnp.log(sd * math.sqrt(2 * math.pi)) + log_normal_cdfs(-z0)[0]
        log_weight = materialize_on_cpu(jnp.vstack([log_weight, rival + log_area]))
    weights = materialize_on_cpu(jnp.exp(log_weight - reduce(jnp.maximum, list(log_weight))))
    choice = materialize(_pick(weights, is_current, u[0]))

    def chosen(values: Array) -> Array:
        return materialize_on_cpu(
            total([jnp.where(choice == i, values[..., i, :], 0) for i in range(options)])
        )

    # The chosen path's interval is worked out again, which costs less than keeping all of them.
    path, rates, left, faster = chosen(paths), chosen(rates), chosen(left), []
    timed = rates[0] < jnp.inf
    a, z = materialize_on_cpu((jnp.where(timed, rates[0], 1) * sd, (left - mean) / sd))
    mirrored, top, scale, share = _interval(z0 - a, z - a)
    inside = top * (1 - share * u[1]) / math.sqrt(2 * math.pi)
    x = materialize_on_cpu(normal_quantile(materialize_on_cpu(jnp.log(inside) + scale)))
    slowest = jnp.where(timed, jnp.clip((z - a - jnp.where(mirrored, -x, x)) * sd, 0, left), 0)
    for i, other in enumerate(chosen(others), 1):
        both = materialize_on_cpu(slowest + other)
        decay = (rates[i] - rates[0]) * both  # given their sum, it is a truncated exponential
        part = jnp.where(decay > 1e-12, -jnp.log1p(u[i + 1] * jnp.expm1(-decay)) / decay, u[i + 1])
        faster.append(materialize_on_cpu(jnp.where(rates[i] < jnp.inf, part * both, 0)))
        slowest = both - faster[-1]
    times = [slowest, *faster]
    edge = order[:, path * units + unit]
    placed = total(
        [jnp.where(edge[i] == jnp.arange(depth)[:, None], times[i], 0) for i in range(depth)]
    )
    if rival is not None:
        path, placed = (
            jnp.where(choice < options, path, PAD),
            jnp.where(choice < options, placed, 0),
        )
    return Latent(path.astype(latent.path.dtype), placed)
