import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import integrate, special, stats
from typer.testing import CliRunner

import rtmpt_jax as rtmpt
from rtmpt_jax.analysis.draws import pooled
from rtmpt_jax.analysis.marginal import ItemsIntegrated
from rtmpt_jax.cli.main import app
from rtmpt_jax.models.regression import BoundRegression
from rtmpt_jax.plots.regression import smooth
from rtmpt_jax.results.evaluator import evaluator_for
from rtmpt_jax.storage import netcdf
from tests.cases import LAW, LAW_TRUTH, WORDS, mean_rt

QUICK = {"progress": False, "ess": 100, "r_hat": 1.05}


def law(draw, trials, item_effect):
    """Each trial's distribution, in seconds."""
    own = draw.sel(person=xr.DataArray(trials["person"].to_numpy(str), dims="trial"))
    intercept, slope = own["person_coefficient"].transpose("person_term", ...).to_numpy()
    shape, log_rate = (
        own["person_shape"].to_numpy(),
        intercept + slope * np.log(trials["frequency"].to_numpy()),
    )
    return stats.weibull_min(
        shape, own["person_shift"].to_numpy() / 1000, np.exp(-(log_rate + item_effect) / shape)
    )


def test_the_truth_is_recovered(regression):
    assert regression.converged
    table = regression.summary().set_index(["quantity", "name"])
    for row, (true, widest) in {
        ("exponent", "log(frequency)"): (-0.25, 0.13),
        ("shape", "mean"): (1.8, 0.5),
        ("sd_item", "Intercept"): (0.2, 0.4),
        ("coefficient", "Intercept"): (1.6, 1.1),
    }.items():
        median, low, high = table.loc[row, ["median", "hdi_low", "hdi_high"]]
        assert abs(median - true) < high - low < widest, row  # about four posterior SDs
    exponent = table.loc[("exponent", "log(frequency)"), "median"]
    assert (
        f"frequency^{exponent:.3g} ms; the scale falls {100 - 100 * 2**exponent:.1f}%"
        in regression.verdict()
    )
    assert "pin a shift" not in regression.verdict()
    assert rtmpt.quantile_check(regression)["p_value"].between(0.005, 0.995).all()


def marginal(target, parameters, data):
    return ItemsIntegrated(target, 1).pointwise(parameters, data).log_likelihood


def test_the_likelihood_with_items_given_and_integrated_out(regression):
    draw, trials = regression.posterior.isel(chain=0, draw=0), regression.trials
    effects = draw["item_effect"][0].sel(item=trials["item"].to_numpy(str)).to_numpy()
    expected = law(draw, trials, effects).logpdf(trials["rt"] / 1000)
    np.testing.assert_allclose(rtmpt.log_likelihood(regression, 1)[0, 0], expected, atol=1e-5)

    with evaluator_for(regression.bound) as evaluator:
        (found,) = evaluator.over(marginal, [pooled(regression, 1)], size=1)
    own, grid = trials[trials["item"] == "7"], np.linspace(-2, 2, 2001)
    joint = law(draw, own, grid[:, None]).logpdf(own["rt"].to_numpy() / 1000).sum(1)
    joint += stats.norm.logpdf(grid, 0, draw["sd_item"].item())
    assert found[7] == pytest.approx(np.log(integrate.simpson(np.exp(joint), x=grid)), abs=1e-6)


def test_the_mean_curve_is_the_mean_over_items(regression):
    one = regression.posterior.isel(chain=[0], draw=[0])
    draw, new = (
        one.squeeze(["chain", "draw"]),
        pd.DataFrame({"person": ["3"], "frequency": [1000.0]}),
    )
    effects = draw["sd_item"].item() * stats.norm.ppf((np.arange(999) + 0.5) / 999)
    found = mean_rt(regression.bound, regression.parameters.isel(chain=[0], draw=[0]), new)
    assert found.item() == pytest.approx(1000 * law(draw, new, effects).mean().mean(), rel=1e-4)
    band = rtmpt.predict(regression, {"frequency": [1, 100]})
    true = (
        400 + 1000 * special.gamma(1 + 1 / 1.8) * np.exp(-1.6 / 1.8) * np.array([1, 100]) ** -0.25
    )
    assert (np.abs(band["median"] - true) < band["hdi_high"] - band["hdi_low"]).all()
    by_name = [
        rtmpt.predict(regression, {"frequency": 1, n: [1, 2]}) for n in ("person", "subject")
    ]
    assert by_name[0]["median"].equals(by_name[1]["median"])
    assert by_name[1]["median"].nunique() == 2
    with pytest.raises(rtmpt.InputError, match="person is not in the fit"):
        rtmpt.predict(regression, {"frequency": 1, "person": "x"})


