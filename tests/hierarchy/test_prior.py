import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpyro.distributions import LKJ
from scipy import stats

import rtmpt_jax as rtmpt
from rtmpt_jax.hierarchy.effects import Coordinates, Effects, Layer, spread
from tests.cases import SMALL, planned

pytestmark = pytest.mark.usefixtures("float64", "unoptimised")
PLAN = pd.DataFrame({"x": [1.0, 4, 9, 20], "f": list("abab"), "item": [1, 1, 2, 2]})


def test_the_log_prior_is_normalised():
    """SciPy's densities of the natural parameters, times the Jacobian, by central differences."""
    priors = {
        "preset": "paper",
        "omega_shape": 2,
        "omega_rate": 30,
        "variance_df": 5,
        "extra_df": 2,
    }
    bound = planned(
        SMALL, {"a": 2, "b": 1}, plan=PLAN, formulas="motor ~ (1 | item)", priors=priors
    )
    target, data = bound.target, jax.tree.map(jnp.asarray, bound.data)

    def natural(position):
        mean, (people, items), ((log_sd, log_omega, _),) = target.state(position, data)
        xi, item_xi = people.xi, items.xi
        q = people.covariance / jnp.outer(xi, xi)
        parts = {"mean": mean, "xi": xi, "q": q[np.tril_indices(3)], "motor_q": q[3, 3]}
        parts |= {"item_xi": item_xi, "item_q": items.covariance / item_xi**2}
        parts |= {"people": people.values, "items": items.values}
        parts |= {"variance": jnp.exp(2 * log_sd), "omega2": jnp.exp(2 * log_omega)}
        return jnp.concatenate([x.ravel() for x in parts.values()]), (parts, q, people.covariance)

    position = 0.3 * np.random.default_rng(0).normal(size=target.dimensions.size)
    steps, compiled = 1e-5 * np.eye(len(position)), jax.jit(natural)
    jacobian = (
        np.array([compiled(position + s)[0] - compiled(position - s)[0] for s in steps]) / 2e-5
    )
    _, (x, q, covariance) = compiled(position)
    log_rates = x["mean"][1:3]
    terms = [
        stats.norm.logpdf(x["mean"][0]),
        stats.gamma.logpdf(np.exp(log_rates), 1, scale=10) + log_rates,
        stats.norm.logpdf(x["mean"][3], 0, 10**0.5),
        stats.foldnorm.logpdf(x["xi"], 1),
        stats.invwishart.logpdf(q[:3, :3], 5, np.eye(3)),
        stats.invwishart.logpdf(x["motor_q"], 2, 1),
        stats.multivariate_normal.logpdf(x["people"].T, cov=covariance),
        stats.halfnorm.logpdf(x["item_xi"], scale=0.1),
        stats.invwishart.logpdf(x["item_q"], 2, 1),
        stats.norm.logpdf(x["items"], 0, x["item_xi"] * np.sqrt(x["item_q"])),
        stats.invgamma.logpdf(x["variance"], 2.5, scale=2.5 * x["omega2"]),
        stats.gamma.logpdf(x["omega2"], 2, scale=1 / 30),
    ]
    expected = sum(map(np.sum, terms)) + np.linalg.slogdet(jacobian).logabsdet
    assert jax.jit(target.unpack)(position, data)[1] == pytest.approx(float(expected), abs=1e-6)


