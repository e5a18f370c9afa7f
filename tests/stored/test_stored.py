"""Files in format version 1. Every release must open them, and get the same from them.

They hold simulated data. Never write them again: a new format gets files of its own.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import rtmpt_jax as rtmpt

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", ["tree", "regression"])
def test_a_saved_fit(name):
    fit, expected = rtmpt.load(HERE / f"{name}.nc"), pd.read_csv(HERE / f"{name}.csv")
    columns = ["quantity", "name", "median", "hdi_low", "hdi_high"]
    pd.testing.assert_frame_equal(fit.summary()[columns], expected[columns], check_dtype=False)
    assert "Times were read as milliseconds" in fit.verdict()
    # This is computed afresh from the stored positions, so it shows that they mean what they did.
    variance = rtmpt.log_likelihood(fit, 200).var("draw")[0]
    assert variance.to_numpy() == pytest.approx(fit.trial_stats["influence"], rel=1e-3, abs=1e-6)


def test_a_saved_study(tmp_path):
    folder = shutil.copytree(HERE / "study", tmp_path / "study")
    expected = pd.read_csv(folder / "recovery.csv")
    table = rtmpt.study(HERE / "study.toml", folder, progress=False).tables["recovery"]
    assert len(list(folder.glob("batches/*"))) == 1
    pd.testing.assert_frame_equal(table, expected, check_dtype=False)
