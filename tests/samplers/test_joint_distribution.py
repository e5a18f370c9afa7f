"""Geweke's (2004) test: simulating data and making a transition in turn must keep the prior.

Every chain starts from an exact prior draw, so chains are independent and their means have plain
standard errors. The limit of 4 of them allows for the 60 or so statistics.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtmpt_jax.process import generation, gibbs
from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.chain import Chain, Tuning
from rtmpt_jax.samplers.metric import Metric
from rtmpt_jax.studies.design import Design
from rtmpt_kernels.fusion import CPU_OPTIONS
from rtmpt_kernels.variates import gamma
from tests.cases import AWKWARD, INFORMATIVE

pytestmark = pytest.mark.usefixtures("float64")
DESIGN = Design.of(AWKWARD, {"a": 2, "b": 1}, {"pair": 2, "single": 1})
FAMILY, PRIOR = DESIGN.family(AWKWARD), INFORMATIVE.arrays(AWKWARD)
CHAINS, STEPS, LIMIT = 200, 60, 4.0


def from_prior(key):
    first, second = jax.random.split(key)
    prior = jax.tree.map(jnp.asarray, PRIOR)
    return generation.draw_persons(
        second, generation.draw_population(FAMILY, first, prior), DESIGN.matrix
    )


def statistics(state):
    mean, factor, xi, person = state.population
    effects, sd = person - mean @ DESIGN.matrix, jnp.linalg.norm(factor, axis=1)
    correlation = (factor @ factor.T / jnp.outer(sd, sd))[[0, 1, 2, 4], [1, 2, 3, 5]]
    parts = [mean, mean[:, 0] ** 2, jnp.log(sd), xi, effects.mean(1), (effects**2).mean(1)]
    parts += [correlation, correlation**2, state.log_motor_sd, state.log_omega]
    return jnp.concatenate([part.ravel() for part in parts])


@cache
def prior_statistics():
    keys = jax.random.split(jax.random.key(0), 20_000)
    return np.asarray(jax.jit(jax.vmap(lambda key: statistics(from_prior(key))))(keys))


def z_scores(transition):
    def step(state, key):
        data_key, key = jax.random.split(key)
        trials, latent = generation.draw_trials(FAMILY, data_key, state, *DESIGN.rows(AWKWARD))
        data = FAMILY.prepare(*jax.tree.map(jnp.asarray, (PRIOR, DESIGN.matrix)), trials)
        state = transition(key, state, latent, data)
        return state, statistics(state)

    def chain(key):
        start_key, key = jax.random.split(key)
        return jax.lax.scan(step, from_prior(start_key), jax.random.split(key, STEPS))[1]

    run = jax.jit(lambda keys: jax.lax.map(chain, keys), compiler_options=CPU_OPTIONS)
    draws, exact = np.asarray(run(jax.random.split(jax.random.key(1), CHAINS))), prior_statistics()
    assert (np.diff(draws[..., -2], axis=1) != 0).mean() > 0.5, "the sampler must move"
    means = draws.mean(1)
    return (means.mean(0) - exact.mean(0)) / np.sqrt(
        means.var(0) / CHAINS + exact.var(0) / len(exact)
    )


def gibbs_transition(key, state, latent, data):
    # The second sweep depends on latent data that the sampler made itself.
    def sweep(i, carry):
        return gibbs.sweep(FAMILY, jax.random.fold_in(key, i), *carry, data)

    return jax.lax.fori_loop(0, 2, sweep, (state, latent))[0]


def hmc_transition(key, state, latent, data):
    sizes, position = FAMILY.dimensions, FAMILY.position(state, data)
    joint = 0.3 * jnp.eye(sizes.size, sizes.joint, dtype=jnp.float32)
    blocks = jnp.tile(0.6 * jnp.eye(sizes.block, dtype=jnp.float32)[..., None], sizes.persons)
    metric = Metric(position, joint, jnp.ones(sizes.loose, jnp.float32), blocks, 0.0, 1.0)
    chain = Chain(position, FAMILY.log_density(position, data))
    chain, _ = hmc.step(FAMILY, key, chain, Tuning(metric, 0.2, 2.5), data)
    return FAMILY.state(chain.position, data)


@pytest.mark.parametrize("transition", [gibbs_transition, hmc_transition])
def test_the_prior_is_kept(transition):
    assert np.abs(z_scores(transition)).max() < LIMIT


def test_a_wrong_conditional_is_caught(monkeypatch):
    """omega^2 drawn with a shape that is 1 too large."""
    monkeypatch.setattr(gibbs, "gamma", lambda key, shape: gamma(key, shape + 1))
    assert np.abs(z_scores(gibbs_transition)).max() > 2 * LIMIT
