"""Files of each format version. Every release must open them, and get the same from them.

They hold simulated data. Never write them again: a new format gets files of its own. Those of
version 1 lie beside this file, and later ones in ``version2`` and so on.
"""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import rtmpt_jax as rtmpt
from rtmpt_jax.results.evaluator import evaluator_for
from tests.cases import SMALL

HERE = Path(__file__).parent
VERSIONS = [HERE, HERE / "version2"]


def report(target, parameters, data):
    return target.report(parameters, data)


@pytest.mark.parametrize("folder", VERSIONS, ids=["1", "2"])
@pytest.mark.parametrize("name", ["tree", "regression"])
def test_a_saved_fit(name, folder, tmp_path):
    fit, expected = rtmpt.load(folder / f"{name}.nc"), pd.read_csv(HERE / f"{name}.csv")
    columns = ["quantity", "name", "median", "hdi_low", "hdi_high"]
    pd.testing.assert_frame_equal(fit.summary()[columns], expected[columns], check_dtype=False)
    assert "Times were read as milliseconds" in fit.verdict()
    # This is computed afresh from the stored draws, so it shows that they mean what they did.
    variance = rtmpt.log_likelihood(fit, 200).var("draw")[0]
    assert variance.to_numpy() == pytest.approx(fit.trial_stats["influence"], rel=1e-3, abs=1e-6)
    fit.save(tmp_path / "again.nc")
    again = rtmpt.load(tmp_path / "again.nc")
    assert repr(again) == repr(fit)
    xr.testing.assert_identical(again.draws.modes[0].parameters, fit.draws.modes[0].parameters)


@pytest.mark.parametrize("name", ["tree", "regression"])
def test_the_named_parameters_are_the_terms_as_written(name):
    (mode,) = rtmpt.load(HERE / f"{name}.nc").draws.modes
    terms = mode.posterior["term"].to_numpy()
    stored = mode.parameters["mean"].sel(coefficient=terms).to_numpy()
    np.testing.assert_allclose(stored.ravel(), np.ravel(mode.posterior["coefficient"]), atol=1e-9)
    if name == "regression":
        np.testing.assert_allclose(mode.parameters["item_effect"], mode.posterior["item_effect"])


@pytest.mark.parametrize("folder", VERSIONS, ids=["1", "2"])
def test_stored_correlations_open_as_those_of_times(folder):
    (mode,) = rtmpt.load(folder / "tree.nc").draws.modes
    covariance = mode.parameters["person_covariance"].to_numpy()  # of probits and log rates
    sign = np.array([-1 if name[-1] in "+-" else 1 for name in mode.posterior.indexes["parameter"]])
    sd = sign * np.sqrt(np.diagonal(covariance, axis1=2, axis2=3))
    assert sign.min() < 0
    expected = covariance / sd[..., None] / sd[..., None, :]
    np.testing.assert_allclose(mode.posterior["correlation"], expected, atol=1e-4)


def test_a_fit_of_version_1_is_extended_from_its_own_draws():
    fit = rtmpt.load(HERE / "regression.nc")
    for chunk in fit.run.modes[0].chunks:
        chunk.statistics.divergences[:] = 0  # it has so many that it would start afresh
    longer = fit.extend(iterations=100, progress=False)
    assert longer.draws.length > fit.draws.length
    xr.testing.assert_allclose(
        longer.posterior.isel(draw=slice(fit.draws.length)), fit.posterior, atol=1e-5
    )
    assert longer.idata["sample_stats"]["acceptance_rate"][:, fit.draws.length :].mean() > 0.6


@pytest.mark.parametrize("sampler", ["hmc", "gibbs"])
def test_a_checkpoint_of_version_1_resumes(sampler, tmp_path):
    checkpoint = shutil.copy(HERE / f"checkpoint_{sampler}.nc", tmp_path / "checkpoint.nc")
    with xr.open_datatree(checkpoint, engine="h5netcdf") as stored:
        log = json.loads(stored.attrs["about"])["log"]
    arguments, options = (SMALL, HERE / "checkpoint_trials.csv"), {"sampler": sampler}
    with pytest.raises(rtmpt.InputError, match="unfinished fit of another"):
        rtmpt.fit(*arguments, priors={"probit_sd": 2}, checkpoint=checkpoint, **options)
    fit = rtmpt.fit(*arguments, checkpoint=checkpoint, progress=False, **options)
    assert fit.converged
    assert fit.log[0] == log[0]  # the warm-up was not repeated


