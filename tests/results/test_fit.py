import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import arviz_stats
import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from typer.testing import CliRunner

import rtmpt_jax as rtmpt
from rtmpt_jax.cli.main import app
from rtmpt_jax.devices import choice
from rtmpt_jax.devices.calls import once
from rtmpt_jax.devices.choice import open_cores
from rtmpt_jax.estimands import draws_of
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.samplers.mixing import worst_mixing
from rtmpt_jax.samplers.run import Runner
from rtmpt_jax.storage import sampler_state
from rtmpt_jax.storage.checkpoint import Checkpoint
from tests.cases import IDS, SMALL, SMALL_TRUTH, without_jumps


def test_the_truth_is_recovered_under_the_users_labels(fit):
    assert fit.converged
    assert repr(fit).startswith("Converged")
    for quantity, name in [("probability", "d"), ("time_plus", "d+"), ("time_minus", "d-")]:
        for group in "ab":
            draws = fit.idata.posterior[quantity].sel(process="d", group=group)
            true = SMALL_TRUTH.means[name]
            assert abs(draws.mean() - (true[group] if name == "d" else true)) < 3.5 * draws.std()
            assert draws.std() < (0.18 if name == "d" else 0.4 * true)
    people = fit.summary("person").query("quantity == 'probability'").set_index("person")
    assert set(IDS) < set(people.index)
    assert people["median"].idxmax() == "7"
    assert not jax.config.jax_enable_x64


def test_gibbs_agrees_with_hmc(fit, trials):
    fits = fit, rtmpt.fit(SMALL, trials, sampler="gibbs", progress=False)
    draws = [f.bound.estimands.estimates(f.posterior, "population").draws for f in fits]
    error = np.hypot(*(arviz_stats.mcse(d, method="mean") for d in draws))
    assert fits[1].converged
    assert (np.abs(draws[0].mean((0, 1)) - draws[1].mean((0, 1))) < 4 * error).all()


@without_jumps
def test_junk_leaves_the_estimates_where_they_were(fit, trials):
    junk = trials[:3].assign(rt=[30_000, 5000, 60])
    dirty = rtmpt.fit(SMALL, pd.concat([trials, junk]), progress=False)
    assert not fit.bound.contaminants
    assert dirty.converged
    assert (dirty.trial_stats["contaminant"][-3:] > 0.9).all()
    rows = fit.bound.estimands.rows("population")
    clean, moved = (draws_of(f.posterior, rows) for f in (fit, dirty))
    assert (
        abs(np.median(moved, (0, 1)) - np.median(clean, (0, 1))) < 0.7 * clean.std((0, 1))
    ).all()
    np.testing.assert_allclose(moved.std((0, 1)), clean.std((0, 1)), rtol=0.3)


@without_jumps
def test_estimates_that_are_really_the_prior_are_marked(fit, trials):
    assert "mostly their prior" not in fit.verdict()
    no_errors = trials.assign(category=trials["category"].where(trials["group"] == "b", "yes"))
    unseen = rtmpt.fit(SMALL, no_errors, progress=False)
    marked = unseen.summary().query("mostly_prior")
    assert marked[["quantity", "group"]].to_numpy().tolist() == [["time_minus", "a"]]
    assert abs(marked["contraction"].item()) < 4 * np.sqrt(2 / marked["ess_bulk"].item())
    assert "say little about d- in a." in unseen.verdict()
    assert rtmpt.contrast(unseen, {"d- in a": 1, "d+ in a": -1})["mostly_prior"].item()


def test_only_the_seed_changes_the_draws(fit, trials):
    shuffled = trials.sample(frac=1, random_state=0).assign(rt=lambda t: t["rt"] / 1000)
    xr.testing.assert_equal(rtmpt.fit(SMALL, shuffled, progress=False).posterior, fit.posterior)
    assert not rtmpt.fit(SMALL, trials, seed=2, progress=False).summary().equals(fit.summary())


def test_a_saved_fit_is_whole_and_goes_on_as_the_original_would(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = rtmpt.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit)
    assert (loaded.bound.model, loaded.bound.priors) == (SMALL, rtmpt.Priors())
    pd.testing.assert_frame_equal(loaded.trials, fit.trials)
    pd.testing.assert_frame_equal(loaded.summary("person"), fit.summary("person"))
    longer = loaded.extend(progress=False)
    assert longer.summary()["ess_bulk"].min() >= 2 * fit.summary()["ess_bulk"].min()
    xr.testing.assert_equal(longer.posterior, fit.extend(progress=False).posterior)


