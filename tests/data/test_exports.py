"""The same trials as labs' programs save them, and tables that are not what they seem."""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow
import pytest

from rtmpt_jax import InputError, Model, inspect
from rtmpt_jax.data import delimited
from rtmpt_jax.data.raw import RawData
from rtmpt_jax.data.reader import Wanted
from rtmpt_jax.data.reading import read_times
from tests.cases import read_trials

MODEL = Model.builtin("detect_guess")
RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "person": np.repeat(["1", "2", "Zoë", "4"], 20),
        "tree": ["target", "target", "lure", "lure"] * 20,
        "category": ["hit", "miss", "cr", "fa"] * 20,
        "rt": 450 + RNG.permutation(600)[:80],
        "lag": [2, 16, np.nan, np.nan] * 20,
    }
)


def read(source, **options):
    return read_trials(MODEL, source, Wanted(["lag"]), **options)


def assert_clean(trials):
    pd.testing.assert_frame_equal(*(t.table.drop(columns="row") for t in (trials, read(CLEAN))))


def with_instructions(table, **cells):
    return pd.concat([pd.DataFrame([cells]), table.astype(object)])


CSV = CLEAN.to_csv(index=False)
EXPORTS = {
    "PsychoPy": (
        with_instructions(CLEAN, person="1", welcome=2.5)
        .assign(rt=lambda t: t["rt"].map(lambda rt: f"[{rt / 1000}]", "ignore"))
        .assign(category=lambda t: t["category"].map("['{}']".format, "ignore"))
        .assign(lag=lambda t: t["lag"].fillna("None"))
        .to_csv(index=False, lineterminator=",\r\n"),
        "utf-8-sig",
    ),
    "jsPsych": (
        with_instructions(CLEAN, person="1", rt=5310)
        .assign(stimulus='<p class="big">a, b</p>\n<p>' + "c" * 200 + "</p>")
        .to_csv(index=False, quoting=1, na_rep="null"),
        "utf-8",
    ),
    "E-Prime": (
        "C:\\data\\merged.emrg\r\n"
        + CLEAN.rename(columns={"person": "Subject"}).to_csv(
            index=False, sep="\t", na_rep="NULL", lineterminator="\r\n"
        ),
        "utf-16",
    ),
    "OpenSesame": (CLEAN.to_csv(index=False, quoting=1, na_rep="None"), "utf-8"),
    "Inquisit": (
        "".join(
            own.to_csv(index=False, sep="\t") for _, own in CLEAN.groupby("person", sort=False)
        ),
        "utf-8",
    ),
    "R": (CLEAN.to_csv(sep=" ", quoting=2, index_label=False, na_rep="NA"), "utf-8"),
    "pandas": (CSV.replace("\n1,", "\n1.0,", 7).replace("hit", "Hit", 3), "utf-8"),
    "Excel": (CLEAN.to_csv(index=False, sep=";", decimal=",", na_rep="#N/A"), "cp1252"),
    "macOS": (CSV.replace("Zoë", unicodedata.normalize("NFD", "Zoë"), 5), "utf-8"),
    "trailing commas": (
        CLEAN.assign(note="ok").to_csv(index_label="n").replace("ok\n", "ok,\n"),
        "utf-8",
    ),
    "a huge cell": (CLEAN.assign(x=["x" * 200_000] + [""] * 79).to_csv(index=False), "utf-8"),
}


@pytest.mark.parametrize("program", EXPORTS)
def test_an_export_gives_the_clean_trials(program, tmp_path):
    text, encoding = EXPORTS[program]
    (tmp_path / "t.csv").write_text(text, encoding=encoding, newline="")
    assert_clean(read(tmp_path / "t.csv"))


def test_sheets_files_folders_and_tables_in_memory(tmp_path):
    (folder := tmp_path / "data").mkdir()
    people = dict(list(CLEAN.groupby("person", sort=False)))
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"about": ["these data"]}).to_excel(book, sheet_name="notes")
        for name, own in people.items():
            own.to_excel(book, sheet_name=name, index=False)
            own.drop(columns="person").to_csv(folder / f"{name}.csv", index=False)
    assert "4 sheets were read" in " ".join(read(tmp_path / "t.xlsx").notes)
    files = [folder / f"{name}.csv" for name in people]
    for source in (tmp_path / "t.xlsx", files, pyarrow.table(CLEAN), CLEAN.to_dict("list")):
        assert_clean(read(source))
    assert len(read(folder).table) == 80
    assert read(folder).table["row"][0] == "2 of 1"
    CLEAN.to_csv(tmp_path / "raw.csv"), CLEAN[:70].to_csv(tmp_path / "trimmed.csv")
    with pytest.raises(InputError, match="trimmed repeats the rows"):
        read([tmp_path / "raw.csv", tmp_path / "trimmed.csv"])


@pytest.mark.parametrize("marks", [[30], [30, 31], [30, 60]])
def test_a_lone_quotation_mark_loses_no_row(marks, tmp_path):
    typed = np.where(np.isin(range(80), marks), "MARK", "no")
    (tmp_path / "t.csv").write_text(
        CLEAN.assign(typed=typed).to_csv(index=False).replace("MARK", '"'), encoding="utf-8"
    )
    with pytest.raises(InputError, match="quotation mark in line 32"):
        read(tmp_path / "t.csv")


@pytest.mark.parametrize("cell", ["1,200", "1 200", "1'200", "1,200,000"])
def test_thousands_are_not_read_as_decimals(cell):
    with pytest.raises(InputError, match="thousands separator in rows 1 "):
        read(CLEAN.assign(lag=["12", cell] * 40))
    assert read(CLEAN.assign(lag=["1,5", "1,125"] * 40)).table["lag"][1] == 1.125


