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

from rtmpt_jax.likelihoods.tree.paths import draw_paths
from rtmpt_jax.models import gibbs
from rtmpt_jax.samplers import hmc, jumps
from rtmpt_jax.samplers.chain import Chain, Tuning
from rtmpt_jax.samplers.metric import Metric
from rtmpt_jax.samplers.valleys import Valleys
from rtmpt_jax.target import Responses
from rtmpt_kernels.fusion import CPU_OPTIONS
from rtmpt_kernels.latent import Latent
from rtmpt_kernels.layout import PAD
from rtmpt_kernels.variates import gamma
from tests.cases import AWKWARD, INFORMATIVE, jumped, planned

pytestmark = pytest.mark.usefixtures("float64")
CHAINS, STEPS, LIMIT = 200, 60, 4.0
PLAN = [
    {"tree": "pair", "f": "a", "x": 0.0, "item": 1},
    {"tree": "pair", "f": "b", "x": 1.0, "item": 2},
    {"tree": "single", "f": "b", "x": 3.0, "item": 1},
]
DESIGN = {"people": {"a": 2, "b": 1}, "plan": PLAN, "priors": INFORMATIVE}
FACTORS = planned(AWKWARD, **DESIGN, formulas=["g ~ f + (1 + f | person)", "g+ ~ x"])


def from_prior(bound, key):
    return bound.target.draw_state(key, None, jax.tree.map(jnp.asarray, bound.data))


def statistics(state):
    mean, ((factor, xi, effects), *others), laws = state
    sd = jnp.linalg.norm(factor, axis=1)
    correlation = jnp.diag(factor @ factor.T / jnp.outer(sd, sd), 1)
    correlation = correlation[: min(3, len(sd) - 3)]  # within the first block
    parts = [mean, mean[:, 0] ** 2, jnp.log(sd), xi, effects.mean(1), jnp.abs(effects).mean(1)]
    parts += [correlation, correlation**2]
    for layer in others:
        parts += [jnp.log(jnp.diag(layer.factor)), jnp.tanh(layer.values) ** 2]
    parts += [values for law in laws for values in (law.person, law.population)]
    return jnp.concatenate([part.ravel() for part in parts])


@cache
def prior_statistics(bound):
    keys = jax.random.split(jax.random.key(0), 20_000)
    draw = jax.jit(lambda keys: jax.lax.map(lambda k: statistics(from_prior(bound, k)), keys))
    return np.asarray(draw(keys))


@cache
def chains(bound, transition):
    """``error`` is added to the shape of each gamma variate of the Gibbs sweep."""

    def step(state, key):
        state = transition(bound, key, state, jax.tree.map(jnp.asarray, bound.data))
        return state, statistics(state)

    def chain(key):
        start_key, key = jax.random.split(key)
        return jax.lax.scan(step, from_prior(bound, start_key), jax.random.split(key, STEPS))[1]

    def run(keys, error):
        with patch.object(gibbs, "gamma", lambda key, shape: gamma(key, shape + error)):
            return jax.lax.map(chain, keys)

    return jax.jit(run, compiler_options=CPU_OPTIONS)


def z_scores(bound, transition, moves=0.5, error=0.0):
    draws = np.asarray(
        chains(bound, transition)(jax.random.split(jax.random.key(1), CHAINS), error)
    )
    assert (np.diff(draws[..., -2], axis=1) != 0).mean() > moves, "the sampler must move"
    means, exact = draws.mean(1), prior_statistics(bound)
    return (means.mean(0) - exact.mean(0)) / np.sqrt(
        means.var(0) / CHAINS + exact.var(0) / len(exact)
    )


