"""Per-trial latent draws for the Gibbs sampler and the simulator, with no rejection loop."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rtmpt_kernels.fusion import stored, total
from rtmpt_kernels.layout import PAD, Layout, Parameters
from rtmpt_kernels.mills import log_normal_cdfs, mills_ratio

_CANDIDATES = 2  # for each path
Trials = Float[Array, " trial"]


class Latent(NamedTuple):
    """Only what lies on the path taken. The motor time is the rest of the response time."""

    path: Int[Array, " trial"]
    times: Float[Array, "depth trial"]


def uniform(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "..."]:
    """Strictly between 0 and 1."""
    return stored((jax.random.bits(key, shape, jnp.uint32) + 0.5) / 2.0**32)


def normal_quantile(log_p: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The inverse of log Phi, also where Phi underflows."""
    far = jnp.minimum(log_p, -600)
    square = -2 * far
    for _ in range(3):
        series = (1 - 1 / square + 3 / square**2) ** 2
        square = -2 * far - jnp.log(2 * math.pi * square / series)
    return jnp.where(log_p < -600, -jnp.sqrt(square), ndtri(stored(jnp.exp(log_p))))


def normal_below(bound: Float[Array, "*shape"], u: Float[Array, "*shape"]) -> Array:
    """A standard normal truncated from above."""
    return jnp.minimum(normal_quantile(stored(log_normal_cdfs(bound)[0] + jnp.log(u))), bound)


def _interval(low: Array, high: Array) -> tuple[Array, Array, Array]:
    """log Phi at the top of an interval and the share of it inside, mirrored if above zero."""
    mirrored = low > 0
    low, high = jnp.where(mirrored, -high, low), jnp.where(mirrored, -low, high)
    below = stored(mills_ratio(-low))
    tail = stored(mills_ratio(jnp.abs(high)))
    positive = high > 0
    scale = jnp.where(positive, 0, -high * high / 2)
    top = jnp.where(positive, math.sqrt(2 * math.pi) - tail * jnp.exp(-high * high / 2), tail)
    top = stored(top)
    share = 1 - below * jnp.exp(-low * low / 2 - scale) / top
    return mirrored, stored(jnp.log(top) + scale - math.log(2 * math.pi) / 2), stored(share)


def pick(weights: Float[Array, "option trial"], u: Trials) -> Int[Array, " trial"]:
    """An option with probability proportional to its weight."""
    running = [weights[0]]
    for weight in weights[1:]:
        running.append(running[-1] + weight)
    return total([(part < u * running[-1]).astype(jnp.int32) for part in running])


def update(
    key: PRNGKeyArray,
    layout: Layout,
    parameters: Parameters,
    unit: Int[Array, " trial"],
    category: Int[Array, " trial"],
    rt: Trials,
    latent: Latent,
) -> Latent:
    """One move that leaves the joint distribution of each trial's path and times unchanged.

    Each path to the trial's category gets candidates: prior draws of all its times but the slowest,
    which is integrated out with the motor time into an ex-Gaussian. The current state takes the
    place of one candidate, and one is chosen by its weight (iterated importance resampling).
    The slowest time is then drawn exactly, from a truncated normal. Ties need no special care.
    """
    paths = jnp.repeat(jnp.asarray(layout.category_paths), _CANDIDATES, axis=0)[:, category]
    options, depth = len(paths), layout.depth
    u = uniform(key, ((depth - 1) * options + 2, len(rt)))

    # Sort each path's edges by rate, so that the slowest comes first and padding last.
    rates = jnp.where((layout.edge_time != PAD)[..., None], parameters.rate[layout.edge_time], jnp.inf)
    order = jnp.argsort(rates, axis=0)
    units = rates.shape[-1]
    place = paths.clip(0) * units + unit
    rates = stored(jnp.take_along_axis(rates, order, 0).reshape(depth, -1)[:, place])
    order = order.reshape(depth, -1)

    kept = jnp.take_along_axis(latent.times, order[:, latent.path * units + unit], 0)
    current = (paths == latent.path) & (jnp.arange(options) % _CANDIDATES == 0)[:, None]
    fresh = -jnp.log(u[2:].reshape(depth - 1, options, len(rt))) / rates[1:]
    others = stored(jnp.where(current, kept[1:, None], fresh))

    sd, mean = parameters.motor_sd[unit], parameters.motor_mean[category, unit]
    timed, left = rates[0] < jnp.inf, rt - total([jnp.zeros_like(rates[0]), *others])
    a, z, z0 = stored((jnp.where(timed, rates[0], 1) * sd, (left - mean) / sd, -mean / sd))
    mirrored, log_top, share = _interval(z0 - a, z - a)
    log_weight = parameters.path_log_probability.ravel()[place] + jnp.where(
        timed,
        jnp.log(a * share) + log_top + a * (a / 2 - z),
        -(z * z + math.log(2 * math.pi)) / 2,
    )
    log_weight = stored(jnp.where((paths != PAD) & (left > 0) & (share > 0), log_weight, -jnp.inf))
    choice = stored(pick(stored(jnp.exp(log_weight - log_weight.max(0))), u[0]))

    def chosen(values: Array) -> Array:
        return stored(total([jnp.where(choice == i, values[..., i, :], 0) for i in range(options)]))

    x = normal_quantile(stored(chosen(log_top) + jnp.log1p(-chosen(share) * u[1])))
    x = jnp.where(chosen(mirrored) > 0, -x, x)
    slowest = jnp.clip((chosen(z - a) - x) * sd, 0, chosen(left)) * chosen(timed)
    path, times = chosen(paths), jnp.concatenate([slowest[None], chosen(others)])
    edge = order[:, path * units + unit]
    times = total([jnp.where(edge[i] == jnp.arange(depth)[:, None], times[i], 0) for i in range(depth)])
    return Latent(path.astype(latent.path.dtype), times)