@pytest.mark.parametrize("stored", VERSIONS, ids=["1", "2"])
def test_a_saved_study(stored, tmp_path):
    folder = shutil.copytree(stored / "study", tmp_path / "study")
    expected = pd.read_csv(HERE / "study/recovery.csv")
    table = rtmpt.study(HERE / "study.toml", folder, progress=False).tables["recovery"]
    assert len(list(folder.glob("batches/*"))) == 1
    pd.testing.assert_frame_equal(table, expected, check_dtype=False)


def test_a_study_with_correlations_opens_and_grows_from_its_upgraded_spec(tmp_path):
    folder = shutil.copytree(HERE / "correlated_study", tmp_path / "study")
    spec = tomllib.loads((HERE / "correlated_study.toml").read_text())
    spec["model"] = HERE / spec["model"]
    with pytest.raises(rtmpt.InputError, match="person_correlations"):
        rtmpt.study(spec, folder)
    ((*pair, value),) = spec["truth"].pop("correlations")
    spec["truth"]["person_correlations"] = [[*pair, value]]
    with pytest.raises(rtmpt.InputError, match="another specification"):
        rtmpt.study(spec, folder)
    spec["truth"]["person_correlations"] = [[*pair, -value]]
    before = pd.read_csv(folder / "recovery_correlations.csv")
    for datasets in (2, 3, 3):
        study = rtmpt.study(spec, folder, datasets=datasets, progress=False)
        after = study.tables["recovery_correlations"]
        assert after["true"][0] == pytest.approx(-value)
        if datasets == 2:
            np.testing.assert_allclose(after["estimate"], before["estimate"] * [-1, -1, 1], 1e-4)


def test_a_study_of_version_1_grows_as_it_would_have(tmp_path):
    folder = shutil.copytree(HERE / "tree_study", tmp_path / "study")
    spec = HERE / "tree_study.toml"
    changed = shutil.copy(HERE / "tree_study.eqn", tmp_path).replace(".eqn", ".toml")
    Path(changed).write_text(spec.read_text().replace("0.05", "0.1"))
    for _ in ("before the migration", "after it"):
        with pytest.raises(rtmpt.InputError, match="another specification"):
            rtmpt.study(changed, folder)
        table = rtmpt.study(spec, folder, datasets=4, progress=False).tables["recovery"]
    expected = pd.read_csv(HERE / "tree_study_grown.csv")
    error = 1.25 * expected["posterior_sd"] * np.sqrt(2 * 2 / 50) / 4  # two new fits, of four
    assert (np.abs(table["estimate"] - expected["estimate"]) < 4 * error).all()


@pytest.mark.usefixtures("unoptimised")
@pytest.mark.parametrize(("name", "total"), [("tree", 4131.7705), ("regression", 16988.242)])
def test_a_fit_of_version_3_with_every_option(name, total):
    """All that it reported, and its summed log-likelihoods, follow from its named parameters."""
    fit = rtmpt.load(HERE / f"version3/{name}.nc")
    expected = pd.read_csv(HERE / f"version3/{name}.csv", dtype={"person": str, "item": str})
    for level, rows in expected.groupby("level"):
        table = fit.summary(level).loc[:, :"median"]
        pd.testing.assert_frame_equal(
            table, rows[list(table)].reset_index(drop=True), check_dtype=False
        )
    assert rtmpt.log_likelihood(fit).sum() == pytest.approx(total, rel=1e-6)
    first = fit.bound.schema.values(fit.parameters.isel(chain=0))
    with evaluator_for(fit.bound) as evaluator:
        reported = evaluator.over(report, [first])
    again = fit.bound.estimands.dataset({name: x[None] for name, x in reported.items()})
    xr.testing.assert_allclose(again, fit.posterior.isel(chain=[0]), atol=1e-9)
