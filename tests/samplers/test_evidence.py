import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats.norm import logpdf
from scipy import special, stats

from rtmpt_jax.samplers.chain import Tuning
from rtmpt_jax.samplers.evidence import Region, anneal
from rtmpt_jax.samplers.metric import Metric

LIGHT, HEAVY_AT = 0.01, 5.0


class Neighbours:
    """A light standard normal, and a heavy one that trajectories can reach from it."""

    def log_density(self, position, data):
        first, second = position
        both = jnp.logaddexp(np.log(LIGHT) + logpdf(first), logpdf(first, HEAVY_AT))
        return both + logpdf(second)

    def approximate_gradient(self, position, data):
        return jax.grad(self.log_density)(position, data).astype(position.dtype)


@pytest.mark.usefixtures("float64")
def test_annealing_does_not_count_a_neighbours_mass():
    low = np.float32
    metric = Metric(
        np.zeros(2), np.eye(2, 1, dtype=low), np.ones(0, low), np.ones((1, 1, 1), low), 0.0
    )

    @jax.jit
    def masses(region):
        def run(key):
            arguments = np.zeros(2), True, 300, 0.9999, region, Tuning(metric, 0.5, 1.0), None
            return 2 * np.pi * jnp.exp(anneal(Neighbours(), key, *arguments))

        return jax.vmap(run)(jax.random.split(jax.random.key(0), 400))

    region = Region.of(0, np.array([[0], [HEAVY_AT]]), np.ones((2, 1)))
    assert (region.low, region.high) == (-np.inf, HEAVY_AT / 2)
    exact = LIGHT * special.ndtr(HEAVY_AT / 2) + special.ndtr(-HEAVY_AT / 2)
    confined, free = masses(region), masses(region._replace(high=np.array([np.inf])))
    assert abs(confined.mean() - exact) < 4 * stats.sem(confined) < 0.5 * exact
    assert free.mean() > 10 * exact
