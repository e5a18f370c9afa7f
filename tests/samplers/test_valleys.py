"""Filled valleys, in a posterior with two humps of known masses."""

from dataclasses import dataclass

import arviz_stats
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from rtmpt_jax.devices.batches import Batches
from rtmpt_jax.devices.calls import Each, once
from rtmpt_jax.devices.choice import open_cores
from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.chain import CHAINS, Chain, Tuning
from rtmpt_jax.samplers.metric import Metric
from rtmpt_jax.samplers.valleys import Valleys, find_valleys
from rtmpt_jax.target import Dimensions

HUMPS, MASSES = np.array([-3.0, 3.0]), np.array([0.3, 0.7])


@dataclass(frozen=True)
class TwoHumps:
    dimensions = Dimensions(means=1, population=1, dense=1, diagonal=0, block=1, persons=1)

    def log_density(self, position, data):
        return jax.nn.logsumexp(-((position[0] - HUMPS) ** 2) / 2, b=MASSES) - position[1] ** 2 / 2

    def approximate_gradient(self, position, data):
        return jax.grad(self.log_density)(position, data).astype(position.dtype)

    def interweave(self, key, position, data):
        return position, 0.0


def exact_draws(count, rng):
    return rng.choice(HUMPS, count, p=MASSES) + rng.normal(size=count)


def sampled(device, valleys, chunks=80):
    rng, low = np.random.default_rng(0), np.float32
    metric = Metric(np.zeros(2), np.eye(2, 1, dtype=low), low([]), np.ones((1, 1, 1), low), 0.0)
    tuning, draws = Tuning(metric, 0.5, 4.0, None, valleys), []
    chains = Chain(np.c_[exact_draws(CHAINS, rng), np.zeros(CHAINS)], np.full(CHAINS, -np.inf))
    for keys in rng.integers(2**32, size=(chunks, CHAINS, 2), dtype=np.uint32):
        arguments = Each(keys), Each(chains), tuning, 1, 0.0, None
        chains, positions, *_ = once(device, hmc.advance, TwoHumps(), *arguments)
        draws.append(positions[..., 0])
    return np.concatenate(draws, axis=1).astype(float)


@pytest.mark.parametrize("in_batches", [False, True])
def test_chains_cross_a_filled_valley_often_and_keep_the_posterior(in_batches):
    found = find_valleys(exact_draws(1000, np.random.default_rng(1))[:, None])
    with open_cores() as cpu:
        device = Batches(cpu.programs, 1, 1, 1e9) if in_batches else cpu
        plain, filled = (sampled(device, valleys) for valleys in (Valleys.none(1), found))
    assert np.diff(filled > 0).sum() > 5 * np.diff(plain > 0).sum()
    for low, high in [(-np.inf, -3), (-1, 1), (-2, 2), (0, np.inf)]:
        inside = ((low < filled) & (filled < high)).astype(float)
        exact = MASSES @ (stats.norm.cdf(high - HUMPS) - stats.norm.cdf(low - HUMPS))
        error = arviz_stats.mcse(inside, method="mean")
        assert abs(inside.mean() - exact) < 4 * error < 0.06


def test_each_valley_is_filled_once_and_a_single_hump_never():
    rng = np.random.default_rng(0)
    first, second = exact_draws(2000, rng), exact_draws(2000, rng)
    single = [rng.normal(size=2000), rng.exponential(size=2000), rng.standard_t(2, 2000)]
    means = np.transpose([first + rng.normal(size=2000), first, 5 + second / 2, *single])
    found = find_valleys(np.c_[means, rng.uniform(size=2000), np.ones(2000)])
    assert np.flatnonzero(found.height).tolist() == [1, 2]
    np.testing.assert_allclose(found.centre[1:3], [0, 5], atol=0.1)
    np.testing.assert_allclose(found.half_width[1:3], [3, 1.5], atol=0.1)


@pytest.mark.usefixtures("float64")
def test_the_slope_is_the_fillings_gradient():
    valleys = Valleys(np.array([0.0, 1, 2]), np.array([1.0, 2, 0.5]), np.array([3.0, 2, 1]))
    position = jnp.array([0.3, -0.2, 3.0, 0.1])
    np.testing.assert_allclose(valleys.slope(position), jax.grad(valleys.filling)(position))
