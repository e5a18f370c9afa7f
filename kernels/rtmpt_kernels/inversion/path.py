"""A single path's time, as a model with one path in which each row is a person."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rtmpt_kernels.inversion import convolution, exact
from rtmpt_kernels.inversion.stages import Laws, Stages
from rtmpt_kernels.layout import make_layout
from rtmpt_kernels.packing import Tiles
from rtmpt_kernels.times.motor import Function, MotorLaw
from rtmpt_kernels.times.process import ProcessLaw

Rows = Float[Array, " row"]
_EDGES = 6


def padded(process: ProcessLaw, stages: Stages) -> Stages:
    """With nodes that take no time, so that paths of most lengths share compiled code."""
    edges, rows = stages.nodes[0].shape
    more = -edges % _EDGES if edges else _EDGES
    pairs = zip(stages.nodes, process.instant, strict=True)
    return stages._replace(
        nodes=tuple(jnp.vstack([x, jnp.full((more, rows), y)]) for x, y in pairs)
    )


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _as_a_fit_would(laws: Laws, function: Function, stages: Stages, rt: Rows) -> Rows:
    row = jnp.arange(len(rt))
    tiles = Tiles(rt[None], jnp.ones((1, len(rt)), bool), row, row)
    (values,) = exact.log_values(laws, function, stages, row, len(rt), tiles)
    return values


@_as_a_fit_would.defjvp
def _jvp(laws: Laws, function: Function, primals: tuple, tangents: tuple) -> tuple[Rows, Rows]:
    """The series' error is not bounded for derivatives, so they come from the quadrature."""

    def by_quadrature(stages: Stages, rt: Rows) -> Rows:
        @jax.checkpoint
        def of_row(row: Array) -> Array:
            path = exact.path_of(laws, stages, jnp.array(0), row)
            return convolution.log_value(laws, function, path, rt[row], differentiable=True)

        return jax.lax.map(of_row, jnp.arange(len(rt))) + stages.path_log_probability[0]

    _, tangent = jax.jvp(by_quadrature, primals, tangents)
    return _as_a_fit_would(laws, function, *primals), tangent


@partial(jax.jit, static_argnums=(0, 1, 2))
def log_values(
    process: ProcessLaw, motor: MotorLaw, function: Function, stages: Stages, rt: Rows
) -> Rows:
    """The path takes each node's last outcome. Any time will do, even 0 or infinity."""
    early, late = rt <= 0, rt == jnp.inf
    edges, (chance,) = len(stages.nodes[0]), stages.path_log_probability
    times = [edges * (process.outcomes - 1) + edge for edge in range(edges)]
    laws = Laws(process, motor, make_layout([times], [0]), np.zeros(1, int))
    values = _as_a_fit_would(laws, function, stages, jnp.where(early | late, 1, rt))
    values = jnp.where(early, chance if function is Function.SURVIVAL else -jnp.inf, values)
    return jnp.where(late, chance if function is Function.CDF else -jnp.inf, values)
