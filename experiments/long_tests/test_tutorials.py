"""Each tutorial's code runs, and finds what its text says."""

import re
import shutil
from pathlib import Path

import pytest

TUTORIALS = Path(__file__).parents[2] / "docs/tutorials"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(name):
        monkeypatch.chdir(tmp_path)
        names = {}
        text = (TUTORIALS / name).read_text(encoding="utf-8")
        for block in re.findall(r"```python\n(.*?)```", text, re.S):
            exec(block, names)
        return names

    return run


def test_first_fit(run):
    found = run("first_fit.md")
    assert found["fit"].converged
    assert found["checks"]["p_value"].min() > 0.02
    assert found["orders"].winner == "guess first"
    assert found["orders"].table["loo_person"].idxmin() == 1
    assert found["effect"]["hdi_low"][0] > 0
    assert Path("fit/report.html").exists()


def test_regression(run):
    found = run("regression.md")
    exponent = found["fit"].posterior["exponent"]
    assert abs(exponent.mean() + 0.25) < 4 * exponent.std() < 0.15
    assert found["ranking"].set_index("model")["difference"]["power"] < 2


def test_numpyro(run):
    found = run("numpyro.md")
    for name, true in found["truth"].items():
        assert abs(found["draws"][name].mean() - true) < 4 * found["draws"][name].std(), name
    assert found["draws"]["r"].std() < 0.03


def test_paper(run, shared, tmp_path):
    shutil.copy(shared / "data/pleskac2018_shooter.csv", tmp_path)
    assert run("paper.md")["fit"].converged
    text = Path("paper/results.md").read_text(encoding="utf-8")
    assert "a deadline of 630 ms" in text
    assert "The effect of race on A" in text