def gibbs_transition(bound, key, state, design):
    target, (data_key, key) = bound.target, jax.random.split(key)
    parameters, logit = target.inputs(state.values, design)
    layout, schedule = design.layout, design.schedule
    responses, latent = draw_paths(
        bound.likelihood.lowered, data_key, parameters, layout.copy, layout.unit
    )
    if bound.contaminants:  # every tree here has two categories
        mixture_key, choice_key, key = jax.random.split(key, 3)
        stray, rt = schedule.contaminant.draw(mixture_key, logit[0, schedule.person])
        guess = responses.category // 2 * 2 + jax.random.bernoulli(choice_key, shape=rt.shape)
        responses = jax.tree.map(partial(jnp.where, stray), Responses(guess, rt), responses)
        latent = jax.tree.map(partial(jnp.where, stray), Latent(PAD, 0.0), latent)
    data = target.observe(design, responses)

    # The second sweep depends on latent data that the sampler made itself.
    def sweep(i, carry):
        return bound.sampler("gibbs").sweep(target, jax.random.fold_in(key, i), *carry, data)

    return jax.lax.fori_loop(0, 2, sweep, (state, latent))[0]


def hmc_transition(bound, key, state, design):
    target, (data_key, length_key, key) = bound.target, jax.random.split(key, 3)
    data = target.observe(design, target.replicate(data_key, state.values, design))
    sizes, position = target.dimensions, target.position(state, data)
    dense = 0.3 * jnp.eye(sizes.size - sizes.diagonal, sizes.dense, dtype=jnp.float32)
    blocks = jnp.tile(0.6 * jnp.eye(sizes.block, dtype=jnp.float32)[..., None], sizes.persons)
    metric = Metric(position, dense, jnp.ones(sizes.diagonal, jnp.float32), blocks, 0.0)
    chain = Chain(position, target.log_density(position, data))
    iteration = jax.random.randint(length_key, (), 0, 50)
    # Any filling must keep the posterior. This one lies across two of the prior's means.
    height = np.where(np.arange(sizes.means) < 2, 0.5, 0.0)
    valleys = Valleys(np.full(sizes.means, 0.3), np.full(sizes.means, 0.6), height)
    chain, _ = hmc.step(
        target, key, chain, Tuning(metric, 0.15, 13.0, None, valleys), iteration, data
    )
    return target.state(chain.position, data)


@pytest.mark.parametrize("transition", [gibbs_transition, hmc_transition])
def test_the_prior_is_kept(transition):
    assert np.abs(z_scores(FACTORS, transition)).max() < LIMIT


def test_a_wrong_conditional_is_caught():
    """omega^2 drawn with a shape that is 1 too large."""
    assert np.abs(z_scores(FACTORS, gibbs_transition, error=1.0)).max() > 2 * LIMIT


def test_jumps_keep_the_prior():
    """Each person has two approximations, about one prior SD apart and of unlike widths."""
    rng, target = np.random.default_rng(0), FACTORS.target
    design = jax.tree.map(jnp.asarray, FACTORS.data)

    @jax.jit
    def people(key):
        return target.people(target.position(from_prior(FACTORS, key), design), design)

    drawn = np.array([people(key) for key in jax.random.split(jax.random.key(2), 100)])
    mean, sd = drawn.mean(0).T[:, None], drawn.std(0).T[:, None]
    person = np.tile(np.arange(len(mean)), 2)
    shape = len(person), 2, sd.shape[-1]
    centre = mean[person] + 0.2 * sd[person] * rng.normal(size=shape)
    scale = sd[person] * np.exp(np.array([0.06, -0.06])[:, None] + 0.05 * rng.normal(size=shape))
    slope, curvature = 0.2 * rng.normal(size=shape) / scale, 3 * scale**-2
    known = jumps.Jumps(len(person), person, centre, scale, slope, curvature)

    def transition(bound, key, state, design):
        data_key, key = jax.random.split(key)
        data = target.observe(design, target.replicate(data_key, state.values, design))
        return target.state(jumped(target, key, target.position(state, data), known, data), data)

    assert np.abs(z_scores(FACTORS, transition, moves=0.02)).max() < LIMIT
