"""One fit with a covariate, items, contaminants and a deadline, through everything after it."""

import numpy as np
import pandas as pd
import pytest

import rtmpt_jax as rtmpt
from tests.cases import SMALL

STRONG, ITEMS = "$x^$ <b>strong", 30
OPTIONS = {"formulas": ["d ~ f + (1 | word)", "d- ~ x"], "contaminants": True, "deadline": 1200}
MEANS = {f"d[{STRONG}]": 0.75, "d[weak]": 0.4, "d-": 200, "d-: x": 0.3, "d+": 80}
TRUTH = rtmpt.Truth(
    MEANS | {"motor[all]": 450, "contaminants": 0.03},
    sds={"*": 0.2, "motor[all]": 40},
    item_sds=0.5,
    max_motor_sd=80,
)


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    plan = pd.DataFrame({"word": [*range(ITEMS)] * 2, "f": np.repeat([STRONG, "weak"], ITEMS)})
    plan["x"] = np.random.default_rng(0).normal(size=len(plan))
    table = rtmpt.simulate(SMALL, TRUTH, people=12, plan=plan, **OPTIONS)
    table.loc[5, ["category", "rt"]] = "yes", 40
    file = tmp_path_factory.mktemp("rich") / "fit.nc"
    rtmpt.fit(SMALL, table, **OPTIONS, progress=False).save(file)
    return rtmpt.load(file)


def test_the_truth_is_recovered_and_the_anticipation_found(rich):
    assert rich.converged
    table = rich.summary().set_index(["quantity", "name"])
    for row, (true, widest) in {
        ("probability", f"d[{STRONG}]"): (0.75, 0.3),
        ("probability", "d[weak]"): (0.4, 0.35),
        ("coefficient", "d-: x"): (0.3, 0.4),
        ("sd_item", "d"): (0.5, 0.6),
        ("motor_time", "all"): (450, 80),
    }.items():
        median, low, high = table.loc[row, ["median", "hdi_low", "hdi_high"]]
        assert abs(median - true) < high - low < widest, row  # about four posterior SDs
    contaminant = rich.trial_stats["contaminant"]
    assert contaminant[5] > 0.99
    assert contaminant.median() < 0.05


def test_answers_come_for_cells_and_new_values(rich):
    difference = rtmpt.contrast(rich, {f"d[{STRONG}]": 1, "d[weak]": -1}).iloc[0]
    assert difference["hdi_low"] > 0
    assert difference["bayes_factor"] > 10
    cells = rich.summary().query("quantity == 'time_minus'")
    values = cells["name"].str.extract(r"x=(.*)\]")[0].astype(float)
    np.testing.assert_allclose(rtmpt.predict(rich, {"x": values})["median"], cells["median"])
    assert (rtmpt.checks(rich, draws=100)["p_value"] > 0.01).all()
    again = rtmpt.simulate(rich, people=3)
    assert len(again) == 6 * ITEMS
    assert again["rt"].max() <= 1200


def test_predictions_for_people_are_their_own(rich):
    own = rich.summary("person").query("quantity == 'time_minus' and person == '3'")
    x = own["name"].str.extract(r"x=(.*)\]")[0].astype(float)
    np.testing.assert_allclose(rtmpt.predict(rich, {"x": x, "subject": 3})["median"], own["median"])
    with pytest.raises(rtmpt.InputError, match="person is not in the fit"):
        rtmpt.predict(rich, {"x": 1, "person": "nobody"})


def test_labels_stay_text_in_the_report(rich, tmp_path):
    page = rtmpt.write_report(rich, tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;strong" in page
    assert "<b>" not in page
    assert page.count("<img") == 8
