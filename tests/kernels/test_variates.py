import jax
import numpy as np
import pytest
from scipy import special, stats

from rtmpt_kernels import variates
from rtmpt_kernels.mills import log_normal_cdfs, mills_ratio

pytestmark = pytest.mark.usefixtures("float64", "unoptimised")


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-6), (np.float64, 2e-14)])
def test_mills_ratio(dtype, error):
    u = np.r_[np.linspace(0, 30, 500), np.geomspace(30, 1e6, 50)].astype(dtype)
    expected = special.erfcx(u.astype(float) / np.sqrt(2)) * np.sqrt(np.pi / 2)
    np.testing.assert_allclose(jax.jit(mills_ratio)(u), expected, rtol=error)


def test_normal_quantile_inverts_the_log_cdf_in_any_tail():
    x = np.r_[np.linspace(-60, 4, 300), -3000]
    np.testing.assert_allclose(jax.jit(log_normal_cdfs)(x)[0], special.log_ndtr(x), rtol=1e-12)
    np.testing.assert_allclose(jax.jit(variates.normal_quantile)(special.log_ndtr(x)), x, atol=1e-8)


@pytest.mark.parametrize("shape", [0.3, 1.0, 40.0])
def test_gamma(shape):
    draws = jax.jit(variates.gamma)(jax.random.key(0), np.full(50_000, shape))
    assert stats.kstest(np.asarray(draws), stats.gamma(shape).cdf).pvalue > 1e-3
