"""Random variates in a fixed number of steps, so that no draw can stall a batch."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, PRNGKeyArray

from rtmpt_kernels.fusion import materialize_on_cpu
from rtmpt_kernels.mills import log_normal_cdfs

_GAMMA_TRIES = 10  # each succeeds with probability above .95, so all fail less than once in 1e13


def uniform(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "..."]:
    """Strictly between 0 and 1."""
    return materialize_on_cpu((jax.random.bits(key, shape, jnp.uint32) + 0.5) / 2.0**32)


def gamma(key: PRNGKeyArray, shape: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """Marsaglia & Tsang's (2000) method, with all tries made at once.

    ``jax.random.gamma`` runs nested loops, which cost more than a whole Gibbs block.
    """
    u = uniform(key, (2 * _GAMMA_TRIES + 1, *jnp.shape(shape)))
    d = shape + (shape < 1) - 1 / 3
    normal = materialize_on_cpu(ndtri(u[:_GAMMA_TRIES]))
    cube = (1 + normal / jnp.sqrt(9 * d)) ** 3
    accepted = jnp.log(u[_GAMMA_TRIES:-1]) < normal**2 / 2 + d * (1 - cube + jnp.log(cube))
    first = jnp.take_along_axis(jnp.abs(cube), jnp.argmax(accepted, 0)[None], 0)[0]
    return d * first * jnp.where(shape < 1, u[-1] ** (1 / shape), 1)


def normal_quantile(log_p: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The inverse of log Phi, also where Phi underflows."""
    leading = -2 * jnp.minimum(log_p, -600)
    square, log_leading = leading, materialize_on_cpu(jnp.log(2 * math.pi * leading))
    for _ in range(4):
        lack = 1 - square / leading
        square = (
            leading - log_leading + lack * (1 + lack / 2 + lack**2 / 3) - (2 - 5 / square) / square
        )
    return jnp.where(
        log_p < -600,
        -jnp.sqrt(square),
        materialize_on_cpu(ndtri(materialize_on_cpu(jnp.exp(log_p)))),
    )


def normal_below(bound: Float[Array, "*shape"], u: Float[Array, "*shape"]) -> Array:
    """A standard normal truncated from above."""
    return jnp.minimum(
        normal_quantile(materialize_on_cpu(log_normal_cdfs(bound)[0] + jnp.log(u))), bound
    )


def bisect(is_beyond: Callable[[Array], Array], low: Array, high: Array | float) -> Array:
    """Where a condition begins to hold, within 2^-24 of the range."""

    def halve(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        middle, step = carry
        return middle + jnp.where(is_beyond(middle), -step, step), step / 2

    found, _ = jax.lax.fori_loop(0, 23, halve, ((low + high) / 2, (high - low) / 4))
    return found
