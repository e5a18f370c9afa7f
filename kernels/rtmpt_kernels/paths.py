"""The distribution of the response time on a single path."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from rtmpt_kernels import likelihood, stable
from rtmpt_kernels.layout import Parameters, make_layout
from rtmpt_kernels.packing import Tiles

Rows = Float[Array, " row"]
Rates = Float[Array, "row edge"]
Result = Float[Array | np.ndarray, "*batch"]

NO_SPREAD = 1e-9
"""With this SD and a mean of 0, the normal adds nothing to an exponential motor time."""


class _Function(NamedTuple):
    stable: Callable[..., Array]
    at_zero: float
    at_infinity: float


_DENSITY = _Function(stable.log_density, -np.inf, -np.inf)
_CDF = _Function(stable.log_cdf, -np.inf, 0.0)
_SURVIVAL = _Function(stable.log_survival, 0.0, -np.inf)


@jax.custom_jvp
def _as_a_fit_would(rt: Rows, rates: Rates, mean: Rows, sd: Rows) -> Rows:
    """The likelihood of a model with one path, in which each row is a person."""
    rows, edges = rates.shape
    row = jnp.arange(rows)
    return likelihood.log_density(
        make_layout([list(range(edges))], [0]),
        Parameters(rates.T, jnp.zeros((1, rows)), mean[None], sd),
        Tiles(rt[None], jnp.ones((1, rows), bool), row, row),
    )[0]


def _by_stable(function: _Function, rt: Rows, rates: Rates, mean: Rows, sd: Rows) -> Rows:
    return jax.vmap(function.stable)(rt, rates, rates != jnp.inf, mean, sd)


@_as_a_fit_would.defjvp
def _density_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Rows, Rows]:
    """Derivatives of the closed form cancel sooner than its value, so they come from ``stable``."""
    _, tangent = jax.jvp(partial(_by_stable, _DENSITY), primals, tangents)
    return _as_a_fit_would(*primals), tangent


@partial(jax.jit, static_argnums=0)
def _broadcast(function: _Function, rt: Array, rates: Array, mean: Array, sd: Array) -> Array:
    rates = jnp.atleast_1d(rates)
    if rates.shape[-1] == 0:
        rates = jnp.full((*rates.shape[:-1], 1), jnp.inf)
    shape = jnp.broadcast_shapes(rt.shape, rates.shape[:-1], mean.shape, sd.shape)
    rt, mean, sd = (jnp.broadcast_to(x, shape).ravel() for x in (rt, mean, sd))
    rates = jnp.broadcast_to(rates, (*shape, rates.shape[-1])).reshape(len(rt), rates.shape[-1])
    if not len(rt):
        return rt.reshape(shape)
    early, late = rt <= 0, rt == jnp.inf
    rows = _as_a_fit_would if function is _DENSITY else partial(_by_stable, function)
    values = rows(jnp.where(early | late, 1, rt), rates, mean, sd)
    values = jnp.where(early, function.at_zero, jnp.where(late, function.at_infinity, values))
    return jnp.where((rates > 0).all(1) & (sd > 0), values, jnp.nan).reshape(shape)


def in_float64(function: Callable[..., Array], *arguments: ArrayLike) -> Result:
    """Plain numbers give float64: as NumPy, if the caller's JAX could not hold it."""
    as_numpy = not jax.enable_x64.value
    if as_numpy and any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(arguments)):
        raise TypeError(
            "This needs float64. Put jit, vmap or grad in `with jax.enable_x64(True):`."
        )
    with jax.enable_x64(True):
        values = function(*(jnp.asarray(x, float) for x in arguments))
        return np.array(values) if as_numpy else values


def path_log_density(
    rt: ArrayLike, rates: ArrayLike, motor_mean: ArrayLike, motor_sd: ArrayLike
) -> Result:
    """The log density of a truncated normal motor time plus one exponential time for each rate.

    The work is done in float64 whatever JAX's setting. In JAX's 64-bit mode the function can also
    be jitted, vmapped and differentiated.

    Args:
        rt: In seconds. All axes but the last of ``rates`` broadcast.
        rates: Per second. The last axis runs along the path and may be empty. An infinite rate
            takes no time, so it pads paths of unequal length.
        motor_mean, motor_sd: Those of the normal before its truncation at 0, in seconds.
    """
    return in_float64(partial(_broadcast, _DENSITY), rt, rates, motor_mean, motor_sd)


def path_log_cdf(
    rt: ArrayLike, rates: ArrayLike, motor_mean: ArrayLike, motor_sd: ArrayLike
) -> Result:
    """The log probability of a response by ``rt``.

    Args:
        rt, rates, motor_mean, motor_sd: As in `path_log_density`.
    """
    return in_float64(partial(_broadcast, _CDF), rt, rates, motor_mean, motor_sd)


def path_log_survival(
    rt: ArrayLike, rates: ArrayLike, motor_mean: ArrayLike, motor_sd: ArrayLike
) -> Result:
    """The log probability of no response by ``rt``.

    Args:
        rt, rates, motor_mean, motor_sd: As in `path_log_density`.
    """
    return in_float64(partial(_broadcast, _SURVIVAL), rt, rates, motor_mean, motor_sd)