def test_a_named_coefficient_has_its_own_prior_and_the_others_keep_theirs():
    formulas = ["d ~ f + x", "d+ ~ x", "motor ~ f"]
    named = {"d: f[b]": (0.4, 0.05), "d+: x": (0.01, 0.002), "motor[all]: Intercept": (300, 20)}
    settings = {
        "coefficient_mean": {label: mean for label, (mean, _) in named.items()},
        "coefficient_sd": {label: sd for label, (_, sd) in named.items()},
    }
    bound = planned(SMALL, plan=PLAN, formulas=formulas, priors=settings)
    prior, count = bound.data.prior.mean, 4000
    draws = np.asarray(jax.jit(lambda key: prior.draw(key, count))(jax.random.key(0)))
    terms = bound.estimands.coordinates["term"]
    written = dict(zip(terms, bound.data.readout.coefficients @ draws, strict=True))
    for label, law in named.items():
        assert stats.kstest(written[label], stats.norm(*law).cdf).pvalue > 0.001, label
    normal = np.arange(len(draws)) != bound.predictors.coefficient_labels.index("d-")
    normal[bound.predictors.coefficient_labels.index("d+: Intercept")] = False
    entropy = stats.multivariate_normal(cov=np.cov(draws[normal])).entropy()
    log_density = np.asarray(prior.log_density(draws))[normal].sum(0)
    assert abs(log_density.mean() + entropy) < 4 * stats.sem(log_density)
    assert written["motor[all]: f[b]"].std() == pytest.approx(200, rel=4 / np.sqrt(2 * count))
    assert "The coefficient d: f[b] was Normal(0.4, 0.05)" in bound.prior_words()


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"coefficient_sd": {"d: y": 1}}, "no parameter 'd: y'; it has d: Intercept, d: x"),
        ({"coefficient_sd": 1}, "by name"),
        ({"coefficient_mean": {"d: x": 1}}, "needs a coefficient_sd too"),
    ],
)
def test_errors_name_the_coefficient(priors, message):
    with pytest.raises(rtmpt.InputError, match=message):
        planned(SMALL, plan=PLAN, formulas="d ~ x", priors=priors)


def test_the_help_lists_every_setting():
    for priors in (rtmpt.Priors, rtmpt.WeibullPriors):
        assert all(f"{name}: " in priors.__doc__ for name in priors().values)
    assert rtmpt.Priors(probit_sd=0.8).probit_sd == 0.8


def test_half_cauchy_sds_and_lkj_correlations():
    """The density is NumPyro's, the draws follow it, and the Gibbs step keeps it."""
    layer, scale = Layer("person", (3, 1), 4, (1.0,) * 4), np.array([0.5, 1.0, 2.0, 0.3])
    prior = jax.tree.map(jnp.asarray, layer.covariance.lkj_prior(scale, 4.0))

    def unpacked(x):
        effects, log_prior = layer.unpack(prior, Coordinates(x[:4], x[4:], jnp.zeros((4, 4))))
        sd, correlation = spread(effects.covariance, np.eye(4))
        return jnp.hstack([sd, x[4:8], correlation[np.tril_indices(3, -1)]]), correlation, log_prior

    x, natural = 0.4 * np.random.default_rng(0).normal(size=11), jax.jit(unpacked)
    jacobian = [(natural(x + s)[0] - natural(x - s)[0]) / 2e-5 for s in 1e-5 * np.eye(11)]
    values, correlation, log_prior = natural(x)
    terms = [
        stats.halfcauchy.logpdf(values[:4], scale=scale),
        stats.chi.logpdf(np.exp(x[4:8]), prior.df) + x[4:8],
        LKJ(3, 4.0).log_prob(correlation[:3, :3]),
        16 * stats.norm.logpdf(0),
        np.linalg.slogdet(jacobian).logabsdet,
    ]
    assert log_prior == pytest.approx(float(sum(map(np.sum, terms))), abs=1e-6)

    def before_and_after(key):
        keys = jax.random.split(key, 3)
        first = Effects.drawn(keys[0], *layer.covariance.draw_prior(keys[1], prior), layer.members)
        last = jax.lax.scan(
            lambda effects, key: (layer.redrawn(key, prior, effects), None),
            first,
            jax.random.split(keys[2], 5),
        )[0]
        return [spread(effects.covariance, np.eye(4)) for effects in (first, last)]

    drawn = jax.jit(lambda keys: jax.lax.map(before_and_after, keys))(
        jax.random.split(jax.random.key(0), 4000)
    )
    assert (drawn[0][0] != drawn[1][0]).mean() > 0.5
    for sd, correlation in drawn:
        assert stats.kstest((sd / scale)[:, 1], stats.halfcauchy.cdf).pvalue > 0.001
        assert stats.kstest(correlation[:, 2, 1], stats.beta(4.5, 4.5, -1, 2).cdf).pvalue > 0.001


def test_a_true_effect_that_is_not_given_is_zero():
    bound = planned(SMALL, plan=PLAN.assign(f=list("abcc")), formulas="motor ~ f + x")
    truth = rtmpt.Truth({"d": 0.5, "motor[all]": 400, "motor[all]: f[b]": 60, "*": 100})
    written = bound.data.readout.coefficients @ bound.population(truth).mean
    np.testing.assert_allclose(written.ravel(), [385, 60, 0, 0], atol=1e-9)
