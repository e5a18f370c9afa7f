from dataclasses import replace

import arviz_stats
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from typer.testing import CliRunner

import rtmpt_jax as rtmpt
from rtmpt_jax.analysis import comparison, contrasts, criteria
from rtmpt_jax.analysis.discrepancies import Discrepancies, Grid
from rtmpt_jax.cli.main import app
from rtmpt_jax.models.tree import BoundTree
from tests.cases import SMALL, SMALL_TRUTH

pytestmark = pytest.mark.usefixtures("unoptimised")
QUICK = {"progress": False, "ess": 100, "r_hat": 1.05, "max_iterations": 1}
ALIKE = {"scale_mean": 1, "scale_sd": 0.1, "extra_df": 400}  # people differ by about 0.05


def by_scipy(values, trials):
    """SMALL's log-likelihood is an ex-Gaussian, while the motor SD is small."""
    own = values.sel(process="d", response="all").sel(
        person=xr.DataArray(trials["person"].to_numpy(str), dims="trial")
    )
    yes, p = (trials["category"] == "yes").to_numpy(), own["person_probability"].to_numpy()
    time = np.where(yes, own["person_time_plus"], own["person_time_minus"]) / 1000
    mean, sd = own["person_motor_time"].to_numpy() / 1000, own["person_motor_sd"].to_numpy() / 1000
    density = stats.exponnorm.logpdf(trials["rt"].to_numpy() / 1000, time / sd, mean, sd)
    return np.log(np.where(yes, p, 1 - p)) + density - stats.norm.logcdf(mean / sd)


def test_criteria_against_scipy_and_arviz(fit, trials, monkeypatch):
    values = rtmpt.log_likelihood(fit)
    assert values["row"].to_numpy().tolist() == trials.index.astype(str).tolist()
    untruncated = (fit.posterior["person_motor_sd"] < 90).all("person").to_numpy()
    errors = (values.to_numpy() - by_scipy(fit.posterior, fit.trials))[untruncated]
    assert np.abs(errors).max() < 1e-5

    posterior, over = fit.posterior, ["chain", "draw"]
    centre = posterior.mean(over)
    centre["person_probability"][:] = stats.norm.cdf(
        stats.norm.ppf(posterior["person_probability"]).mean((0, 1))
    )
    group = (
        fit.trials.groupby("person")["group"].first().to_xarray().sel(person=posterior["person"])
    )
    for name in ("time_plus", "time_minus"):  # rates and variances, as the R package takes them
        rate = 1 / posterior[name].sel(group=group).drop_vars("group")
        factor = 1 / posterior[f"person_{name}"] / rate
        centre[f"person_{name}"] = 1 / (rate.mean(over) * factor.mean(over))
    centre["person_motor_sd"] = np.sqrt((posterior["person_motor_sd"] ** 2).mean(over))
    values = values.astype(float).drop_vars("row")
    deviance = -2 * values.sum("trial")
    loo = arviz_stats.loo(
        xr.DataTree.from_dict({"posterior": posterior, "log_likelihood": values.to_dataset()}),
        pointwise=True,
        reff=1,
    )
    expected = {
        "dic": 2 * deviance.mean() + 2 * by_scipy(centre, fit.trials).sum(),
        "dic_variance": deviance.mean() + deviance.var(ddof=1) / 2,
        "waic": -2 * (np.log(np.exp(values).mean(over)) - values.var(over, ddof=1)).sum(),
    }
    monkeypatch.setattr(criteria, "_MOST_BYTES", 4 * deviance.size * 150)  # three passes
    points = rtmpt.criteria(fit)
    for name, value in expected.items():
        assert points[name].sum() == pytest.approx(float(value), abs=0.1), name
    # BlackJAX smooths only tails with k above 1/3, and ArviZ smooths all. So the two differ, but by
    # far less than the Monte Carlo error of either.
    weights = np.exp(-values)
    error = 2 * weights.std(over) / weights.mean(over) / np.sqrt(deviance.size)
    assert (np.abs(points["loo"].to_numpy() + 2 * loo.elpd_i) < error).all()
    np.testing.assert_allclose(points["pareto_k"], loo.pareto_k, atol=0.05)


def test_comparison_aligns_rows_and_refuses_other_trials(fit, trials, tmp_path):
    firm = ALIKE | {"rate_shape": 4000, "rate_rate": 400}  # every process takes 100 ms
    wrong = rtmpt.fit(SMALL, trials[::-1], priors=firm, **QUICK)
    table = rtmpt.compare({"right": fit, "wrong": wrong}).set_index(["criterion", "model"])
    shares = rtmpt.criteria(wrong)["loo"].to_numpy()[::-1] - rtmpt.criteria(fit)["loo"]
    row = table.loc["loo", "wrong"]
    assert row["difference"] == pytest.approx(shares.sum())
    assert row["difference_se"] == pytest.approx(shares.std() * np.sqrt(len(shares)))
    assert (table.xs("right", level=1)["difference"].dropna() == 0).all()
    assert rtmpt.checks(wrong, draws=200)["p_value"][1] < 0.01, "X2 must see the wrong times"

    fit.write(tmp_path / "a")
    rtmpt.fit(SMALL, trials.assign(rt=trials["rt"] + 1), **QUICK).write(tmp_path / "b")
    result = CliRunner().invoke(app, ["compare", str(tmp_path / "a"), str(tmp_path / "b")])
    assert result.exit_code == 2
    assert "different trials" in result.stderr
    assert "dic_variance" in CliRunner().invoke(app, ["compare", str(tmp_path / "a")]).stdout


