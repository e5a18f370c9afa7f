"""Functions of parameters, orders, factorial effects, outside measures and new people."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import rtmpt_jax as rtmpt
from rtmpt_jax import InputError
from rtmpt_jax.analysis import measures
from rtmpt_jax.hierarchy.factorial import Factorial

pytestmark = pytest.mark.usefixtures("unoptimised")
ESTIMATE = ["median", "hdi_low", "hdi_high"]


def test_a_contrast_as_weights_text_or_function(fit):
    by_weights = rtmpt.contrast(fit, {"d- in a": 1, "d+ in a": -1})
    pd.testing.assert_frame_equal(rtmpt.contrast(fit, "d- in a - d+ in a"), by_weights)
    assert by_weights["unit"][0] == "ms"
    ratio = (fit.posterior["time_minus"] / fit.posterior["time_plus"]).sel(group="a")
    for given in ("d- in a/d+ in a", lambda p: p["d- in a"] / p["d+ in a"]):
        (found,) = rtmpt.contrast(fit, given).itertuples()
        assert found.median == pytest.approx(ratio.median().item())
        assert (found.null, found.unit) == (1, "")
        assert found.p_direction == pytest.approx(by_weights["p_direction"][0])
    for text, message in (("d in a - d+ in a", "cannot add"), ("d in a - e", "no parameter 'e'")):
        with pytest.raises(InputError, match=message):
            rtmpt.contrast(fit, text)


def test_an_order_has_the_bayes_factor_of_its_draws(fit):
    (found,) = rtmpt.inequality(fit, "d in a > d in b > 0.3").itertuples()
    a, b = fit.posterior["probability"].squeeze("process").transpose("group", ...)
    assert found.probability == ((a > b) & (b > 0.3)).mean()
    prior = 0.7**2 / 2  # the probabilities are uniform beforehand
    assert abs(found.prior_probability - prior) < 4 * np.sqrt(prior * (1 - prior) / 20_000)
    assert found.bayes_factor == pytest.approx(found.probability / prior, rel=0.05)
    (sure,) = rtmpt.inequality(fit, "motor[all] in a > 100").itertuples()
    assert sure.is_limit
    assert 100 < sure.against_rest < 10_000


def test_effects_are_differences_of_marginal_means(fit):
    effect, by_hand = rtmpt.effects(fit, "d+ ~ group"), rtmpt.contrast(fit, "d+ in a - d+ in b")
    np.testing.assert_allclose(effect[ESTIMATE], by_hand[ESTIMATE], rtol=1e-5)
    assert effect[["contrast", "unit"]].to_numpy().tolist() == [["a - b", "ms"]]
    with pytest.raises(InputError, match="does not depend on 'cond'"):
        rtmpt.marginal_means(fit, "d ~ cond")

    levels = {"a": [0, 1], "b": [0, 1, 2], "c": [0, 1]}
    design = Factorial(levels, lambda x: x.eval("10*a + b + 4*a*b + 100*c").to_numpy()[None, None])

    def differences(*factors):
        return {(x.label, x.at): x.draws.item() for x in design.differences(*factors)}

    assert design.means(["c", "a"])[0, 0].tolist() == [[1, 15], [101, 115]]
    assert differences(["a"]) == {("0 - 1", ""): -14}
    assert list(differences(["a"], ["b"]).values()) == [-10, -14, -18]
    assert differences(["a", "b"])["(0 - 1) x (0 - 2)", ""] == 8
    assert set(differences(["a", "b", "c"]).values()) == {0}


def test_predictions_for_known_new_and_all_people(fit):
    def of_d(table):
        return table.query("quantity == 'probability'")[ESTIMATE].to_numpy()

    np.testing.assert_allclose(of_d(rtmpt.predict(fit)), of_d(fit.summary()), rtol=1e-5)
    known = rtmpt.predict(fit, people="known")
    np.testing.assert_allclose(of_d(known), of_d(fit.summary("person")), rtol=1e-5)
    means = fit.summary("mean").query("quantity == 'mean_probability'")[ESTIMATE]
    population, exact = of_d(rtmpt.predict(fit, people="population")), means.to_numpy()
    np.testing.assert_allclose(population[:, 0], exact[:, 0], atol=0.006)
    np.testing.assert_allclose(np.diff(population[:, 1:]), np.diff(exact[:, 1:]), rtol=0.03)
    ((_, low, high),) = of_d(rtmpt.predict(fit, {"group": "b"}, people="new"))
    centre = stats.norm.ppf(fit.posterior["probability"].sel(group="b"))
    ends = stats.norm.cdf(stats.norm.ppf([low, high]), centre, fit.posterior["sd_probability"])
    assert np.diff(ends).mean() == pytest.approx(0.95, abs=4 * np.sqrt(0.05 / 10_000))


def test_a_regression_predicts_new_people_less_surely(regression):
    typical, new, everyone = (
        rtmpt.predict(regression, {"frequency": 10}, people=people).iloc[0]
        for people in ("typical", "new", "population")
    )
    theirs = rtmpt.predict(regression, {"frequency": 10}, people="known")["median"]
    assert everyone["median"] == pytest.approx(theirs.mean(), rel=0.03)
    assert new["hdi_high"] - new["hdi_low"] == pytest.approx(4 * theirs.std(), rel=0.3)
    assert typical["hdi_high"] - typical["hdi_low"] < 2 * theirs.std()


def correlation_with(mean, error, measure):
    noise = np.random.default_rng(1).normal(size=(4000, len(mean)))
    draws = mean + error * noise
    return measures.correlation_with(draws, noise[:, 0], measure, np.ones((1, len(mean))))


def test_error_in_peoples_estimates_does_not_weaken_a_correlation():
    true, noise, other = np.random.default_rng(0).normal(size=(3, 2000))
    measure, shrunk = 50 + 9 * (0.6 * true + 0.8 * other), (true + noise) / 2
    assert np.corrcoef(shrunk, measure)[0, 1] < 0.47
    found = correlation_with(shrunk, np.sqrt(0.5), measure).quantiles
    assert abs(found.mean() - 0.6) < 3 * found.std() < 0.1


def test_without_such_error_the_bayes_factor_is_near_that_of_jeffreys():
    x, other = np.random.default_rng(0).normal(size=(2, 40))
    x, measure = stats.zscore(x), 0.3 * x + other
    r, n = np.corrcoef(x, measure)[0, 1], len(x)

    def likelihood(rho):
        series = special.hyp2f1(0.5, 0.5, n - 0.5, (1 + rho * r) / 2)
        return (1 - rho**2) ** ((n - 1) / 2) / (1 - rho * r) ** (n - 1.5) * series

    expected = integrate.quad(likelihood, -1, 1)[0] / 2 / likelihood(0)
    assert correlation_with(x, 0, measure).bayes_factor == pytest.approx(expected, rel=0.1)


def test_a_measure_goes_by_peoples_labels(fit):
    times = fit.summary("person").query("quantity == 'motor_time'").set_index("person")["median"]
    (found,) = rtmpt.correlation(fit, "motor[all]", times[::-1].to_dict()).itertuples()
    assert (found.hdi_low > 0, found.people) == (True, 10)
    for second, message in (("rt", "several values"), (times.reset_index(drop=True), "not in the")):
        with pytest.raises(InputError, match=message):
            rtmpt.correlation(fit, "d", second)
