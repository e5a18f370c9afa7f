"""One diffusion fit from the command line, through everything after it."""

import numpy as np
import pytest
from typer.testing import CliRunner

import rtmpt_jax as rtmpt
from rtmpt_jax.cli.main import app
from tests.cases import SMALL

MEANS = {"threshold[d]": 1.1, "drift[d][easy]": 2.0, "drift[d][hard]": 0.5, "motor[all]": 400}
TRUTH = rtmpt.Truth(MEANS, {"*": 0.2, "threshold[d]": 0.1, "motor[all]": 40}, max_motor_sd=80)


@pytest.fixture(scope="module")
def diffusion(tmp_path_factory):
    folder, plan = tmp_path_factory.mktemp("diffusion"), [{"f": "easy"}, {"f": "hard"}] * 40
    options = {"process_times": "diffusion", "formulas": "drift[d] ~ f"}
    trials = rtmpt.simulate(SMALL.restrict("start[d] = 0.5"), TRUTH, people=8, plan=plan, **options)
    trials.to_csv(folder / "trials.csv")
    (folder / "model.eqn").write_text(SMALL.text)
    command = ["fit", folder / "model.eqn", folder / "trials.csv", "--out", folder / "fit"]
    command += ["--process-times", "diffusion", "--restrict", "start[d] = 0.5", "--no-contaminants"]
    result = CliRunner().invoke(app, [*map(str, command), "--formula", options["formulas"]])
    assert result.exit_code == 0, result.output
    return rtmpt.load(folder / "fit")


def test_the_truth_is_recovered_with_its_probabilities_and_times(diffusion):
    table = diffusion.summary().set_index(["quantity", "name"])
    for row, (true, widest) in {
        ("threshold", "d"): (1.1, 0.35),
        ("drift", "d[easy]"): (2, 1),
        ("drift", "d[hard]"): (0.5, 1),
        ("probability", "d[easy]"): (1 / (1 + np.exp(-2.2)), 0.15),
        ("time_plus", "d[easy]"): (275 * np.tanh(1.1), 120),
        ("motor_time", "all"): (400, 150),
    }.items():
        median, low, high = table.loc[row, ["median", "hdi_low", "hdi_high"]]
        assert abs(median - true) < high - low < widest, row  # about four posterior SDs
    predicted = rtmpt.predict(diffusion, {"f": "hard"}).set_index("quantity")["median"]
    assert set(predicted.index) == {"probability", "time_minus", "time_plus", "drift"}
    for quantity, median in predicted.items():
        assert median == pytest.approx(table.loc[(quantity, "d[hard]"), "median"])


def test_contrasts_checks_plots_and_simulation(diffusion):
    assert rtmpt.contrast(diffusion, {"d[easy]": 1, "d[hard]": -1})["hdi_low"][0] > 0
    assert (rtmpt.checks(diffusion, draws=100)["p_value"] > 0.01).all()
    (axis,) = rtmpt.plot(diffusion, "tree").axes
    assert sum(text.get_text().endswith(" ms") for text in axis.texts) == 2
    again, seen = rtmpt.simulate(diffusion)["rt"], diffusion.trials["rt"]
    assert abs(again.median() - seen.median()) < 80
