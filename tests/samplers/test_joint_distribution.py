"""Geweke's (2004) test: simulating data and making a transition in turn must keep the prior.

Every chain starts from an exact prior draw, so chains are independent and their means have plain
standard errors. The limit of 4 of them allows for the 100 or so statistics.
"""

from functools import cache, partial
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtmpt_jax.family import Responses
from rtmpt_jax.process import generation, gibbs, links
from rtmpt_jax.samplers import hmc, jumps
from rtmpt_jax.samplers.chain import Chain, Tuning
from rtmpt_jax.samplers.metric import Metric
from rtmpt_kernels.fusion import CPU_OPTIONS
from rtmpt_kernels.latent import Latent
from rtmpt_kernels.layout import PAD
from rtmpt_kernels.variates import gamma
from tests.cases import AWKWARD, INFORMATIVE, planned

pytestmark = pytest.mark.usefixtures("float64")
CHAINS, STEPS, LIMIT = 200, 60, 4.0
PLAN = [
    {"tree": "pair", "f": "a", "x": 0.0, "item": 1},
    {"tree": "pair", "f": "b", "x": 1.0, "item": 2},
    {"tree": "single", "f": "b", "x": 3.0, "item": 1},
]
DESIGN = {"people": {"a": 2, "b": 1}, "plan": PLAN, "priors": INFORMATIVE}
FACTORS = planned(AWKWARD, **DESIGN, formulas=["g ~ f + (1 + f | person)", "g+ ~ x"])


def from_prior(problem, key):
    first, second = jax.random.split(key)
    structure, data = problem.family.structure, jax.tree.map(jnp.asarray, problem.design)
    population = generation.draw_population(structure, first, data.prior)
    return generation.draw_persons(structure, second, population, data.plan)


def statistics(problem, state):
    mean, factor, xi, _ = state.population
    effects = state.population.effects(problem.design.plan.groups)
    sd = jnp.linalg.norm(factor, axis=1)
    correlation = (factor @ factor.T / jnp.outer(sd, sd))[[0, 1, 2], [1, 2, 3]]
    parts = [mean, mean[:, 0] ** 2, jnp.log(sd), xi, effects.mean(1), jnp.abs(effects).mean(1)]
    parts += [correlation, correlation**2, jnp.log(jnp.diag(state.items.factor))]
    parts += [jnp.tanh(state.items.values) ** 2, state.log_motor_sd, state.log_omega]
    return jnp.concatenate([part.ravel() for part in parts])


@cache
def prior_statistics(problem):
    keys = jax.random.split(jax.random.key(0), 20_000)
    draw = jax.jit(
        lambda keys: jax.lax.map(lambda k: statistics(problem, from_prior(problem, k)), keys)
    )
    return np.asarray(draw(keys))


@cache
def chains(problem, transition):
    """``error`` is added to the shape of each gamma variate of the Gibbs sweep."""

    def step(state, key):
        state = transition(problem.family, key, state, jax.tree.map(jnp.asarray, problem.design))
        return state, statistics(problem, state)

    def chain(key):
        start_key, key = jax.random.split(key)
        return jax.lax.scan(step, from_prior(problem, start_key), jax.random.split(key, STEPS))[1]

    def run(keys, error):
        with patch.object(gibbs, "gamma", lambda key, shape: gamma(key, shape + error)):
            return jax.lax.map(chain, keys)

    return jax.jit(run, compiler_options=CPU_OPTIONS)


def z_scores(problem, transition, moves=0.5, error=0.0):
    draws = np.asarray(
        chains(problem, transition)(jax.random.split(jax.random.key(1), CHAINS), error)
    )
    assert (np.diff(draws[..., -2], axis=1) != 0).mean() > moves, "the sampler must move"
    means, exact = draws.mean(1), prior_statistics(problem)
    return (means.mean(0) - exact.mean(0)) / np.sqrt(
        means.var(0) / CHAINS + exact.var(0) / len(exact)
    )


