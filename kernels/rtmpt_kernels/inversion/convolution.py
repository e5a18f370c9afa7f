"""One path's density, CDF or survival function, by a method that holds for any parameters.

The processes' density comes from `contour`, and is integrated against the motor time's function.
All terms are positive. The quadrature runs over the log of the processes' share of the time, and
halves its worst panel until none has a large error.
"""

from functools import partial, reduce
from operator import mul
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array, Bool, Float

from rtmpt_kernels.complex_pairs import Complex, Scaled
from rtmpt_kernels.fusion import materialize_on_cpu
from rtmpt_kernels.inversion import contour
from rtmpt_kernels.inversion.stages import Laws
from rtmpt_kernels.times.exponential import Exponential
from rtmpt_kernels.times.motor import Function

Scalar = Float[Array, ""]
Panels = Float[Array, " panel"]

_ORDER, _FIRST_PANELS, _MOST_PANELS = 16, 8, 60
_TOLERANCE = 1e-5  # of a panel's last Legendre coefficients; its error is about their square
_LAST = np.polynomial.Legendre.basis(_ORDER - 1)
_NODES = np.concatenate([[-1], _LAST.deriv().roots(), [1]])
"""Lobatto's. With a node on each end, a panel cannot overlook a peak that its neighbour sees."""
_WEIGHTS = 2 / (_ORDER * (_ORDER - 1) * _LAST(_NODES) ** 2)
_HIGHEST = np.linalg.inv(np.polynomial.legendre.legvander(_NODES, _ORDER - 1))[-2:]


class Path(NamedTuple):
    nodes: tuple[Float[Array, " edge"], ...]
    """Each edge takes its node's last outcome."""
    real: Bool[Array, " edge"]
    motor_mean: Scalar
    motor_sd: Scalar
    tail_rate: Scalar | None


def _transform(laws: Laws, path: Path, s: Complex) -> Scaled:
    def by_edge(x: Array) -> Array:
        return x[:, None, None]

    (*_, chosen), _ = laws.process.transforms(s, tuple(map(by_edge, path.nodes)))
    no_time = Scaled(jnp.zeros(()), Complex(jnp.ones(()), jnp.zeros(())))
    edges = materialize_on_cpu(
        jax.tree.map(partial(jnp.where, by_edge(path.real)), chosen, no_time)
    )
    stages = [jax.tree.map(lambda x, i=i: x[i], edges) for i in range(len(path.real))]
    if path.tail_rate is not None:
        stages += Exponential().transforms(s, (path.tail_rate,)).outcomes
    return reduce(mul, stages)


def _abscissa(laws: Laws, path: Path) -> Scalar:
    of_edges = jnp.where(path.real, laws.process.abscissa(path.nodes), -jnp.inf).max()
    return of_edges if path.tail_rate is None else jnp.maximum(of_edges, -path.tail_rate)


def _log_integrand(
    laws: Laws, function: Function, path: Path, rt: Scalar, low: Panels, high: Panels
) -> Float[Array, "panel node"]:
    log_share = (low[:, None] + (high - low)[:, None] * (_NODES + 1) / 2).ravel()
    time, still = materialize_on_cpu(rt * jnp.exp(log_share)), stop_gradient(path)
    transform = partial(_transform, laws, still)
    saddle = contour.saddle(transform, _abscissa(laws, still), stop_gradient(time))
    processes = contour.log_density(partial(_transform, laws, path), *saddle, time)
    rest = rt * jnp.maximum(-jnp.expm1(log_share), 1e-14)
    motor = laws.motor.log_value(function, rest, path.motor_mean, path.motor_sd)
    return (processes + motor + jnp.log(time)).reshape(len(low), _ORDER)