def test_units_origin_and_row_order_do_not_matter(regression, times):
    other = times.assign(rt=times["rt"] / 1000).sample(frac=1, random_state=0)
    xr.testing.assert_equal(
        rtmpt.regress(LAW, other, progress=False).posterior, regression.posterior
    )
    scaled = rtmpt.regress(LAW, times.assign(frequency=times["frequency"] * 1e9), progress=False)
    draws = [f.posterior["exponent"] for f in (regression, scaled)]
    assert abs(draws[0].mean() - draws[1].mean()) < 4 * draws[0].std() * np.sqrt(2 / 400)


def test_the_command_finds_the_law(times, tmp_path):
    times.to_csv(tmp_path / "times.csv", index=False)
    formula = LAW.replace("log(frequency)", "frequency")
    command = ["regress", str(tmp_path / "times.csv"), "--formula", formula, "--out", str(tmp_path)]
    result = CliRunner().invoke(app, [*command, "--laws", "frequency"])
    assert result.exit_code == 0
    assert "power_in_rank: Converged" in result.stdout
    assert result.stdout.count("these people's, not the population's") == 1
    table = pd.read_csv(tmp_path / "laws.csv").set_index(["criterion", "model"])
    assert table.loc[("loo_items", "exponential"), "difference"] > 10
    assert table.loc[("loo_items", "power"), "difference"] < 2
    assert (tmp_path / "item_residuals.png").exists()
    assert CliRunner().invoke(app, ["report", str(tmp_path / "power")]).exit_code == 0
    assert CliRunner().invoke(app, command).exit_code == 2


def test_an_anticipation_is_named_with_its_effect(regression, times):
    table = times.copy()
    table.loc[7, "rt"] = 120
    verdict = rtmpt.regress(LAW, table, contaminants=False, **QUICK).verdict()
    assert "row 7 (120 ms) of person 1, whose shift is" in verdict
    otherwise = float(verdict.split("otherwise be about ")[1].split()[0])
    clean = regression.posterior["person_shift"].sel(person="1")
    assert abs(otherwise - clean.mean()) < 2 * clean.std()


def test_by_default_contaminants_absorb_it(regression, times):
    table = times.copy()
    table.loc[[7, 300], "rt"] = 120, 9000
    fit = rtmpt.regress(LAW, table, **QUICK)
    assert fit.trial_stats["contaminant"][[7, 300]].min() > 0.99
    for name in ("exponent", "shift"):
        clean = regression.posterior[name]
        assert abs(fit.posterior[name].mean() - clean.mean()) < clean.std(), name


def test_shapes_below_one_with_tied_times():
    truth = rtmpt.Truth({**LAW_TRUTH.means, "shape": 0.6}, LAW_TRUTH.sds, item_sds=0.2)
    table = rtmpt.simulate(LAW, truth, people=12, plan=WORDS).round({"rt": 0})
    assert table.groupby("person")["rt"].apply(lambda rt: (rt == rt.min()).sum()).max() > 3
    fit = rtmpt.regress(LAW, table, progress=False)
    assert fit.converged
    assert "shape is probably below 1" in fit.verdict()


def test_a_study(tmp_path):
    spec = {
        "formula": LAW,
        "truth": LAW_TRUTH,
        "design": {"people": 12, "plan": WORDS},
        "ess": 100,
        "r_hat": 1.05,
    }
    table = rtmpt.study(spec, tmp_path, datasets=6, progress=False).tables["recovery"]
    assert table.query("name == 'Intercept'")["true"].item() == pytest.approx(1.6)
    assert (
        np.abs(table["estimate"] - table["true"]) < 4 * table["posterior_sd"] / np.sqrt(6)
    ).all()


def test_a_categoricals_order_holds_and_is_stored(times):
    level = pd.Categorical(np.where(times["frequency"] > 10, "high", "low"), ["low", "high"])
    bound = BoundRegression.read("rt ~ level", times.assign(level=level))
    stored = netcdf.decode_trials(netcdf.encode_trials(bound.trials))
    again = BoundRegression.read("rt ~ level", bound.labelled(bound.responses))
    for own in (bound, bound.restore(bound.describe(), stored), again):
        assert own.rate.fixed.names == ["Intercept", "level[high]"]


def test_errors_name_the_rows(times):
    with pytest.raises(rtmpt.InputError, match=r"log\(frequency\) has no finite value in row 3 "):
        rtmpt.regress(LAW, times.assign(frequency=times["frequency"].mask(times.index == 3, 0)))
    with pytest.raises(rtmpt.InputError, match="untransformed"):
        rtmpt.regress("log(rt) ~ frequency", times)


def test_the_smooth_keeps_a_line_and_follows_a_bend():
    x = np.linspace(0, 1, 50)
    np.testing.assert_allclose(smooth(x, 2 * x + 1, x), 2 * x + 1, atol=1e-6)
    assert np.abs(smooth(x, (x - 0.5) ** 2, x) - (x - 0.5) ** 2).max() < 0.05
