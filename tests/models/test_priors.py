import jax
import numpy as np
import pytest
from scipy import stats

from rtmpt_jax.models.tree import SETTINGS
from rtmpt_jax.parameters.settings import PriorSettings
from rtmpt_jax.storage import version1
from tests.cases import SMALL, planned

pytestmark = pytest.mark.usefixtures("float64", "unoptimised")
DEFAULT = stats.gennorm(
    4, np.log(0.006 * 2.5) / 2, np.log(2.5 / 0.006) / 2 / stats.gennorm.ppf(0.975, 4)
)


def log_prior_of_times(priors, seconds):
    """Of the logs of d- and of d+."""
    mean = planned(SMALL, priors=priors).data.prior.mean
    return mean.log_density(np.tile(-np.log(seconds), (4, 1)))[1:3]


def test_each_time_has_the_law_that_was_asked_for():
    seconds = np.array([0.015, 0.1, 2.0])
    default = DEFAULT.logpdf(np.log(seconds))
    paper, fast = (stats.gamma.logpdf(1 / seconds, 1, scale=s) - np.log(seconds) for s in (10, 50))
    for priors, laws in [
        (None, [default, default]),
        ("paper", [paper, paper]),
        ({"rate_shape": 1}, [paper, paper]),
        ({"rate_rate": {"d+": 0.02}}, [default, fast]),
        ({"preset": "paper", "rate_rate": {"d+": 0.02}}, [paper, fast]),
    ]:
        np.testing.assert_allclose(log_prior_of_times(priors, seconds), laws, atol=1e-9)


def test_draws_of_a_time_follow_its_law():
    mean = planned(SMALL).data.prior.mean
    log_time = -jax.jit(lambda key: mean.draw(key, 5000))(jax.random.key(0))[1]
    assert stats.kstest(log_time, DEFAULT.cdf).pvalue > 0.001


def test_the_papers_priors_are_the_first_releases():
    stated = PriorSettings.of(SETTINGS, "paper").values
    assert {name: stated[name] for name in version1.DEFAULTS["rtmpt"]} == version1.DEFAULTS["rtmpt"]
    own = PriorSettings.of(SETTINGS, {"preset": "paper", "motor_sd": {"old": 1}})
    assert own.motor_sd == {"*": 10**0.5, "old": 1}


def test_the_default_prior_can_be_simulated_from():
    bound = planned(SMALL, trials=20)
    target, design = bound.target, jax.tree.map(jax.numpy.asarray, bound.data)

    def simulated(key):
        return target.replicate(key, target.draw(key, bound.population(None), design), design).rt

    rt = jax.jit(jax.vmap(simulated))(jax.random.split(jax.random.key(0), 500))
    assert (np.isfinite(rt) & (rt > 0)).all()
    assert ((np.median(rt, 1) > 0.1) & (np.median(rt, 1) < 10)).mean() > 0.85