def test_codes_saved_as_floats_match_the_models():
    table = pd.DataFrame({"person": "a", "category": ["0.0", "1.0"], "rt": [500, 600]})
    assert read_trials(Model.from_text("a\n1-a"), table).table["category"].tolist() == ["0", "1"]


RT = CLEAN["rt"]


@pytest.mark.parametrize(
    ("rt", "message"),
    [
        (RT.mask(CLEAN["person"] == "2", RT / 1000), "person 2 seem to be in another unit"),
        (RT.mask(RT.index >= 40, RT / 1000), "another unit"),
        (RT.mask(RT.index < 5, RT / 1000), "person 1 seem"),
        (RT.groupby(CLEAN["person"]).transform("mean"), "the same time on every trial"),
        (RT.mask(RT.index % 8 == 0, 800), "times are exactly 800"),
    ],
)
def test_times_that_cannot_be_what_they_seem(rt, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN.assign(rt=rt))
    with pytest.raises(InputError, match=message):
        read_times(RawData(CLEAN.assign(rt=rt)))


def test_a_coarse_clock_makes_no_pile():
    table = pd.concat([CLEAN] * 50).assign(rt=(400 + RNG.gamma(3, 80, 4000)) // 50 * 50)
    assert len(read(table).table) == 4000


@pytest.mark.parametrize("stamp", [2000, 0, -1, "None"])
def test_stamped_time_outs_are_censored(stamp):
    table = CLEAN.assign(rt=RT.astype(object).mask(RT.index < 6, stamp))
    assert np.isinf(read(table, deadline=2000).table["rt"]).tolist() == [True] * 6 + [False] * 74
    with pytest.raises(InputError, match=r"keep them.*--deadline"):
        read(table)


def test_counts_long_and_wide(tmp_path):
    def counted(source, model=MODEL):
        table = read_trials(model, source, with_times=False).table
        return table.groupby(["person", "category"]).size().tolist()

    trials = CLEAN.sample(60, random_state=0).drop(columns=["rt", "lag"])
    long, expected = trials.value_counts().reset_index(), counted(trials)
    wide = pd.crosstab(trials["person"], trials["category"])
    wide.to_csv(tmp_path / "wide.csv")
    for source in (long, long.rename(columns={"count": "n"}), tmp_path / "wide.csv"):
        assert counted(source) == expected
    wide.to_csv(tmp_path / "wide.txt", sep=" ", index=False, header=["V1", "V2", "V3", "V4"])
    assert counted(tmp_path / "wide.txt", Model.from_text("a\n1-a\n\nb\n1-b")) == expected
    with pytest.raises(InputError, match="count=NAME"):
        counted(long.rename(columns={"count": "total"}))
    with pytest.raises(InputError, match="--counts-only"):
        read_trials(MODEL, long.assign(rt=np.arange(len(long)) + 500))
    with pytest.raises(InputError, match="limit of 2,000,000"):
        counted(long.assign(count=10**9))


def test_too_many_rows_are_refused_before_a_table_is_made(tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text(CSV, encoding="utf-8")
    monkeypatch.setattr(delimited, "MAX_TRIALS", 79)
    monkeypatch.setattr(pd, "DataFrame", None)
    with pytest.raises(InputError, match="limit of 79"):
        read(tmp_path / "t.csv")


def test_files_that_differ_in_their_columns(tmp_path):
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    CLEAN[:40].to_csv(first, index=False)
    CLEAN[40:].rename(columns=str.upper).assign(note="x").to_csv(second, index=False)
    assert_clean(read(tmp_path))
    (tmp_path / "third.xls").touch()
    assert "third.xls could not be read" in " ".join(read(tmp_path).notes)
    CLEAN[40:].rename(columns={"rt": "latency"}).to_csv(second, index=False)
    with pytest.raises(InputError, match="second has no column 'rt'"):
        read(tmp_path, deadline=2000)
    CLEAN.assign(file="all").to_csv(second, index=False)
    with pytest.raises(InputError, match="repeats the rows"):
        read([second, first])


def test_columns_in_the_index(tmp_path):
    indexed = CLEAN.set_index(["person", "tree"])
    indexed.to_parquet(tmp_path / "t.parquet")
    for source in (indexed, tmp_path / "t.parquet", CLEAN.set_index("person")):
        assert_clean(read(source))


def test_a_person_who_was_pasted_twice_is_named():
    assert "twice" not in " ".join(read(CLEAN).notes)
    assert "person 2 seem to be in the table twice" in " ".join(
        read(pd.concat([CLEAN, CLEAN[20:40]])).notes
    )


def test_counts_by_condition_and_totals_are_not_taken_for_trials():
    trials = CLEAN.drop(columns=["rt", "lag"]).assign(block=np.arange(80) // 4 % 2)
    long = trials.value_counts().rename("n").reset_index()
    with pytest.raises(InputError, match="count=n"):
        read_trials(MODEL, long, with_times=False)
    assert len(read_trials(MODEL, long, with_times=False, columns={"count": "n"}).table) == 80
    assert (
        len(read_trials(MODEL, trials.assign(word=range(80), freq=3), with_times=False).table) == 80
    )
    with pytest.raises(InputError, match="Row All holds the totals"):
        read_trials(
            MODEL, pd.crosstab(CLEAN["person"], CLEAN["category"], margins=True), with_times=False
        )


@pytest.mark.parametrize("placeholder", ["-", "new", "None"])
def test_text_on_trials_that_do_not_use_a_covariate_leaves_it_numbers(placeholder):
    table = CLEAN.assign(lag=["2", "16", placeholder, placeholder] * 20)
    assert "Coefficients: do: Intercept, do: lag\n" in inspect(MODEL, table, formulas="do ~ lag")
