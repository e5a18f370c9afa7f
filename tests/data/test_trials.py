import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtmpt_jax import InputError, Model
from rtmpt_jax.data.categories import category_codes
from rtmpt_jax.data.reader import Wanted
from tests.cases import read_trials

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
    assert category_codes(MODEL, trials.table).tolist() == [0, 3, 2, 1]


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
        ({"category": ["hit", "hit", "fa", "miss"]}, r"row 3 \('lure/hit'\).*--deadline"),
        ({"rt": [612, None, 0, "fast"]}, r"rows 3 .*4 .*5 \('fast'\).*keep them.*--deadline"),
        ({"person": ["a", "", "b", "b"]}, "person is missing in row 3"),
        ({"group": ["x", "x", "x", "y"]}, "two groups in row 5.*different IDs"),
        ({"group": ["x", "X", "x", "x"]}, "'x', only by letter case in row 3 .'X'"),
        ({"person": ["s1", "S1", "b", "b"]}, "'s1', only by letter case in row 3"),
        ({"group": ["1", "1", "NA", "NA"]}, "group is missing in rows 4"),
        ({"rt": [50, 50, 50, 50]}, "unit in doubt"),
        ({"rt": ["612.5", "1,200", "845", "701"]}, "thousands separator in row 3"),
        ({"rt": ["612", "1,200", "845", "701"]}, "thousands separator in row 3"),
    ],
)
def test_errors_name_rows_and_remedy(change, message, tmp_path):
    CLEAN.assign(**change).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=message):
        read_trials(MODEL, tmp_path / "t.csv")


def test_another_programs_file_gets_advice(tmp_path):
    (tmp_path / "t.RData").write_bytes(b"\x1f\x8b")
    with pytest.raises(InputError, match="Save it as CSV"):
        read_trials(MODEL, tmp_path / "t.RData")


def test_categories_counted_from_one():
    model = Model.from_text("a*b\na*(1-b)\n1-a")
    table = pd.DataFrame({"person": [1, 1, 2], "category": [3, 2, 1], "rt": 500})
    assert category_codes(model, read_trials(model, table).table).tolist() == [2, 1, 0]
    with pytest.raises(InputError, match="from 0 or from 1"):
        read_trials(model, table[1:])


def test_the_outlier_rule_works_by_person_and_says_what_it_dropped():
    rt = [500, 510, 520, 530, 540, 2000, 1900, 2000, 2100, 2200]
    table = pd.DataFrame({"person": [1] * 6 + [2] * 4, "tree": "lure", "category": "cr", "rt": rt})
    assert len(read_trials(MODEL, table).table) == 10
    trials = read_trials(MODEL, table, outliers="tukey")
    assert trials.with_others(dropped=True)["row"].tolist() == ["5"]
    assert "dropped 1 of 10 trials" in trials.notes[-1]


def test_the_outlier_rule_matches_the_paper(shared):
    trials = read_trials(MODEL, shared / "data/arnold2015_exp2.csv", outliers="tukey")
    assert len(trials.table) == 16_533


LABELS = st.text("aN07 ,;'\"é=-", min_size=1, max_size=5).map(str.strip).filter(bool)


@given(
    rows=st.lists(
        st.tuples(LABELS, st.sampled_from(MODEL.categories), st.integers(10100, 99900)),
        min_size=1,
        max_size=6,
    ),
    marks=st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (" ", ".")]),
    header=st.permutations(["person", "tree", "category", "rt"]),
    quoting=st.sampled_from([0, 1, 2]),
)
def test_any_saved_table_reads_back(tmp_path_factory, rows, marks, header, quoting):
    table = pd.DataFrame([(p, *c, t / 100) for p, c, t in rows], columns=list(CLEAN))
    file = tmp_path_factory.getbasetemp() / "any.csv"
    table[header].to_csv(file, index=False, sep=marks[0], decimal=marks[1], quoting=quoting)
    read = read_trials(MODEL, file).table
    assert read[["person", "tree", "category"]].to_numpy().tolist() == [[p, *c] for p, c, _ in rows]
    np.testing.assert_allclose(1000 * read["rt"], table["rt"])


@given(st.lists(st.sampled_from(["lure", "cr", "1", "500", ",", ",", ";", "\n", '"', " ", "\0"])))
def test_any_text_gives_trials_or_an_input_error(tmp_path_factory, parts):
    file = tmp_path_factory.getbasetemp() / "noise.csv"
    file.write_text("person,tree,category,rt\n1,lure,cr,600\n" + "".join(parts))
    try:
        trials = read_trials(MODEL, file, unit="ms")
    except InputError:
        return
    assert (category_codes(MODEL, trials.table) >= 0).all()
    assert trials.table["rt"][0] == 0.6


def test_covariates_are_numbers_or_levels():
    table = CLEAN.assign(x=["1,5", "NA", "", "\N{MINUS SIGN}2"], f=["a", "NA", "b", "1"])
    read = read_trials(MODEL, table, Wanted(["X", "f"])).table
    np.testing.assert_array_equal(read["X"], [1.5, np.nan, np.nan, -2])
    assert read["f"].tolist() == ["a", "", "b", "1"]
    with pytest.raises(InputError, match=r"mostly numbers, but not in row 2 \('1o'\)"):
        read_trials(MODEL, CLEAN.assign(x=["1", "2", "1o", "3"]), Wanted(["x"]))


@pytest.mark.parametrize(
    ("category", "rt"), [("", ""), ("NA", "NA"), ("timeout", "1500"), (None, 0)]
)
def test_time_outs_as_labs_record_them(category, rt):
    table = CLEAN.assign(category=["hit", category, "fa", "miss"], rt=[612, rt, 845, 701], d=1500)
    for deadline in (1500, "d"):
        read = read_trials(MODEL, table, deadline=deadline).table
        assert read["rt"].tolist() == [0.612, np.inf, 0.845, 0.701]
        assert (read["category"][1], read["deadline"][1]) == ("", 1.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"deadline": 1500}, "timeouts unrecorded"),
        ({"deadline": 1.5}, "later than the deadline"),
        ({"deadline": 1.5e6, "timeouts": "recorded"}, "unit of the times"),
        ({"timeouts": "unrecorded"}, "needs a deadline"),
    ],
)
def test_a_deadline_in_doubt_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        read_trials(MODEL, CLEAN, **options)


def test_a_label_of_the_model_is_no_missing_value():
    model = Model.from_text("none ; none ; a\nnone ; some ; (1-a)")
    table = CLEAN.assign(tree="none", category=["none", "some"] * 2)
    assert category_codes(model, read_trials(model, table).table).tolist() == [0, 1, 0, 1]
