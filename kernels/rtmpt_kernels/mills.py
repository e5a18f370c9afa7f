"""The Mills ratio as one polynomial.

``jax.scipy.special.erfcx`` is wrong on some intervals before JAX 0.12, and slower.
"""

import math
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_KNEE = 4.0
_DEGREE = {"float32": 9, "float64": 23}


def _scalar_mills_ratio(u: float) -> float:
    if u < 2:
        return math.erfc(u / math.sqrt(2)) * math.exp(u * u / 2) * math.sqrt(math.pi / 2)
    fraction = u
    for k in range(400, 0, -1):  # Laplace's continued fraction
        fraction = u + k / fraction
    return 1 / fraction


@cache
def _coefficients(degree: int) -> tuple[float, ...]:
    """Interpolate (knee + u) * ratio in x = (knee - u) / (knee + u), highest power first."""
    x = np.polynomial.chebyshev.chebpts1(degree + 1)
    values = [(_KNEE + u) * _scalar_mills_ratio(u) for u in _KNEE * (1 - x) / (1 + x)]
    series = np.polynomial.chebyshev.chebfit(x, values, degree)
    return tuple(float(c) for c in np.polynomial.chebyshev.cheb2poly(series)[::-1])


def mills_ratio(u: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Phi(-u) / phi(u) for u >= 0, to a few units in the last place of ``u``'s type."""
    inverse = 1 / (_KNEE + u)
    x = 2 * _KNEE * inverse - 1
    leading, *rest = _coefficients(_DEGREE[u.dtype.name])
    total = jnp.full_like(x, leading)
    for coefficient in rest:
        total = total * x + coefficient
    return total * inverse


@jax.custom_jvp
def log_normal_cdfs(
    x: Float[Array, "*shape"],
) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"]]:
    """log Phi(x) and log Phi(-x), from one Mills ratio."""
    small = jnp.log(mills_ratio(jnp.abs(x))) - x * x / 2 - _LOG_ROOT_TWO_PI
    large = jnp.log1p(-jnp.exp(small))
    return jnp.where(x < 0, small, large), jnp.where(x < 0, large, small)


@log_normal_cdfs.defjvp
def _log_normal_cdfs_jvp(
    primals: tuple[Array], tangents: tuple[Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    (x,), (dx,) = primals, tangents
    plus, minus = log_normal_cdfs(x)
    log_pdf = -x * x / 2 - _LOG_ROOT_TWO_PI
    return (plus, minus), (jnp.exp(log_pdf - plus) * dx, -jnp.exp(log_pdf - minus) * dx)
