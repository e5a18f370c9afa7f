import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from rtmpt_jax.hierarchy.covariance import Covariance
from rtmpt_jax.integration.bridge import Copula, bridge
from rtmpt_jax.integration.factors import Factors
from tests.cases import SMALL, planned

pytestmark = pytest.mark.usefixtures("float64", "unoptimised")


def test_a_points_prior_is_the_positions_with_the_lengths_integrated_out():
    """The position's is tested against SciPy. Here are quadrature, and differences."""
    plan = pd.DataFrame({"item": [1, 2]})
    priors = {"scale_mean": 0.4, "scale_sd": 0.05}
    bound = planned(SMALL, {"a": 1, "b": 1}, plan=plan, formulas="d ~ (1 | item)", priors=priors)
    target, data = bound.target, jax.tree.map(jnp.asarray, bound.data)
    factors, sizes = Factors(target), target.dimensions
    point = 0.5 * np.random.default_rng(0).normal(size=len(factors.places))
    to_position = jax.jit(factors.position)
    position = np.array(to_position(point))
    steps = 1e-6 * np.eye(len(point))
    jacobian = np.array([to_position(point + s) - to_position(point - s) for s in steps]) / 2e-6
    log_prior = jax.jit(lambda x: jax.lax.map(lambda one: target.unpack(one, data)[1], x))
    lengths, grid = np.setdiff1d(range(sizes.dense), factors.places), np.linspace(-12, 4, 4001)
    assert len(lengths) == 5
    at_zero = log_prior(np.tile(position, (len(grid), 1)))[0]
    expected = at_zero + np.linalg.slogdet(jacobian[:, factors.places]).logabsdet
    for length in lengths:
        values = log_prior(position + np.outer(grid, np.arange(sizes.size) == length)) - at_zero
        expected += values.max() + np.log(np.trapezoid(np.exp(values - values.max()), grid))
    log_omega = target.positions.split(position).law_populations[0]
    df = bound.priors.variance_df
    of_person = 4 * stats.norm.logpdf(0) + np.log(2)
    of_person += stats.invgamma.logpdf(1, df / 2, scale=df / 2 * np.exp(2 * log_omega[0]))
    assert jax.jit(factors.log_prior)(point, data) == pytest.approx(
        float(expected - 2 * of_person), abs=1e-4
    )
    back, _ = jax.jit(lambda x: factors.split(target.parameters(x, data), data))(position)
    np.testing.assert_allclose(back, point, atol=1e-8)


def test_the_marginal_prior_of_an_sd_is_that_of_its_draws():
    covariance = Covariance((3,))
    prior = jax.tree.map(jnp.asarray, covariance.prior(np.zeros(3), np.full(3, 0.5), 2.0))
    grid, rng = np.geomspace(1e-4, 300, 2000), np.random.default_rng(0)
    of_first = jax.vmap(lambda sd: covariance.log_prior_of_sds(prior, jnp.array([sd, 1, 1])))
    cdf = integrate.cumulative_trapezoid(np.exp(jax.jit(of_first)(grid)), grid, initial=0)
    variances = stats.invwishart.rvs(5, np.eye(3), 5000, rng)[:, 0, 0]
    sds = np.abs(rng.normal(0, 0.5, 5000)) * np.sqrt(variances)
    assert stats.kstest(sds, lambda x: np.interp(x, grid, cdf / cdf[-1])).pvalue > 0.001


@pytest.mark.parametrize("distance", [2.0, 4.5, 8.0])
def test_bridged_estimates_scatter_as_their_errors_say(distance):
    """Between two normals so far apart. At the greatest distance the error is a bound."""
    rng, scores = np.random.default_rng(0), []
    for _ in range(200):
        first, second = rng.normal(distance**2 / 2, distance, (2, 4, 200))
        estimate, error = bridge(7 + first, 7 - second.ravel())
        scores.append((estimate - 7) / error)
    assert abs(np.mean(scores)) < 4 * stats.sem(scores)
    assert (0.8 if distance < 8 else 0.1) < np.std(scores) < 1.2


def test_a_copula_is_the_density_of_its_draws():
    rng = np.random.default_rng(0)
    skewed = rng.normal(size=(1000, 2)) @ [[1, 0.7], [0, 0.7]]
    copula, narrow = Copula(np.exp(skewed / 2)), stats.multivariate_normal([1, 1], 0.03)
    points = copula.draw(rng, 20_000)
    weights = np.exp(narrow.logpdf(points) - copula.log_density(points))
    assert abs(weights.mean() - 1) < 4 * stats.sem(weights) < 0.1
