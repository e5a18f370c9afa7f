"""The distribution of the time on one path, under any kinds of process and motor time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.times import PROCESS_TIMES
from rtmpt_jax.times.motor import MOTOR_TIMES
from rtmpt_jax.trees.model import kinds_named
from rtmpt_kernels import paths
from rtmpt_kernels.inversion import path
from rtmpt_kernels.inversion.stages import Stages
from rtmpt_kernels.paths import NO_SPREAD, Result, in_float64
from rtmpt_kernels.times import diffusion
from rtmpt_kernels.times.motor import Function

_OF_EDGES = {
    "exponential": ("rates",),
    "wald": ("threshold", "drift"),
    "diffusion": ("threshold", "drift", "start", "plus"),
}
_CLOSED_FORMS = {
    Function.DENSITY: paths.path_log_density,
    Function.CDF: paths.path_log_cdf,
    Function.SURVIVAL: paths.path_log_survival,
}


@dataclass(frozen=True)
class PathTime:
    """What `path_time` returns. Times are in seconds, and broadcast with its parameters."""

    process_times: str
    motor_times: str
    parameters: Mapping[str, ArrayLike]

    def log_density(self, rt: ArrayLike) -> Result:
        """Per second.

        Args:
            rt: The response times.
        """
        return self._evaluate(Function.DENSITY, rt)

    def log_cdf(self, rt: ArrayLike) -> Result:
        """The log probability of an end by then.

        Args:
            rt: The response times.
        """
        return self._evaluate(Function.CDF, rt)

    def log_survival(self, rt: ArrayLike) -> Result:
        """The log probability of a later end.

        Args:
            rt: The response times.
        """
        return self._evaluate(Function.SURVIVAL, rt)

    def _evaluate(self, function: Function, rt: ArrayLike) -> Result:
        def evaluate(rt: Array, *values: Array) -> Array:
            given = dict(zip(self.parameters, values, strict=True))
            names = _OF_EDGES[self.process_times]
            edges = jnp.broadcast_arrays(*(jnp.atleast_1d(given.pop(name)) for name in names))
            shape = jnp.broadcast_shapes(
                rt.shape, edges[0].shape[:-1], *map(jnp.shape, given.values())
            )
            rows, length = math.prod(shape), edges[0].shape[-1]
            edges = [jnp.broadcast_to(x, (*shape, length)).reshape(rows, length).T for x in edges]
            motor = {name: jnp.broadcast_to(x, shape).ravel() for name, x in given.items()}
            flat = jnp.broadcast_to(rt, shape).ravel()
            return (self._by_row(function, flat, edges, motor) if rows else flat).reshape(shape)

        return in_float64(evaluate, rt, *self.parameters.values())

    def _by_row(
        self, function: Function, rt: Array, edges: list[Array], motor: dict[str, Array]
    ) -> Array:
        mean, sd = motor["motor_mean"], motor.get("motor_sd", jnp.full_like(rt, NO_SPREAD))
        tail, is_exponential = motor.get("motor_tail"), MOTOR_TIMES[self.motor_times].is_exponential
        if self.process_times == "exponential" and self.motor_times != "student":
            if is_exponential:
                mean, tail = jnp.zeros_like(mean), mean
            rates = jnp.vstack([*edges, *([] if tail is None else [1 / tail])])
            return jnp.asarray(_CLOSED_FORMS[function](rt, rates.T, mean, sd))
        is_valid = (edges[0] > 0).all(0) & (sd > 0) & ((mean > 0) | (not is_exponential))
        is_valid &= True if tail is None else tail > 0
        nodes, chance = tuple(edges), jnp.zeros_like(rt)
        if self.process_times == "diffusion":
            *node, plus = edges
            nodes = diffusion.Diffusion().oriented(tuple(node), plus > 0)
            chance = diffusion.log_probability(nodes).sum(0)
            is_valid &= ((nodes[2] > 0) & (nodes[2] < 1)).all(0)
        elif self.process_times == "wald":
            is_valid &= (nodes[1] >= 0).all(0)
        stages = Stages(nodes, chance[None], mean[None], sd, None if tail is None else 1 / tail)
        laws = PROCESS_TIMES[self.process_times].law, MOTOR_TIMES[self.motor_times].law
        values = path.log_values(*laws, function, path.padded(laws[0], stages), rt)
        return jnp.where(is_valid, values, jnp.nan)


def path_time(
    process_times: str, motor_times: str | None = None, **parameters: ArrayLike
) -> PathTime:
    """The time on one path, by the code that fits use, in seconds and in float64.

    For diffusions it is the joint distribution of the outcomes and the time. To jit, vmap or
    differentiate it, work inside ``with jax.enable_x64(True):``.

    Args:
        process_times, motor_times: As in `fit`.
        parameters: Along their last axis, the path's ``rates``; or its ``threshold`` and ``drift``;
            or for diffusions those, ``start`` (a share of the threshold) and ``plus`` (1 for the
            upper boundary, else 0). Then ``motor_mean``, with ``motor_sd`` unless the motor time
            is exponential, and with ``motor_tail`` if it is ex-Gaussian. Other axes broadcast.
            Values out of range give NaN.
    """
    processes, motor = kinds_named(process_times, motor_times)
    wanted = [*_OF_EDGES[processes], "motor_mean", *(p.name for p in MOTOR_TIMES[motor].others)]
    given = {name: value for name, value in parameters.items() if value is not None}
    if set(given) != set(wanted):
        raise InputError(f"These kinds of time take {listing(wanted)}, not {listing(given)}.")
    return PathTime(processes, motor, given)
