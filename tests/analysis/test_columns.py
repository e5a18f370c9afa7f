"""Checks by the user's own columns, the prior's influence, and a fit in ArviZ's hands."""

import pickle
from dataclasses import replace

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rtmpt_jax as rtmpt
from rtmpt_jax.analysis.gaps import column_gaps, misfits
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.samplers.evidence import Evidence
from tests.cases import SMALL

pytestmark = pytest.mark.usefixtures("unoptimised")


@pytest.fixture(scope="module")
def labelled(fit, trials):
    """The same fit, as if its table had had more columns."""
    rng = np.random.default_rng(0)
    residual = trials["rt"] - trials.groupby(["person", "category"])["rt"].transform("mean")
    table = trials.assign(
        hand=np.where(residual + rng.normal(0, 150, len(trials)) > 0, "left", "right"),
        block=rng.integers(1, 3, len(trials)).astype(str),
        correct=trials["category"] == "yes",
        onset=rng.uniform(size=len(trials)),
        row="=1+1",
        code="007",
    )
    bound = BoundTree.read(SMALL, table.rename(columns={"person": "id"}), columns={"person": "id"})
    return replace(fit, bound=bound)


def test_other_columns_are_kept_stored_and_replicated(labelled, fit, tmp_path):
    trials = labelled.trials
    pd.testing.assert_frame_equal(trials[list(fit.trials)], fit.trials)
    assert trials.iloc[0][["row_given", "code"]].tolist() == ["=1+1", "007"]
    assert (set(trials["block"]), trials["block"].dtype) == ({1, 2}, int)
    labelled.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(rtmpt.load(tmp_path / "fit.nc").trials, trials)
    copy = rtmpt.replicate(labelled)
    assert copy["hand"].equals(trials["hand"])
    assert (copy["category"] != trials["category"]).any()
    assert ((copy["correct"] == "True") == (copy["category"] == "yes")).all()


def test_checks_by_a_column_find_what_the_overall_ones_miss(labelled):
    def p_values(by):
        table = rtmpt.checks(labelled, by=by, draws=100).set_index([by, "statistic"])
        return table["p_value"]

    assert p_values("hand")[["left", "right"]].xs("X3", level=1).max() < 0.02
    for by in ("block", "correct", "id"):
        assert p_values(by)["overall"].min() > 0.02, by
    table = rtmpt.quantile_check(labelled, [0.5], by="hand", draws=50)
    too_fast = (table["predicted"] < table["observed"]).groupby(table["hand"]).mean()
    assert too_fast["left"] > 0.7 > 0.3 > too_fast["right"]
    assert rtmpt.quantile_check(labelled, [0.5], by="onset", draws=5)["onset"].nunique() == 4
    with pytest.raises(rtmpt.InputError, match=r"no column 'foot'. They have person, .* hand"):
        rtmpt.checks(labelled, by="foot")


def test_gaps_are_those_of_the_table_and_only_misfit_is_told(labelled):
    gaps = column_gaps(labelled)
    means = labelled.trials.groupby("hand")["rt"].mean()
    gap = gaps.query("column == 'hand' and measure == 'mean time'").iloc[0]
    assert gap["observed"] == pytest.approx(means["right"] - means["left"])
    assert set(gaps["column"]) == {"category", "hand", "block", "correct"}
    (sentence,) = misfits(gaps)
    assert f"For right against left, the mean time differs by {gap['observed']:.0f} ms" in sentence


def test_prior_sensitivity_is_how_far_a_firmer_prior_moves_an_estimate(fit):
    table = rtmpt.prior_sensitivity(fit).set_index(["quantity", "group"])
    assert not table["sensitive"]["motor_time"].any()
    assert table["prior"]["sd_probability", "all"] > 2 * table["prior"]["motor_time"].max()
    assert table["sensitive"].equals(table["prior"] > 0.05)
    weights = np.exp(0.05 * sum(fit.idata["log_prior"].values()))
    draws = fit.posterior["sd_probability"]
    shift = (draws.weighted(weights).mean() - draws.mean()) / draws.std() / 0.05
    assert shift < 0
    assert table["shift"]["sd_probability", "all"] == pytest.approx(float(shift), abs=0.1)


def test_prior_predictive_draws_follow_the_prior(fit):
    priors = {"probit_mean": 1, "probit_sd": 0.5, "scale_sd": 0.01}
    drawn = [rtmpt.simulate(fit, "prior", priors=priors, seed=seed) for seed in range(20)]
    shares = [(x["category"] == "yes").groupby(x["group"]).mean()["a"] for x in drawn]
    assert abs(np.mean(shares) - stats.norm.cdf(1 / np.hypot(1, 0.5))) < 4 * stats.sem(shares) < 0.2
    assert np.std(shares) > 0.06


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_takes_a_fit_as_it_is(fit, tmp_path):
    idata = pickle.loads(pickle.dumps(replace(fit).idata))
    assert idata["posterior"].to_dataset().equals(fit.posterior)
    np.testing.assert_allclose(idata["log_likelihood/rt"], rtmpt.log_likelihood(fit), rtol=1e-6)
    assert -2 * arviz_stats.loo(idata).elpd == pytest.approx(
        rtmpt.criteria(fit)["loo"].sum(), abs=1
    )
    assert len(arviz_stats.psense_summary(idata, var_names=["probability"])) == 2
    assert (arviz_stats.bfmi(idata)["energy"] > 0.3).all()
    predicted, observed = idata["posterior_predictive"], idata["observed_data"]
    assert set(predicted.data_vars) == set(observed.data_vars) == {"rt", "category_code"}
    means = predicted["rt"].mean(["chain", "draw"]).groupby(observed["person"]).mean()
    np.testing.assert_allclose(means, observed["rt"].groupby("person").mean(), rtol=0.1)
    fit.save(tmp_path / "fit.nc")
    assert b"posterior_predictive" not in (tmp_path / "fit.nc").read_bytes()


def test_with_several_modes_arviz_gets_real_chains_in_the_modes_shares(fit):
    (mode,) = fit.draws.modes
    other = mode._replace(posterior=mode.posterior + 1, evidence=Evidence(np.log(0.15 / 0.85), 0))
    idata = replace(fit, draws=fit.draws._replace(modes=[mode, other])).idata
    is_other = idata["posterior/probability"].isel(process=0, group=0) > 1
    assert is_other.mean() == pytest.approx(0.15, abs=0.015)
    assert (is_other == (idata["sample_stats/mode"] == 2)).all()
    assert set(is_other.mean("draw").to_numpy()) == {0, 1}
    first = idata["posterior/motor_sd"][0]
    np.testing.assert_array_equal(first, mode.posterior["motor_sd"][0, : len(first)])
