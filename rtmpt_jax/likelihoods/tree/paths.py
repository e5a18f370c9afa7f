"""From link values to the stages of a tree's paths, and trials drawn along those paths."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rtmpt_jax.target import Responses
from rtmpt_jax.trees.lowering import Lowered
from rtmpt_jax.trees.model import Model
from rtmpt_kernels.fusion import materialize_on_cpu, total
from rtmpt_kernels.inversion.stages import Laws, Stages, nodes_at
from rtmpt_kernels.latent import Latent
from rtmpt_kernels.layout import PAD, Parameters, padded
from rtmpt_kernels.mills import log_normal_cdfs
from rtmpt_kernels.paths import NO_SPREAD
from rtmpt_kernels.rows import take_rows
from rtmpt_kernels.times import diffusion
from rtmpt_kernels.variates import normal_below, uniform

Rows = Float[Array, "row unit"]
Nodes = tuple[Float[Array, "node unit"], ...]
Trials = Int[Array | np.ndarray, " trial"]


def laws_of(model: Model, lowered: Lowered) -> Laws:
    return Laws(model.kind.law, model.motor.law, lowered.layout, lowered.category_response)


def nodes_of(lowered: Lowered, rows: Rows) -> Nodes:
    """From the rows of the process times, in the kernels' units."""
    if lowered.fixed:
        fixed = np.array(lowered.fixed, rows.dtype)[:, None]
        rows = jnp.concatenate([rows, jnp.broadcast_to(fixed, (len(fixed), rows.shape[1]))])
    return tuple(take_rows(rows, index) for index in lowered.node_rows)


def path_log_probabilities(
    lowered: Lowered, probit: Rows, nodes: Nodes
) -> Float[Array, "path unit"]:
    plus, minus = log_normal_cdfs(probit)
    outcomes = [plus, minus]
    if lowered.nodes_decide:
        of_nodes = map(diffusion.log_probability, (nodes, diffusion.mirrored(nodes)))
        outcomes = [x for pair in zip(outcomes, of_nodes, strict=True) for x in pair if len(x)]
    paths = total(take_rows(materialize_on_cpu(jnp.concatenate(outcomes)), lowered.edge_outcome))
    return paths + lowered.log_constant.astype(probit.dtype)[:, None]


def closed_form_parameters(lowered: Lowered, stages: Stages, exponential_motor: bool) -> Parameters:
    """An exponential in the motor time is one more rate, which `lower` has put on each path.

    All columns must be alike, unless the motor time is normal.
    """
    (rate,), paths, mean, sd, tail_rate = stages
    if exponential_motor:
        tail_rate, mean, sd = 1 / mean, jnp.zeros_like(mean), jnp.full_like(sd, NO_SPREAD)
    if tail_rate is not None:
        rate = jnp.vstack([rate, tail_rate])
    rate = rate if len(rate) else jnp.ones_like(mean[:1])
    return Parameters(rate, paths, take_rows(mean, lowered.category_response), sd)


def _choose_paths(
    lowered: Lowered, key: PRNGKeyArray, log_probability: Rows, copy: Trials, unit: Trials
) -> tuple[Array, Array]:
    """Each trial's path, and its category among those of all copies."""
    path_copy = lowered.category_copy[lowered.layout.path_category]
    copy_paths = padded([np.flatnonzero(path_copy == c).tolist() for c in np.unique(path_copy)])
    options = jnp.asarray(copy_paths)[:, copy]
    chances = jnp.where(options != PAD, jnp.exp(log_probability)[options, unit], 0)
    so_far = jnp.cumsum(chances, 0)
    choice = (so_far < uniform(key, unit.shape) * so_far[-1]).sum(0)
    path = options[choice, jnp.arange(len(unit))]
    return path, jnp.asarray(lowered.layout.path_category)[path]


def draw_paths(
    lowered: Lowered, key: PRNGKeyArray, parameters: Parameters, copy: Trials, unit: Trials
) -> tuple[Responses, Latent]:
    """Under exponential process times."""
    layout, (path_key, time_key) = lowered.layout, jax.random.split(key)
    path, category = _choose_paths(lowered, path_key, parameters.path_log_probability, copy, unit)
    u = uniform(time_key, (layout.depth + 1, len(unit)))
    time = jnp.asarray(layout.edge_time)[:, path]
    times = jnp.where(time != PAD, -jnp.log(u[1:]) / parameters.rate[time, unit], 0)
    mean, sd = parameters.motor_mean[category, unit], parameters.motor_sd[unit]
    motor = mean - sd * normal_below(mean / sd, u[0])
    source = jnp.asarray(lowered.category_source)[category]
    return Responses(source, motor + times.sum(0)), Latent(path, times)


def draw_stages(
    lowered: Lowered, laws: Laws, key: PRNGKeyArray, stages: Stages, copy: Trials, unit: Trials
) -> Responses:
    """Under any laws. The stages have a column for each unit."""
    path_key, time_key, motor_key = jax.random.split(key, 3)
    path, category = _choose_paths(lowered, path_key, stages.path_log_probability, copy, unit)
    time = jnp.asarray(lowered.layout.edge_time)[:, path]
    times = laws.process.draw(time_key, nodes_at(laws, stages, time, jnp.asarray(unit)))
    of_motor, of_tail = uniform(motor_key, (2, len(unit)))
    mean = stages.motor_mean[jnp.asarray(lowered.category_response)[category], unit]
    rt = laws.motor.at_share_later(of_motor, mean, stages.motor_sd[unit])
    if stages.tail_rate is not None:
        rt -= jnp.log(of_tail) / stages.tail_rate[unit]
    rt += jnp.where(time != PAD, times, 0).sum(0)
    return Responses(jnp.asarray(lowered.category_source)[category], rt)