def test_without_the_samplers_state_a_fit_is_whole_and_warms_up_again(fit, tmp_path, monkeypatch):
    fit.save(tmp_path / "fit.nc")
    monkeypatch.setattr(sampler_state, "VERSION", sampler_state.VERSION + 1)
    loaded = rtmpt.load(tmp_path / "fit.nc")
    assert loaded.run is None
    assert repr(loaded) == repr(fit)
    xr.testing.assert_equal(rtmpt.log_likelihood(loaded, 20), rtmpt.log_likelihood(fit, 20))
    longer = loaded.extend(progress=False)
    assert longer.summary()["ess_bulk"].min() >= 2 * fit.summary()["ess_bulk"].min()


def test_a_fit_stops_by_the_figures_that_its_summary_shows(fit):
    """On a GPU they come from BlackJAX, and otherwise from ArviZ."""
    shown = fit.summary()["ess_bulk"].min(), fit.summary()["r_hat"].max()
    assert (fit.run.least_ess, fit.run.r_hat) == pytest.approx(shown, rel=1e-6)
    with open_cores() as cpu:
        draws = fit.bound.estimands.estimates(fit.posterior, "population").draws
        np.testing.assert_allclose(once(cpu, worst_mixing, None, draws), shown, rtol=1e-6)


def test_the_device_is_named_and_can_be_chosen(fit, trials):
    assert fit.device == "cpu"
    assert "draws on the CPU." in fit.verdict()
    with pytest.raises(rtmpt.InputError, match="no device 'tpu'"):
        rtmpt.fit(SMALL, trials, device="tpu")
    if not choice.gpus():
        with pytest.raises(rtmpt.InputError, match="finds no GPU"):
            rtmpt.fit(SMALL, trials, device="gpu")


def test_damaged_and_foreign_files(fit, tmp_path):
    fit.save(tmp_path / "cut.nc")
    (tmp_path / "cut.nc").write_bytes((tmp_path / "cut.nc").read_bytes()[:50_000])
    fit.posterior.to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    for name, message in [("cut.nc", "cut short"), ("foreign.nc", "not a fit"), ("x", "no file")]:
        with pytest.raises(rtmpt.InputError, match=message):
            rtmpt.load(tmp_path / name)


def test_an_interrupted_fit_resumes_to_the_same_draws(fit, trials, tmp_path, monkeypatch):
    proceed, seen = Runner.proceed, []

    def interrupted(runner, run):
        seen.append(run.iterations)
        if len(seen) == 3:
            raise KeyboardInterrupt
        return (yield from proceed(runner, run))

    monkeypatch.setattr(Runner, "proceed", interrupted)
    options = {"checkpoint": tmp_path / "run.nc", "progress": False}
    with pytest.raises(KeyboardInterrupt):
        rtmpt.fit(SMALL, trials, **options)
    with pytest.raises(rtmpt.InputError, match=r"unfinished fit of another.*\(seed\)"):
        rtmpt.fit(SMALL, trials, seed=2, **options)
    with pytest.raises(rtmpt.InputError, match="model / restrictions"):
        rtmpt.fit(SMALL.restrict("d+ = d-"), trials, **options)
    xr.testing.assert_equal(rtmpt.fit(SMALL, trials, **options).posterior, fit.posterior)
    saved_again = rtmpt.Model.from_text(f"# a comment\n{SMALL.text}\n")
    bound = replace(fit.bound, model=saved_again)
    assert Checkpoint(options["checkpoint"], bound, fit.settings).load()[0].met
    assert seen[:4] == [0, 50, 100, 100]


def test_by_default_an_interrupted_fit_resumes_and_then_leaves_nothing(trials, monkeypatch):
    def interrupted(runner, run):
        raise KeyboardInterrupt

    options = {"seed": 77, "ess": 100, "r_hat": 1.05, "progress": False}
    with monkeypatch.context() as patch:
        patch.setattr(Runner, "proceed", interrupted)
        with pytest.raises(KeyboardInterrupt):
            rtmpt.fit(SMALL, trials, **options)
    monkeypatch.setattr(Runner, "begin", None)  # so the warm-up cannot be repeated
    resumed = rtmpt.fit(SMALL, trials, **options)
    assert not Checkpoint(None, resumed.bound, resumed.settings).path.exists()