def gibbs_transition(family, key, state, design):
    structure, plan, (data_key, key) = family.structure, design.plan, jax.random.split(key)
    parameters, logit = links.inputs(structure, state.quantities(), plan)
    responses, latent = generation.draw_paths(
        structure.lowered, data_key, parameters, plan.copy, plan.unit
    )
    if structure.contaminants:  # every tree here has two categories
        mixture_key, choice_key, key = jax.random.split(key, 3)
        stray, rt = design.prior.contaminant.draw(mixture_key, logit[plan.person])
        guess = responses.category // 2 * 2 + jax.random.bernoulli(choice_key, shape=rt.shape)
        responses = jax.tree.map(partial(jnp.where, stray), Responses(guess, rt), responses)
        latent = jax.tree.map(partial(jnp.where, stray), Latent(PAD, 0.0), latent)
    data = family.observe(design, responses)

    # The second sweep depends on latent data that the sampler made itself.
    def sweep(i, carry):
        return gibbs.sweep(structure, jax.random.fold_in(key, i), *carry, data)

    return jax.lax.fori_loop(0, 2, sweep, (state, latent))[0]


def hmc_transition(family, key, state, design):
    data_key, length_key, key = jax.random.split(key, 3)
    data = family.observe(design, family.replicate(data_key, state.quantities(), design))
    sizes, position = family.dimensions, family.position(state, data)
    joint = 0.3 * jnp.eye(sizes.size - sizes.loose, sizes.joint, dtype=jnp.float32)
    blocks = jnp.tile(0.6 * jnp.eye(sizes.block, dtype=jnp.float32)[..., None], sizes.persons)
    metric = Metric(position, joint, jnp.ones(sizes.loose, jnp.float32), blocks, 0.0)
    chain = Chain(position, family.log_density(position, data))
    iteration = jax.random.randint(length_key, (), 0, 50)
    chain, _ = hmc.step(family, key, chain, Tuning(metric, 0.15, 13.0), iteration, data)
    return family.state(chain.position, data)


@pytest.mark.parametrize("transition", [gibbs_transition, hmc_transition])
def test_the_prior_is_kept(transition):
    assert np.abs(z_scores(FACTORS, transition)).max() < LIMIT


def test_a_wrong_conditional_is_caught():
    """omega^2 drawn with a shape that is 1 too large."""
    assert np.abs(z_scores(FACTORS, gibbs_transition, error=1.0)).max() > 2 * LIMIT


def test_jumps_keep_the_prior():
    """Each person has two views, about one prior SD apart and of unlike widths."""
    rng, family = np.random.default_rng(0), FACTORS.family
    design = jax.tree.map(jnp.asarray, FACTORS.design)

    @jax.jit
    def people(key):
        return family.people(family.position(from_prior(FACTORS, key), design), design)

    drawn = np.array([people(key) for key in jax.random.split(jax.random.key(2), 100)])
    mean, sd = drawn.mean(0).T[:, None], drawn.std(0).T[:, None]
    person = np.tile(np.arange(len(mean)), 2)
    shape = len(person), 2, sd.shape[-1]
    centre = mean[person] + 0.2 * sd[person] * rng.normal(size=shape)
    scale = sd[person] * np.exp(np.array([0.06, -0.06])[:, None] + 0.05 * rng.normal(size=shape))
    slope, curvature = 0.2 * rng.normal(size=shape) / scale, 3 * scale**-2
    known = jumps.Jumps(len(person), person, centre, scale, slope, curvature)

    def transition(family, key, state, design):
        data_key, key = jax.random.split(key)
        data = family.observe(design, family.replicate(data_key, state.quantities(), design))
        position = family.position(state, data)
        density = family.log_density(position, data)
        return family.state(
            jumps.attempt(family, key, position, density, known, True, data)[0], data
        )

    assert np.abs(z_scores(FACTORS, transition, moves=0.02)).max() < LIMIT
