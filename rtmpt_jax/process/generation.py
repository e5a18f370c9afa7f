"""Draw parameters and trials from the model, on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from rtmpt_jax.family import Quantities, Responses, Scalar
from rtmpt_jax.hierarchy.covariance import Matrix, Vector
from rtmpt_jax.hierarchy.effects import Effects
from rtmpt_jax.hierarchy.population import Means, Population
from rtmpt_jax.process import likelihood, links
from rtmpt_jax.process.arrays import Plan, PriorArrays, ProcessData, State, Structure
from rtmpt_jax.trees.lowering import Lowered
from rtmpt_kernels.latent import Latent
from rtmpt_kernels.layout import PAD, Parameters, padded
from rtmpt_kernels.variates import gamma, normal_below, uniform

_SD_TRIES = 64
_DEADLINE_TRIES = 1000


class PopulationValues(NamedTuple):
    mean: Means
    persons: tuple[Matrix, Vector]
    """A root of the covariance, and xi."""
    items: tuple[Matrix, Vector]
    omega: Scalar
    variance_df: Scalar
    max_motor_sd: Scalar


def draw_population(
    structure: Structure, key: PRNGKeyArray, prior: PriorArrays
) -> PopulationValues:
    mean_key, person_key, item_key, omega_key = jax.random.split(key, 4)
    return PopulationValues(
        prior.population.mean.draw(mean_key, structure.groups),
        structure.persons.draw_prior(person_key, prior.population.covariance),
        structure.items.draw_prior(item_key, prior.items),
        jnp.sqrt(gamma(omega_key, prior.omega_shape) / prior.omega_rate),
        prior.variance_df,
        jnp.array(jnp.inf),
    )


def draw_persons(
    structure: Structure, key: PRNGKeyArray, values: PopulationValues, plan: Plan
) -> State:
    """And items. A motor SD above the limit is drawn again."""
    effect_key, item_key, sd_key = jax.random.split(key, 3)
    effects = Effects.drawn(effect_key, *values.persons, structure.persons.members)
    person = values.mean[: structure.persons.size] @ plan.groups + effects.values
    timed, half_df = structure.persons.members * structure.times, values.variance_df / 2
    sds = values.omega * jnp.sqrt(half_df / gamma(sd_key, jnp.full((_SD_TRIES, timed), half_df)))
    sd = sds[jnp.argmax(sds <= values.max_motor_sd, axis=0), jnp.arange(timed)]
    return State(
        Population(values.mean, *values.persons, person),
        Effects.drawn(item_key, *values.items, structure.items.members),
        jnp.log(jnp.minimum(sd, values.max_motor_sd)),
        jnp.full(int(structure.times), jnp.log(values.omega)),
    )


def draw_paths(
    lowered: Lowered,
    key: PRNGKeyArray,
    parameters: Parameters,
    copy: Int[Array | np.ndarray, " trial"],
    unit: Int[Array, " trial"],
) -> tuple[Responses, Latent]:
    """Trials as the tree alone would give them."""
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


def draw_responses(
    structure: Structure, key: PRNGKeyArray, quantities: Quantities, data: ProcessData
) -> Responses:
    """With contaminants and time-outs. An unrecorded time-out is replaced by a new trial."""
    plan, lowered = data.plan, structure.lowered
    given = links.inputs(structure, quantities, plan)
    deadline = plan.occasions.deadline[plan.occasion]

    def attempt(key: PRNGKeyArray) -> Responses:
        key, mixture_key, choice_key = jax.random.split(key, 3)
        (category, rt), _ = draw_paths(lowered, key, given.parameters, plan.copy, plan.unit)
        if structure.contaminants:
            chosen, own = data.prior.contaminant.draw(mixture_key, given.logit[plan.person])
            first = jnp.asarray(lowered.category_source[lowered.copy_categories[0]])[plan.copy]
            count = jnp.asarray(likelihood.choices(structure))[plan.copy]
            guess = jax.random.randint(choice_key, first.shape, first, first + count)
            category, rt = jnp.where(chosen, guess, category), jnp.where(chosen, own, rt)
        return Responses(category, rt)

    if structure.timeouts != "unrecorded":
        category, rt = attempt(key)
        return Responses(category, jnp.where(rt > deadline, jnp.inf, rt))

    def again(carry: tuple[Array, Responses]) -> tuple[Array, Responses]:
        tries, old = carry
        new, late = attempt(jax.random.fold_in(key, tries)), old.rt > deadline
        return tries + 1, jax.tree.map(lambda x, y: jnp.where(late, x, y), new, old)

    none = Responses(jnp.zeros(len(deadline), int), jnp.full(len(deadline), jnp.inf))
    _, (category, rt) = jax.lax.while_loop(
        lambda carry: (carry[0] < _DEADLINE_TRIES) & (carry[1].rt > deadline).any(),
        again,
        (jnp.array(0), none),
    )
    return Responses(category, jnp.minimum(rt, deadline))