def test_the_same_trials_are_compared_under_other_labels(fit):
    trials = replace(fit.bound.trials, rows=fit.bound.trials.rows.assign(tree="u"))
    model = rtmpt.Model.from_text("u ; yes ; d\nu ; no ; (1-d)")
    renamed = replace(fit, bound=replace(fit.bound, model=model, trials=trials))
    assert (rtmpt.compare(fit, renamed)["difference"].dropna() == 0).all()


def test_dic_is_flagged_where_its_plug_in_fails():
    sound = pd.DataFrame({"dic": [1.0, 2], "dic_penalty": 0.4, "waic_penalty": 0.5})
    assert comparison.ranked({"a": sound, "b": sound}, "dic")["reliable"].all()
    ridge = sound.assign(dic_penalty=0.05)
    table = comparison.ranked({"a": sound, "b": ridge.assign(dic=0.0)}, "dic")
    assert not table["reliable"].any()
    assert table["model"].tolist() == ["a", "b"]
    assert table["difference"].isna().all()


def test_checks_pass_on_the_model_and_reject_misfit(fit, trials):
    table = rtmpt.checks(fit, draws=300)
    assert table["group"].tolist() == ["overall"] * 3 + ["a"] * 3 + ["b"] * 3
    assert (table["p_value"] > 0.02).all()
    two_humps = trials.assign(rt=400 + 600 * (np.arange(len(trials)) % 2) + trials["rt"] / 10)
    misfit = replace(fit, bound=BoundTree.read(SMALL, two_humps, contaminants=False))
    assert rtmpt.checks(misfit, draws=200)["p_value"][2] < 0.01
    firm = ALIKE | {"probit_mean": -1, "probit_sd": 0.05}
    assert (
        rtmpt.checks(rtmpt.fit(SMALL, trials, priors=firm, **QUICK), draws=200)["p_value"][0] < 0.01
    )


def test_the_statistics_are_the_papers(fit):
    """With gamma distributions in place of the model's, against direct sums."""
    bound, rng = fit.bound, np.random.default_rng(0)
    category, rt = bound.responses
    person = bound.data.schedule.person
    law = stats.gamma(rng.uniform(8, 14, (2, 10, 1)), scale=0.05)
    expected = np.bincount(person) * np.array([[0.6], [0.4]])
    grid = Grid(rt, np.inf)
    curves = expected[..., None] * law.cdf(np.append(grid.times, np.inf))
    x1, x2, x3 = Discrepancies(bound, grid)(bound.responses, np.arange(len(rt)), curves, False)
    table = pd.DataFrame({"c": category, "p": person, "rt": rt})
    means, model = (
        table.groupby(["c", "p"])["rt"].mean().groupby("c").mean(),
        law.mean().mean((1, 2)),
    )
    assert x1 == pytest.approx(stats.chisquare(np.bincount(category), expected.sum(1)).statistic)
    assert x2 == pytest.approx(((means - model) ** 2 / model).sum(), rel=0.01)
    gaps = [
        np.arange(1, len(own) + 1) - expected[c] @ law.cdf(np.sort(own))[c]
        for c, own in table.groupby("c")["rt"]
    ]
    assert x3 == pytest.approx((np.concatenate(gaps) ** 2).sum() / len(rt) ** 2, rel=0.001)


def test_replicates_keep_the_design(fit, trials):
    copies = rtmpt.replicate(fit, 200)
    assert copies.query("replicate == 200")["person"].tolist() == trials["person"].tolist()
    share = (copies["category"] == "yes").groupby([copies["person"], copies["replicate"]]).mean()
    expected = fit.posterior["person_probability"].mean(["chain", "draw"])[0].to_series()
    assert (
        (share.groupby("person").mean() - expected).abs() < 4 * share.groupby("person").sem()
    ).all()
    assert copies["rt"].median() == pytest.approx(fit.trials["rt"].median(), rel=0.05)
    table = rtmpt.quantile_check(fit, [0.25, 0.75])
    assert table["observed"].between(table["low"], table["high"]).mean() > 0.7


