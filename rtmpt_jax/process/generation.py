"""Draw parameters and trials from the model, on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from rtmpt_jax.family import Scalar
from rtmpt_jax.hierarchy.covariance import Matrix, Vector
from rtmpt_jax.hierarchy.population import Design, Means, Population
from rtmpt_jax.process.posterior import Observed, ProcessPosterior, State
from rtmpt_jax.process.priors import PriorArrays
from rtmpt_kernels.latent import Latent
from rtmpt_kernels.layout import PAD, padded
from rtmpt_kernels.variates import normal_below, uniform

_SD_TRIES = 64


class PopulationValues(NamedTuple):
    mean: Means
    factor: Matrix
    xi: Vector
    omega: Scalar
    variance_df: Scalar
    max_motor_sd: Scalar


def draw_population(
    family: ProcessPosterior, key: PRNGKeyArray, prior: PriorArrays
) -> PopulationValues:
    mean_key, covariance_key, omega_key = jax.random.split(key, 3)
    omega = jnp.sqrt(jax.random.gamma(omega_key, prior.omega_shape) / prior.omega_rate)
    return PopulationValues(
        prior.population.mean.draw(mean_key, family.shape.groups),
        *family.covariance.draw_prior(covariance_key, prior.population.covariance),
        omega,
        prior.variance_df,
        jnp.array(jnp.inf),
    )


def draw_persons(key: PRNGKeyArray, values: PopulationValues, design: Design) -> State:
    """A motor SD above the limit is drawn again."""
    effect_key, sd_key = jax.random.split(key)
    persons, half_df = design.shape[1], values.variance_df / 2
    effects = values.factor @ jax.random.normal(effect_key, (len(values.factor), persons))
    sds = values.omega * jnp.sqrt(half_df / jax.random.gamma(sd_key, half_df, (_SD_TRIES, persons)))
    sd = sds[jnp.argmax(sds <= values.max_motor_sd, axis=0), jnp.arange(persons)]
    population = Population(values.mean, values.factor, values.xi, values.mean @ design + effects)
    return State(population, jnp.log(jnp.minimum(sd, values.max_motor_sd)), jnp.log(values.omega))


def draw_trials(
    family: ProcessPosterior,
    key: PRNGKeyArray,
    state: State,
    person: Int[Array, " trial"],
    tree: Int[Array, " trial"],
) -> tuple[Observed, Latent]:
    lowered, layout = family.lowered, family.lowered.layout
    parameters = family.kernel_parameters(state.population.person, state.log_motor_sd)
    path_key, time_key = jax.random.split(key)
    path_tree = lowered.category_tree[layout.path_category]
    tree_paths = padded([np.flatnonzero(path_tree == t).tolist() for t in np.unique(path_tree)])
    options = jnp.asarray(tree_paths)[:, tree]
    logits = jnp.where(options != PAD, parameters.path_log_probability[options, person], -jnp.inf)
    path = options[jax.random.categorical(path_key, logits, axis=0), jnp.arange(len(tree))]
    category = jnp.asarray(layout.path_category)[path]

    u = uniform(time_key, (layout.depth + 1, len(tree)))
    time = jnp.asarray(layout.edge_time)[:, path]
    times = jnp.where(time != PAD, -jnp.log(u[1:]) / parameters.rate[time, person], 0)
    mean, sd = parameters.motor_mean[category, person], parameters.motor_sd[person]
    motor = mean - sd * normal_below(mean / sd, u[0])
    return Observed(person, category, motor + times.sum(0)), Latent(path, times)
