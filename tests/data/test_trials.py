import pandas as pd
import pytest

from rtmpt_jax import InputError, Model
from rtmpt_jax.data.trials import read_trials

MODEL = Model.builtin("detect_guess")
CLEAN = pd.DataFrame(
    {
        "person": ["007", "7", "NA", "NA"],
        "tree": ["target", "lure", "lure", "target"],
        "category": ["hit", "cr", "fa", "miss"],
        "rt": [612.5, 1200.0, 845.25, 701.0],
    }
)
FORMS = {
    "plain": CLEAN.to_csv(index=False),
    "decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "tabs and CRLF": CLEAN.to_csv(index=False, sep="\t", lineterminator="\r\n"),
    "write.csv": CLEAN.to_csv(quoting=2),
    "write.table": CLEAN.to_csv(sep=" ", quoting=2, index_label=False),
    "title, mark and gaps": "\ufeffExperiment 1\n\n" + CLEAN.to_csv(index=False) + ",,,\n\n",
    "other names": CLEAN.assign(note="a, b").to_csv(
        index=False, header=["Subj", "TREE", "cat", "RT", "x"]
    ),
    "seconds": CLEAN.assign(rt=CLEAN["rt"] / 1000).to_csv(index=False),
}


def check(trials):
    assert trials.table["person"].tolist() == ["007", "7", "NA", "NA"]
    assert trials.table["rt"].tolist() == [0.6125, 1.2, 0.84525, 0.701]
    assert trials.category_codes(MODEL).tolist() == [0, 3, 2, 1]


@pytest.mark.parametrize("form", FORMS)
def test_text_files(form, tmp_path):
    (tmp_path / "trials.csv").write_text(FORMS[form], encoding="utf-8", newline="")
    trials = read_trials(MODEL, tmp_path / "trials.csv")
    check(trials)
    assert ("as seconds" if form == "seconds" else "as milliseconds") in trials.notes[0]


def test_excel_parquet_and_named_columns(tmp_path):
    CLEAN.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    CLEAN.to_parquet(tmp_path / "t.parquet")
    check(read_trials(MODEL, tmp_path / "t.xlsx"))
    check(read_trials(MODEL, tmp_path / "t.parquet"))
    check(read_trials(MODEL, CLEAN.rename(columns={"person": "id"}), columns={"person": "id"}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"category": ["hit", "hit", "fa", "miss"]}, r"row 3 \('lure/hit'\).*remove"),
        ({"rt": [612, None, 0, "fast"]}, r"rows 3 .*4 .*5 \('fast'\).*remove"),
        ({"person": ["a", "", "b", "b"]}, "person is missing in row 3"),
        ({"group": ["x", "x", "x", "y"]}, "two groups in row 5.*different IDs"),
        ({"group": ["x", "X", "x", "x"]}, "letter case in row 3"),
        ({"rt": [50, 50, 50, 50]}, "unit in doubt"),
        ({"rt": ["612", "1,200", "845", "701"]}, "thousands separator in row 3"),
    ],
)
def test_errors_name_rows_and_remedy(change, message, tmp_path):
    CLEAN.assign(**change).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=message):
        read_trials(MODEL, tmp_path / "t.csv")


def test_categories_counted_from_one():
    model = Model.from_text("a*b\na*(1-b)\n1-a")
    table = pd.DataFrame({"person": [1, 1, 2], "category": [3, 2, 1], "rt": 500})
    assert read_trials(model, table).category_codes(model).tolist() == [2, 1, 0]
    with pytest.raises(InputError, match="from 0 or from 1"):
        read_trials(model, table[1:])


def test_the_outlier_rule_works_by_person_and_says_what_it_dropped():
    rt = [500, 510, 520, 530, 540, 2000, 1900, 2000, 2100, 2200]
    table = pd.DataFrame({"person": [1] * 6 + [2] * 4, "tree": "lure", "category": "cr", "rt": rt})
    assert len(read_trials(MODEL, table).table) == 10
    trials = read_trials(MODEL, table, outliers="tukey")
    assert trials.dropped["row"].tolist() == ["5"]
    assert "dropped 1 of 10 trials" in trials.notes[1]


def test_the_outlier_rule_matches_the_paper(shared):
    trials = read_trials(MODEL, shared / "data/arnold2015_exp2.csv", outliers="tukey")
    assert len(trials.table) == 16_533