def test_replicates_go_through_the_outlier_rule(fit):
    ruled = replace(fit.bound, trials=replace(fit.bound.trials, outliers="tukey"))
    whole, trimmed = (rtmpt.replicate(f, 20) for f in (fit, replace(fit, bound=ruled)))
    times = whole.groupby(["replicate", "person"])["rt"]
    low, high = (times.transform("quantile", share) for share in (0.25, 0.75))
    inside = whole["rt"].between(4 * low - 3 * high, 4 * high - 3 * low)
    assert not inside.all()
    pd.testing.assert_frame_equal(trimmed, whole[inside].reset_index(drop=True))
    plain, table = (rtmpt.checks(f, draws=100) for f in (fit, replace(fit, bound=ruled)))
    assert table["observed"].equals(plain["observed"])
    assert not table["replicated"].equals(plain["replicated"])


def test_a_correlation_with_a_time_is_that_of_the_time():
    sds, pairs = {"*": 0.7, "motor[all]": 20}, [("d", "d+", 0.9)]
    truth = replace(SMALL_TRUTH, sds=sds, person_correlations=pairs)
    table = rtmpt.simulate(SMALL, truth, people=200, trials=40)
    yes = table["category"] == "yes"
    share, rt = yes.groupby(table["person"]).mean(), table[yes].groupby("person")["rt"].mean()
    assert share.corr(rt, "spearman") > 0.4


def test_contrasts(fit):
    p = fit.posterior["probability"].sel(process="d")
    draws = (p.sel(group="a") - p.sel(group="b")).to_numpy().ravel()
    null = np.median(draws)
    row = rtmpt.contrast(fit, {"d in a": 1, "d in b": -1}, null=null).iloc[0]
    assert (row["contrast"], row["median"]) == ("d in a - d in b", pytest.approx(null))
    # Two uniform probabilities differ by a triangular amount.
    assert row["prior_high"] == pytest.approx(1 - np.sqrt(0.05), abs=0.02)
    near = (np.abs(draws - null) < 0.03).mean() / 0.06
    assert row["bayes_factor"] == pytest.approx((1 - null) / near, rel=0.2)
    assert rtmpt.group_differences(fit)["p_direction"][0] == (draws > 0).mean()
    slope = rtmpt.trend(fit, ["d in b", "d in a"], at=[1, 3]).iloc[0]
    assert slope["median"] == pytest.approx(null / 2)
    for weights, message in [({"d": 1}, "'d in a'"), ({"d in a": 1, "d+ in a": 1}, "cannot add")]:
        with pytest.raises(rtmpt.InputError, match=message):
            rtmpt.contrast(fit, weights)


@pytest.mark.parametrize("distance", [0.5, 2, 6])
def test_savage_dickey_on_normal_distributions(distance):
    rng = np.random.default_rng(0)
    found = contrasts._bayes_factor(rng.normal(distance, 1, 4000), rng.normal(0, 5, 20_000), 0)
    exact = stats.norm.pdf(0, 0, 5) / stats.norm.pdf(distance)
    assert found["favours"] == ("no difference" if distance == 0.5 else "a difference")
    assert found["extrapolated"] == (distance == 6)
    assert (100 if distance == 6 else 0.7 * exact) < found["bayes_factor"] < 1.3 * exact


def test_means_over_people_and_correlations_of_averages(fit):
    draw, z = (
        fit.posterior.isel(chain=0, draw=0, process=0, group=0),
        stats.norm.ppf((np.arange(9999) + 0.5) / 9999),
    )
    people = stats.norm.cdf(
        stats.norm.ppf(draw["probability"].item()) + draw["sd_probability"].item() * z
    )
    assert draw["mean_probability"] == pytest.approx(people.mean(), rel=1e-3)
    people = draw["time_plus"].item() * np.exp(draw["sd_time_plus"].item() * z)
    assert draw["mean_time_plus"] == pytest.approx(people.mean(), rel=1e-3)

    r, posterior = fit.posterior["correlation"].to_numpy(), fit.posterior
    minus, plus = (posterior[f"sd_time_{sign}"].to_numpy()[..., 0] for sign in ("minus", "plus"))
    sd = np.sqrt(minus**2 + plus**2 + 2 * minus * plus * r[..., 1, 2])
    expected = np.median((r[..., 0, 1] * minus + r[..., 0, 2] * plus) / sd)
    assert rtmpt.correlation(fit, "d", ["d-", "d+"])["median"][0] == pytest.approx(expected)
    with pytest.raises(rtmpt.InputError, match="independent"):
        rtmpt.correlation(fit, "d", "motor[all]")


def test_the_report_command(fit, trials, tmp_path):
    late = trials["rt"] > trials.groupby("person")["rt"].transform("median")
    replace(fit, bound=BoundTree.read(SMALL, trials.assign(**{"<b>": late}))).write(tmp_path)
    assert CliRunner().invoke(app, ["report", str(tmp_path)]).exit_code == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    order = [
        "misses an effect of &lt;b&gt;",
        "Converged",
        "Estimates",
        "between groups",
        "Predictive",
        "Prior sensitivity",
        "<img",
        "95% of its mass from 0.006 to 2.5",
        "seed 1",
    ]
    assert sorted(order, key=page.index) == order
    assert page.count("src=") == page.count('src="data:image/png') == 8
