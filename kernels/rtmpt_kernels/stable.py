"""One path's density, CDF and survival function by a method that holds for any rates.

In the notation of ``terms``, a path's density is the product of its rates times the divided
difference of I_0 over them. The divided-difference table is built in logs over the sorted rates.
An entry whose rates lie close together comes from a Taylor series about its fastest rate, in which
every term is positive; any other entry comes from the usual recurrence, which then loses little.
The Taylor coefficients I_r come from Gauss-Legendre quadrature, which needs no special function,
takes the truncation as a limit of integration, and differentiates cleanly.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jax.scipy.special import log_ndtr
from jaxtyping import Array, Bool, Float

from rtmpt_kernels.fusion import on_cpu

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)
_CLOSE = 0.3  # the series is used while (spread of rates) x (mean process time) is below this

Scalar = Float[Array, ""]


def _power_sums(
    weight: Float[Array, "node edge"], x: Float[Array, "node edge"], count: int
) -> Float[Array, "order edge"]:
    """Of weight x^r / r! over the nodes. A GPU would launch several kernels for each turn."""
    if on_cpu():
        orders = jnp.arange(1.0, count + 1)
        return jax.lax.scan(lambda part, r: (part * x / r, part.sum(0)), weight, orders)[1]
    order = np.arange(count, dtype=float)[:, None, None]
    factorials = np.cumprod(order.clip(1), 0)
    return (weight * jnp.exp(order * jnp.log(x)) / factorials).sum(1)


def _moments(
    z: Scalar, length: Scalar, a: Float[Array, " edge"], count: int
) -> tuple[Float[Array, " edge"], Float[Array, " edge"], Float[Array, "order edge"]]:
    """log I_0, the scale I_1 / I_0, and I_r / (I_0 scale^r) for r below ``count``."""
    peak = stop_gradient(jnp.clip(z - a, 0, length))
    slope = a - z + peak

    def extent(slope: Array, drop: float) -> Array:
        """How far from the peak the integrand's log has fallen by ``drop``."""
        slope = stop_gradient(jnp.maximum(slope, 0))
        return 2 * drop / (slope + jnp.sqrt(slope * slope + 2 * drop))

    low = jnp.maximum(peak - extent(-slope, 38), 0)
    high = peak + extent(slope, 45 + 3 * len(a))
    high = jnp.where(high < length, high, length)
    s = low + (high - low) * (_NODES[:, None] + 1) / 2
    mass = _WEIGHTS[:, None] * (high - low) / 2 * jnp.exp(-(s - peak) * (slope + (s - peak) / 2))
    area = mass.sum(0)
    scale = stop_gradient((mass * s).sum(0) / area)
    moments = _power_sums(mass / area, s / scale, count)
    return jnp.log(area) - a * peak - (z - peak) ** 2 / 2, scale, moments


def _log_differences(z: Scalar, length: Scalar, a: Float[Array, " edge"]) -> Float[Array, " edge"]:
    """log |I_0[a_0, ..., a_j]| for each j, with ``a`` in increasing order."""
    n = len(a)
    log_first, scale, moments = _moments(z, length, a, 20 + 3 * n if n > 1 else 1)

    def next_level(carry: tuple[Array, Array], level: Array) -> tuple[tuple[Array, Array], Array]:
        # Entry j spans the rates from j - level to j; entries with j < level are never read.
        entries, series = carry
        gap = jnp.where(jnp.arange(n) >= level, a - jnp.roll(a, level), 0)
        close = gap * scale < _CLOSE
        step = jnp.where(close, gap * scale, 0)
        _, series = jax.lax.scan(
            lambda higher, term: (term + step * higher, higher),
            jnp.zeros_like(a),
            series,
            reverse=True,
            unroll=not on_cpu(),
        )
        slower = jnp.roll(entries, 1)
        by_recurrence = slower + jnp.log(
            -jnp.expm1(jnp.where(close, -1, entries - slower)) / jnp.where(close, 1, gap)
        )
        by_series = log_first + level * jnp.log(scale) + jnp.log(series[0])
        entries = jnp.where(close, by_series, by_recurrence)
        return (entries, series), entries[level]

    _, diagonal = jax.lax.scan(next_level, (log_first, moments), jnp.arange(1, n))
    return jnp.concatenate([log_first[:1], diagonal])


def _sorted(
    rate: Float[Array, " edge"], real: Bool[Array, " edge"], sd: Scalar
) -> Float[Array, " edge"]:
    """The real edges' ``a`` in increasing order, then finite padding that is faster still."""
    a = jnp.where(real, rate, 0) * sd
    padding = stop_gradient(2 * jnp.max(a) + 1)
    return jnp.sort(jnp.where(real, a, padding))


def _log_normaliser(mean: Scalar, sd: Scalar) -> Scalar:
    return math.log(2 * math.pi) / 2 + log_ndtr(mean / sd)


def log_density(
    rt: Scalar, rate: Float[Array, " edge"], real: Bool[Array, " edge"], mean: Scalar, sd: Scalar
) -> Scalar:
    """The log density at ``rt`` > 0 of the motor time plus an exponential for each real edge."""
    z, count = (rt - mean) / sd, real.sum()
    a = _sorted(rate, real, sd)
    products = jnp.cumsum(jnp.log(a)) + _log_differences(z, rt / sd, a)
    chosen = jnp.where(count > 0, products[count - 1], -z * z / 2)
    return chosen - jnp.log(sd) - _log_normaliser(mean, sd)


def log_cdf(
    rt: Scalar, rate: Float[Array, " edge"], real: Bool[Array, " edge"], mean: Scalar, sd: Scalar
) -> Scalar:
    """Integrating over time is convolving with one more exponential, of rate zero."""
    a = _sorted(rate, real, sd)
    differences = _log_differences((rt - mean) / sd, rt / sd, jnp.pad(a, (1, 0)))
    products = jnp.pad(jnp.cumsum(jnp.log(a)), (1, 0)) + differences
    return products[real.sum()] - _log_normaliser(mean, sd)


def log_survival(
    rt: Scalar, rate: Float[Array, " edge"], real: Bool[Array, " edge"], mean: Scalar, sd: Scalar
) -> Scalar:
    """An unfinished trial is in its motor stage or in one of its processes: a positive sum."""
    z = (rt - mean) / sd
    a = _sorted(rate, real, sd)
    stages = jnp.cumsum(jnp.log(a)) - jnp.log(a) + _log_differences(z, rt / sd, a)
    stages = jnp.where(jnp.arange(len(a)) < real.sum(), stages, -jnp.inf)
    motor = log_ndtr(-z) + math.log(2 * math.pi) / 2
    return jax.nn.logsumexp(jnp.append(stages, motor)) - _log_normaliser(mean, sd)