def _log_masses(log_values: Float[Array, "panel node"], width: Panels) -> tuple[Panels, Panels]:
    """Each panel's integral, and its error."""
    largest = stop_gradient(log_values.max(1))
    values = jnp.exp(log_values - largest[:, None])
    scale = largest + jnp.log(width / 2)
    return scale + jnp.log(values @ _WEIGHTS), scale + jnp.log(jnp.abs(values @ _HIGHEST.T).sum(1))


def _first_ends(laws: Laws, function: Function, path: Path, rt: Scalar) -> Float[Array, " end"]:
    """They meet the processes' bulk and the motor time's."""
    abscissa = _abscissa(laws, path)
    typical = jnp.where(path.real, laws.process.mean(path.nodes).clip(max=100 * rt), 0).sum()
    typical += 0 if path.tail_rate is None else 1 / path.tail_rate
    bulk, top = jnp.log(typical / rt), jnp.zeros(())
    if function is Function.SURVIVAL:
        top = jnp.minimum(jnp.log((2 * jnp.maximum(rt, typical) + 60 / jnp.abs(abscissa)) / rt), 40)
    early, flanks = jnp.minimum(bulk, 0), path.motor_mean + path.motor_sd * np.array([-5, 0, 5])
    motor = jnp.log((1 - flanks / rt).clip(0.1, 1))
    ends = jnp.array([early - 25, early - 6, early - 1.5, bulk, *motor, 0, top])
    return jnp.minimum(ends, top).sort()


class _Quadrature(NamedTuple):
    low: Panels
    high: Panels
    log_mass: Panels
    log_error: Panels
    turns: Array


def _refined(laws: Laws, function: Function, path: Path, rt: Scalar) -> _Quadrature:
    """Each turn integrates two panels: two of the first ones, or the halves of the worst."""
    opening = _FIRST_PANELS // 2

    def is_unfinished(state: _Quadrature) -> Array:
        worst = state.log_error.max() - jax.nn.logsumexp(state.log_mass)
        has_room = state.turns + opening < _MOST_PANELS
        return (state.turns < opening) | (has_room & (worst > np.log(_TOLERANCE)))

    def turn(state: _Quadrature) -> _Quadrature:
        is_opening, worst = state.turns < opening, state.log_error.argmax()
        places = jnp.where(
            is_opening, 2 * state.turns + jnp.arange(2), jnp.array([worst, state.turns + opening])
        )
        ends = jnp.linspace(state.low[worst], state.high[worst], 3)
        low = jnp.where(is_opening, state.low[places], ends[:2])
        high = jnp.where(is_opening, state.high[places], ends[1:])
        found = _log_masses(_log_integrand(laws, function, path, rt, low, high), high - low)
        parts = zip(state[:4], (low, high, *found), strict=True)
        return _Quadrature._make(
            [*(old.at[places].set(new) for old, new in parts), state.turns + 1]
        )

    ends, room = _first_ends(laws, function, path, rt), (0, _MOST_PANELS - _FIRST_PANELS)
    none = jnp.full(_MOST_PANELS, -jnp.inf)
    first = _Quadrature(jnp.pad(ends[:-1], room), jnp.pad(ends[1:], room), none, none, jnp.array(0))
    with jax.named_scope("panels"):
        return jax.lax.while_loop(is_unfinished, turn, first)


def log_value(
    laws: Laws, function: Function, path: Path, rt: Scalar, differentiable: bool = False
) -> Scalar:
    """At ``rt`` > 0. To be ``differentiable`` it integrates once more over the final panels."""
    is_timed = path.real.any() | (path.tail_rate is not None)
    timed = path._replace(real=path.real | ~is_timed)
    low, high, log_mass, *_ = _refined(laws, function, *stop_gradient((timed, rt)))
    if differentiable:
        log_values = _log_integrand(laws, function, timed, rt, low, high)
        log_mass, _ = _log_masses(log_values, high - low)
    motor = laws.motor.log_value(function, rt, path.motor_mean, path.motor_sd)
    return jnp.where(is_timed, jax.nn.logsumexp(log_mass), motor)