@without_jumps
def test_one_person_gets_their_own_estimates():
    table = rtmpt.simulate(SMALL, SMALL_TRUTH, people={"a": 1}, trials=300)
    alone = rtmpt.fit(SMALL, table, progress=False)
    assert alone.converged
    assert "only one person" in alone.verdict()
    row = alone.summary().query("quantity == 'probability'").iloc[0]
    exact = stats.beta(*(table["category"].value_counts()[["yes", "no"]] + 1))
    assert abs(row["median"] - exact.median()) < 4 * 1.25 * exact.std() / np.sqrt(row["ess_bulk"])
    assert row["hdi_high"] - row["hdi_low"] == pytest.approx(3.92 * exact.std(), rel=0.2)
    assert alone.summary().query("quantity == 'sd_probability'")["mostly_prior"].all()


def test_simulating_from_a_fit(fit):
    table = rtmpt.simulate(fit, people=150, trials=40)
    by_person = (
        table.assign(yes=table["category"] == "yes").groupby(["group", "person"])["yes"].mean()
    )
    expected = fit.posterior["probability"].median(["chain", "draw"]).sel(process="d").to_series()
    error = 1.25 * by_person.groupby("group").sem() + 1 / 80  # of a median of multiples of 1/40
    assert ((by_person.groupby("group").median() - expected).abs() < 4 * error).all()


def test_the_command_line_from_too_short_a_run_to_a_converged_one(trials, tmp_path):
    (tmp_path / "model.eqn").write_text(SMALL.text)
    trials.to_csv(tmp_path / "trials.csv", index=False)
    out, invoke = tmp_path / "out", CliRunner().invoke
    command = ["fit", str(tmp_path / "model.eqn"), str(tmp_path / "trials.csv"), "--out", str(out)]
    result = invoke(app, [*command, "--sampler", "gibbs", "--max-iterations", "1"])
    assert (result.exit_code, result.stdout[:13]) == (3, "NOT CONVERGED")
    columns = ["quantity", "name", "group", "median", "hdi_low", "hdi_high", "ess_bulk", "r_hat"]
    marks = ["contraction", "mostly_prior"]
    assert pd.read_csv(out / "summary.csv").columns.tolist() == [*columns, *marks]
    assert ",'=1+1," in (out / "persons.csv").read_text(encoding="utf-8")
    assert invoke(app, command).exit_code == 2
    assert invoke(app, ["extend", str(out)]).exit_code == 0
    assert rtmpt.load(out).converged
    assert not (out / "checkpoint.nc").exists()


def test_importing_changes_no_jax_setting():
    code = (
        "import jax; before = dict(jax.config.values); from rtmpt_jax import *; "
        "assert all(jax.config.values[name] == value for name, value in before.items())"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_earlier_results_and_users_files_are_not_overwritten_unasked(fit, tmp_path):
    (tmp_path / "persons.csv").write_text("mine")
    with pytest.raises(rtmpt.InputError, match=r"already holds persons\.csv"):
        fit.write(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["persons.csv"]


def test_a_fit_that_would_not_fit_in_memory_is_refused(trials, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=5e8))
    with pytest.raises(rtmpt.InputError, match=r"GB of memory.*Equate or fix"):
        rtmpt.fit(SMALL, trials, progress=False)


@without_jumps
def test_counts_alone_agree_with_the_times_where_each_category_is_one_path(fit, trials):
    counts = rtmpt.fit(SMALL, trials.drop(columns="rt"), times=False, progress=False)
    assert counts.converged
    assert set(counts.summary()["quantity"]) == {"probability", "sd_probability"}
    draws = [f.posterior["probability"].to_numpy() for f in (fit, counts)]
    assert (
        np.abs(draws[0].mean((0, 1)) - draws[1].mean((0, 1))).max()
        < 0.25 * draws[1].std((0, 1)).min()
    )
    assert rtmpt.checks(counts, draws=100)["statistic"].unique().tolist() == ["X1"]
    with pytest.raises(rtmpt.InputError, match="cannot be compared"):
        rtmpt.compare(fit, counts)


@without_jumps
def test_a_gradient_that_is_too_rough_gives_way_to_the_careful_one(trials):
    """Two nodes cannot stand for 40 trials."""
    bound = BoundTree.read(SMALL, trials)
    rough = replace(bound.likelihood, packing=bound.likelihood.packing._replace(nodes=2))
    observation = replace(bound.target.observation, likelihood=rough)
    vars(bound)["target"] = replace(bound.target, observation=observation)
    fit = rtmpt.Fit.sampled(bound, Settings(ess=100, r_hat=1.05), progress=False)
    assert fit.run.careful
    assert fit.run.met
    assert fit.idata["sample_stats"]["n_steps"].mean() < 40
