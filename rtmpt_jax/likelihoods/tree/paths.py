"""From link values to the kernels' parameters, and trials drawn along a tree's paths."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rtmpt_jax.target import Responses
from rtmpt_jax.trees.lowering import Lowered
from rtmpt_kernels.fusion import materialize_on_cpu, total
from rtmpt_kernels.latent import Latent
from rtmpt_kernels.layout import PAD, Parameters, padded
from rtmpt_kernels.mills import log_normal_cdfs
from rtmpt_kernels.rows import take_rows
from rtmpt_kernels.variates import normal_below, uniform

Rows = Float[Array, "row unit"]


def kernel_parameters(
    lowered: Lowered, probit: Rows, log_rate: Rows, motor: Rows, motor_sd: Float[Array, " unit"]
) -> Parameters:
    """Without times, ones take the place of all but the probabilities."""
    outcomes = jnp.concatenate(log_normal_cdfs(probit))
    paths = total(take_rows(materialize_on_cpu(outcomes), lowered.edge_outcome))
    paths += lowered.log_constant.astype(probit.dtype)[:, None]
    if not len(motor):
        motor = jnp.ones((lowered.category_response.max() + 1, paths.shape[1]), paths.dtype)
        motor_sd = motor[0]
    rate = jnp.exp(log_rate) if len(log_rate) else jnp.ones_like(motor[:1])
    return Parameters(rate, paths, take_rows(motor, lowered.category_response), motor_sd)


def draw_paths(
    lowered: Lowered,
    key: PRNGKeyArray,
    parameters: Parameters,
    copy: Int[Array | np.ndarray, " trial"],
    unit: Int[Array, " trial"],
) -> tuple[Responses, Latent]:
    layout = lowered.layout
    path_key, time_key = jax.random.split(key)
    path_copy = lowered.category_copy[layout.path_category]
    copy_paths = padded([np.flatnonzero(path_copy == c).tolist() for c in np.unique(path_copy)])
    options = jnp.asarray(copy_paths)[:, copy]
    chances = jnp.where(options != PAD, jnp.exp(parameters.path_log_probability)[options, unit], 0)
    so_far = jnp.cumsum(chances, 0)
    choice = (so_far < uniform(path_key, unit.shape) * so_far[-1]).sum(0)
    path = options[choice, jnp.arange(len(unit))]
    category = jnp.asarray(layout.path_category)[path]
    source = jnp.asarray(lowered.category_source)[category]

    u = uniform(time_key, (layout.depth + 1, len(unit)))
    time = jnp.asarray(layout.edge_time)[:, path]
    times = jnp.where(time != PAD, -jnp.log(u[1:]) / parameters.rate[time, unit], 0)
    mean, sd = parameters.motor_mean[category, unit], parameters.motor_sd[unit]
    motor = mean - sd * normal_below(mean / sd, u[0])
    return Responses(source, motor + times.sum(0)), Latent(path, times)
