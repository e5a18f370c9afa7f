"""Each registered distribution against SciPy's."""

import jax
import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from rtmpt_jax.times import DISTRIBUTIONS
from tests.cases import SCIPY_LAWS

pytestmark = pytest.mark.usefixtures("float64", "unoptimised")


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_density_survival_mean_and_draws(name):
    distribution, shape = DISTRIBUTIONS[name], np.array([0.4, 1.0, 3.0])
    law, z, shapes = (
        SCIPY_LAWS[name](shape, 0, 1),
        np.geomspace(0.02, 8, 25)[:, None],
        [np.log(shape)],
    )
    density, survival = jax.jit(
        lambda: [
            f(np.log(z), shapes) for f in (distribution.log_density, distribution.log_survival)
        ]
    )()
    np.testing.assert_allclose(density, law.logpdf(z) + np.log(z), rtol=1e-10, atol=1e-10)
    np.testing.assert_allclose(survival, law.logsf(z), rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(np.exp(distribution.log_mean(shapes)), law.mean(), rtol=1e-10)
    draws = np.exp(
        jax.jit(lambda key: distribution.draw(key, (5000, 3), shapes))(jax.random.key(0))
    )
    assert stats.kstest(law.cdf(draws).ravel(), "uniform").pvalue > 0.001
    for column, guess in zip(np.log(draws).T, shape, strict=True):
        assert abs(distribution.shapes_for(column.std())[0] - np.log(guess)) < 0.5


@pytest.mark.parametrize(("z", "shape"), [(0.999, 900.0), (1.0, 2.0), (40.0, 400.0), (1e4, 0.05)])
def test_the_walds_survival_where_its_two_terms_overflow_or_cancel(z, shape):
    def exact(log_z):
        z, root = mp.exp(log_z), mp.sqrt(shape / mp.exp(log_z))
        return mp.log(mp.ncdf(root * (1 - z)) - mp.exp(2 * shape) * mp.ncdf(-root * (1 + z)))

    found = _WALD_SURVIVAL(np.log(z), [np.log(shape)])
    with mp.workdps(60):
        expected = float(exact(mp.log(z))), float(mp.diff(exact, mp.log(z)))
    np.testing.assert_allclose(found, expected, rtol=1e-7)


_WALD_SURVIVAL = jax.jit(jax.value_and_grad(DISTRIBUTIONS["wald"].log_survival))
