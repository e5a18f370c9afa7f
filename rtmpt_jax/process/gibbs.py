"""Blocked Gibbs sampling with data augmentation (Klauer & Kellen 2018, section 3 and appendix).

A sweep draws each trial's path, process times and probit variates, for the edges on its path only.
Given these the likelihood is a product over people and slots, with a few sufficient
statistics. The person block follows, and then the population twice: centred, with people held
still, and non-centred, with people carried along.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rtmpt_jax.family import Scalar
from rtmpt_jax.hierarchy import conditionals
from rtmpt_jax.hierarchy.conditionals import Slots
from rtmpt_jax.hierarchy.population import draw_given_persons
from rtmpt_jax.process import links
from rtmpt_jax.process.arrays import ProcessData, State, Structure
from rtmpt_jax.process.posterior import ProcessPosterior
from rtmpt_jax.samplers.chain import CHUNK, Advanced, Chain, Tuning
from rtmpt_kernels import latent as latent_draws
from rtmpt_kernels.fusion import stored, total
from rtmpt_kernels.latent import Latent
from rtmpt_kernels.layout import PAD
from rtmpt_kernels.mills import log_normal_cdfs
from rtmpt_kernels.variates import gamma, uniform

SWEEPS = 4  # to an iteration
_SETTLING = 50  # updates of the latent data before the first sweep


class Statistics(NamedTuple):
    """The count and sum of each slot's latent variates, and the motor times' squares.

    Contaminants have a slot after the tree's, whose variate is 1 for each of them and else 0.
    """

    counts: Slots
    sums: Slots
    squares: Float[Array, " person"]


def _update_latent(
    structure: Structure, key: PRNGKeyArray, state: State, latent: Latent, data: ProcessData
) -> Latent:
    parameters, logit = stored(links.inputs(structure, state.quantities(), data.plan))
    person, observed, rival = data.plan.person, data.observed, None
    if structure.contaminants:
        rival = logit[person] + observed.contaminant.ravel()[observed.tiles.place]
    trials = person, observed.category, observed.responses.rt
    return latent_draws.update(key, structure.lowered.layout, parameters, *trials, latent, rival)


def _values(structure: Structure, state: State, data: ProcessData) -> Slots:
    logit = [state.population.person[-1:]] * structure.contaminants
    return jnp.concatenate(links.link_values(structure, state.quantities(), data.plan) + logit)


def _statistics(
    structure: Structure, key: PRNGKeyArray, values: Slots, latent: Latent, data: ProcessData
) -> Statistics:
    """Draw the probit variates (Albert & Chib 1993), and add up all variates."""
    lowered, person, (size, persons) = structure.lowered, data.plan.person, values.shape
    process = jnp.asarray(lowered.edge_process)[:, latent.path]
    sign = jnp.where(jnp.asarray(lowered.edge_plus)[:, latent.path], 1.0, -1.0)
    probit = stored(values[process, person])
    plus, minus = stored(tuple(map(jnp.exp, log_normal_cdfs(values))))
    side = jnp.where(sign > 0, plus[process, person], minus[process, person])
    variate = stored(probit - sign * ndtri(stored(side * uniform(key, probit.shape))))

    time = jnp.asarray(lowered.layout.edge_time)[:, latent.path]
    motor = stored(data.observed.responses.rt - total(latent.times))
    slot = jnp.concatenate(
        [
            jnp.where(process != PAD, process, size),
            jnp.where(time != PAD, time + lowered.first_time, size),
            lowered.first_motor
            + jnp.asarray(lowered.category_response)[data.observed.category][None],
        ]
    )
    variates = jnp.concatenate([variate, latent.times, motor[None]])
    if structure.contaminants:
        stray = latent.path == PAD
        slot = jnp.vstack([jnp.where(stray, size, slot), jnp.full(len(person), structure.slots)])
        variates, motor = jnp.vstack([jnp.where(stray, 0, variates), stray]), motor * ~stray
    cell = stored((slot * persons + person).astype(jnp.int32)).ravel()
    variates = stored(variates).ravel()
    summands = jnp.stack([jnp.ones_like(variates), variates], 1)  # one pass counts and adds
    count, sums = jax.ops.segment_sum(summands, cell, size * persons).T.reshape(2, size, persons)
    return Statistics(count, sums, jax.ops.segment_sum(motor**2, person, persons))


def _complete_likelihood(
    structure: Structure, statistics: Statistics, log_motor_sd: Array, data: ProcessData
) -> conditionals.Likelihood:
    lowered, sd = structure.lowered, jnp.exp(log_motor_sd)

    def terms(slot: Int[Array, "..."], x: Float[Array, "... person"]) -> Array:
        count, sums, kind = statistics.counts[slot], statistics.sums[slot], slot[..., None]
        normal = sums * x - count * x * x / 2
        motor = normal / sd**2 - count * log_normal_cdfs(x / sd)[0]
        exponential = count * x - sums * jnp.exp(x)
        timed = jnp.where(kind < lowered.first_motor, exponential, motor)
        if structure.contaminants:
            timed = jnp.where(kind < structure.slots, timed, sums * x - count * jax.nn.softplus(x))
        return jnp.where(kind < lowered.first_time, normal, timed)

    support, weight = links.support_table(structure), data.plan.weight
    if structure.contaminants:
        logit = structure.persons.size - 1
        support[0, logit], weight = structure.slots, jnp.asarray(weight).at[0, logit].set(1)
    return conditionals.Likelihood(terms, support, weight)


def _update_motor_sds(
    structure: Structure, key: PRNGKeyArray, state: State, statistics: Statistics, data: ProcessData
) -> State:
    sd_key, omega_key = jax.random.split(key)
    prior, values = data.prior, _values(structure, state, data)
    motors = slice(structure.lowered.first_motor, structure.slots)
    mean, count, sums = values[motors], statistics.counts[motors], statistics.sums[motors]
    squares = statistics.squares + total(count * mean**2 - 2 * sums * mean)
    squares += prior.variance_df * jnp.exp(2 * state.log_omega)

    def log_conditional(log_sd: Array) -> Array:
        truncation = total(count * log_normal_cdfs(mean * jnp.exp(-log_sd))[0])
        gaussian = (total(count) + prior.variance_df) * log_sd + squares * jnp.exp(-2 * log_sd) / 2
        return -gaussian - truncation

    log_sd = conditionals.newton_metropolis(sd_key, log_conditional, state.log_motor_sd)
    shape = prior.omega_shape + len(log_sd) * prior.variance_df / 2
    rate = prior.omega_rate + prior.variance_df / 2 * jnp.exp(-2 * log_sd).sum()
    log_omega = jnp.log(gamma(omega_key, shape) / rate) / 2
    return state._replace(log_motor_sd=log_sd, log_omega=log_omega[None])


def sweep(
    structure: Structure, key: PRNGKeyArray, state: State, latent: Latent, data: ProcessData
) -> tuple[State, Latent]:
    keys = jax.random.split(key, 6)
    prior, design = data.prior.population, data.plan.groups
    latent = stored(_update_latent(structure, keys[0], state, latent, data))
    values = _values(structure, state, data)
    statistics = _statistics(structure, keys[1], values, latent, data)
    complete = _complete_likelihood(structure, statistics, state.log_motor_sd, data)
    population, values = conditionals.update_persons(
        keys[2], complete, design, state.population, values
    )
    # This step leaves every person's coefficients, and so the values, as they are.
    population = draw_given_persons(
        keys[3], structure.persons.covariance, prior, design, population
    )
    population = conditionals.carry_persons(keys[4], complete, prior, design, population, values)
    state = state._replace(population=population)
    return _update_motor_sds(structure, keys[5], state, statistics, data), latent


def advance(
    family: ProcessPosterior,
    key: PRNGKeyArray,
    chain: Chain,
    tuning: Tuning,
    thin: Int[Array, ""],
    adapt: Scalar,
    data: ProcessData,
) -> Advanced:
    """A `Sampler`, with nothing to tune."""
    start_key, key = jax.random.split(key)
    structure, state, sweeps = family.structure, family.state(chain.position, data), thin * SWEEPS
    if chain.latent:
        latent = Latent(*chain.latent)
    else:
        layout = structure.lowered.layout
        path = jnp.asarray(layout.category_paths[0])[data.observed.category]
        latent = jax.lax.fori_loop(
            0,
            _SETTLING,
            lambda i, old: _update_latent(
                structure, jax.random.fold_in(start_key, i), state, old, data
            ),
            Latent(path, jnp.zeros((layout.depth, len(path)))),
        )

    def draw(carry: tuple[State, Latent], key: PRNGKeyArray) -> tuple[tuple[State, Latent], Array]:
        def once_more(i: Array, old: tuple[State, Latent]) -> tuple[State, Latent]:
            return sweep(structure, jax.random.fold_in(key, i), *old, data)

        with jax.named_scope("sweeps"):
            carry = jax.lax.fori_loop(0, sweeps, once_more, carry)
        return carry, family.position(carry[0], data)

    (_, latent), positions = jax.lax.scan(draw, (state, latent), jax.random.split(key, CHUNK))
    chain = Chain(positions[-1], jnp.float64(-jnp.inf), tuple(latent))
    return Advanced.always_moving(family, chain, positions, sweeps, tuning.step_size)
