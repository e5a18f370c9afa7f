"""Raw exports: filters, labels from the user's columns, windows, and trials without a time."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import rtmpt_jax as rtmpt
from rtmpt_jax import InputError, Model, RawData
from rtmpt_jax.cli.main import app
from rtmpt_jax.data.conditions import Condition
from rtmpt_jax.models.tree import BoundTree
from tests.cases import planned, read_trials

MODEL = Model.builtin("detect_guess")
EXPORT = pd.DataFrame(
    {
        "id": np.repeat(["07", "s2"], 20),
        "block": np.tile(np.repeat([0, 1], [4, 16]), 2),
        "stim": ["old", "old", "new", "new"] * 10,
        "key": ["z", "m"] * 20,
        "rt": 400 + 13 * np.arange(40.0),
    }
)
CLEAN = EXPORT.assign(
    person=EXPORT["id"],
    tree=["target", "target", "lure", "lure"] * 10,
    category=["hit", "miss", "fa", "cr"] * 10,
)
CATEGORIES = {"old_z": "hit", ("old", "m"): "miss", "new_z": "fa", "new_m": "cr"}
RECODED = {
    "columns": {"person": "id", "tree": "stim", "category": ["stim", "key"]},
    "labels": {"tree": {"old": "target", "new": "lure"}, "category": CATEGORIES},
}


def rows_of(trials):
    return trials.table.drop(columns="row")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("block > 0", "block > 0"),
        ("block = 1 & stim != 'OLD'", "block == 1 and stim == 'new'"),
        ("!(key == z) | id %in% c(07)", "key == 'm' or id == '07'"),
        ("id not in (7, 's2') or not block >= 1", "block == 0"),
        ("`rt` < 452.5 and block > -1", "rt < 453"),
    ],
)
def test_conditions_as_people_write_them(text, expected):
    for table in (EXPORT, EXPORT.astype(str)):
        np.testing.assert_array_equal(Condition(text).holds(table), EXPORT.eval(expected))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "stim != 'odl'"}, "never that"),
        ({"where": "blok > 0"}, "needs a column 'blok'"),
        ({"where": "stim > 0"}, "needs numbers"),
        ({"where": "block > 5"}, "No row meets"),
        ({"where": "rt > 200"}, "outside a window"),
        ({"where": "__import__('os').system('true')"}, "Cannot read the condition"),
        ({"outliers": (0.2, 2)}, "unit of the times"),
        ({"outliers": "2000-200"}, "end after it begins"),
        ({"outliers": "sd"}, "a window in the unit"),
        ({"untimed": "nogo"}, "no category"),
        ({"untimed": ["hit", "miss", "fa", "cr"]}, "counts-only"),
        ({"untimed": "cr", "deadline": 1000, "timeouts": "untimed"}, "just one untimed"),
        ({"untimed": "cr", "deadline": 1000}, "go/no-go"),
        ({"labels": {"z": "old"}}, "Give labels for any of"),
    ],
)
def test_a_reading_in_doubt_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        read_trials(MODEL, RawData(CLEAN, **options))


def test_an_export_reads_like_the_table_made_by_hand(tmp_path):
    practice = EXPORT["block"] == 0
    EXPORT.assign(key=EXPORT["key"].mask(practice, "?")).to_csv(tmp_path / "t.csv", index=False)
    trials = read_trials(MODEL, RawData(tmp_path / "t.csv", where="block > 0", **RECODED))
    pd.testing.assert_frame_equal(rows_of(trials), rows_of(read_trials(MODEL, CLEAN[~practice])))
    assert "Only rows where block > 0 were read: 32 of 40." in trials.notes
    labels = ["tree:old=target", "tree:new=lure", "category:old_z=hit", "category:old_m=miss"]
    labels += ["category:new_z=fa", "category:new_m=cr"]
    command = ["inspect", "detect_guess", str(tmp_path / "t.csv"), "--where", "block > 0"]
    command += [f"--column={x}" for x in ("person=id", "tree=stim", "category=stim+key")]
    command += [*(f"--label={x}" for x in labels), "--untimed=miss", "--outliers=460-2000"]
    raw = RawData(tmp_path / "t.csv", where="block > 0", outliers=(460, 2000), **RECODED)
    assert (
        CliRunner().invoke(app, command).stdout == rtmpt.inspect(MODEL, raw, untimed="miss") + "\n"
    )
    with pytest.raises(InputError, match="outliers is given in the RawData and again"):
        rtmpt.inspect(MODEL, raw, outliers="tukey")


def test_a_window_drops_times_that_would_be_errors_and_counts_them():
    table = CLEAN.assign(rt=CLEAN["rt"].mask(CLEAN.index >= 34, 3000).mask(CLEAN.index == 0, 0))
    for unit, window in ((1, "200-2000, tukey"), (1000, [(0.2, 2), "tukey"])):
        trials = read_trials(MODEL, table.assign(rt=table["rt"] / unit), outliers=window)
        assert np.flatnonzero(trials.rows["dropped"]).tolist() == [0, *range(34, 40)]
        assert (trials.rule.low, trials.rule.high) == (0.2, 2)
    counts = trials.dropped_counts().set_index("person")
    assert counts.loc["s2", ["dropped", "percent", "lure/fa", "target/hit"]].tolist() == [
        6,
        30,
        2,
        1,
    ]
    assert "under 200 ms or over 2000 ms" in trials.notes[-1]


def test_untimed_categories_and_rows():
    withheld = CLEAN["key"] == "m"
    for stamp in (np.nan, 0, 1500):
        table = CLEAN.assign(rt=CLEAN["rt"].mask(withheld, stamp))
        trials = read_trials(MODEL, table, untimed=["Miss", "lure/cr"])
        np.testing.assert_array_equal(trials.table["rt"].isna(), withheld)
        assert trials.untimed == (("target", "miss"), ("lure", "cr"))
    table = table.assign(rt=table["rt"].mask(table.index == 0))
    with pytest.raises(InputError, match=r"row 0 .*missing\(rt\)"):
        read_trials(MODEL, table, untimed=["miss", "cr"])
    bound = BoundTree.read(MODEL, table, untimed=["key == m", "missing(rt)"])
    assert (bound.trials.untimed, bound.untimed.trial.sum()) == (trials.untimed, 1)
    assert "Only untimed responses depend on dn+, g-, motor[new]," in bound.remarks()[-1]
    tied = BoundTree.read(MODEL.restrict("do- = dn-"), CLEAN, untimed=["miss", "cr"])
    assert "The times dn- and g+ are on the same timed paths" in tied.remarks()[-2]
    assert "same timed paths" not in "".join(bound.remarks())


def test_a_go_no_go_export_has_no_key_for_no_go():
    withheld = CLEAN["key"] == "m"
    expected = rows_of(read_trials(MODEL, CLEAN, untimed=["miss", "cr"]))
    export = CLEAN.assign(**{x: CLEAN[x].mask(withheld) for x in ("key", "category", "rt")})
    timed_out = read_trials(
        MODEL, export, untimed=["miss", "cr"], deadline=1000, timeouts="untimed"
    )
    pd.testing.assert_frame_equal(rows_of(timed_out).drop(columns="deadline"), expected)
    labels = RECODED["labels"] | {"category": CATEGORIES | {"old_": "miss", "new_": "cr"}}
    raw = RawData(export, columns=RECODED["columns"], labels=labels, untimed=["miss", "cr"])
    pd.testing.assert_frame_equal(rows_of(read_trials(MODEL, raw)), expected)
    with pytest.raises(InputError, match="give --timeouts untimed"):
        read_trials(MODEL, export, untimed=["miss", "cr"], deadline=1000)
    renamed = export.rename(columns={"rt": "resp.rt"}).fillna({"category": CLEAN["category"]})
    lost = read_trials(MODEL, renamed, columns={"rt": "resp.rt"}, untimed="is.na(rt)")
    pd.testing.assert_frame_equal(rows_of(lost), expected)


def test_untimed_categories_of_a_numbered_model():
    model = Model.from_text("a\n1-a\n\nb\n1-b")
    table = CLEAN.assign(tree=[1, 1, 2, 2] * 10, category=[1, 2, 3, 4] * 10)
    expected = (("0", "1"), ("1", "3"))
    assert read_trials(model, table, untimed=[2, 4]).untimed == expected
    assert planned(model, untimed=[1, 3]).trials.untimed == expected
