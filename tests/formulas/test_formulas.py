import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtmpt_jax import InputError
from rtmpt_jax.analysis.laws import law_formulas
from rtmpt_jax.formulas.columns import require_few_columns
from rtmpt_jax.formulas.groupings import groupings_of
from rtmpt_jax.formulas.predictor import Predictor
from rtmpt_jax.formulas.syntax import parse

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "person": np.repeat(list("pqrs"), 12),
        "item": np.tile(np.arange(12).astype(str), 4),
        "x": np.tile([1.0, 2, 2, 5, 6, 7, 8, 9, 10, 20, 30, 40], 4),
        "f": np.tile(["weak", "strong", "new"], 16),
        "age": np.repeat([20.0, 31, 45, 60], 12),
        "word.length": RNG.normal(size=48),
        "a b": RNG.normal(size=48),
    },
    index=np.arange(48) + 2,
)


def bound(text, rows=ROWS, people_first=False):
    formula = parse(text)
    return Predictor(
        formula, groupings_of([formula]), rows, {}, people_first=people_first, scales={}
    )


def test_columns_are_coded_as_in_r():
    predictor = bound("rt ~ f*log(x) + I(x^2) + word.length + `a b` + (1 + f | subj) + (1 | item)")
    columns = pd.DataFrame(predictor.fixed.fitted, ROWS.index, predictor.fixed.names)
    np.testing.assert_allclose(columns["f[weak]:log(x)"], (ROWS["f"] == "weak") * np.log(ROWS["x"]))
    np.testing.assert_allclose(columns["I(x ^ 2)"], ROWS["x"] ** 2)
    np.testing.assert_allclose(columns[["word.length", "a b"]], ROWS[["word.length", "a b"]])
    assert predictor.person.names == ["Intercept", "f[strong]", "f[weak]"]
    assert bound("rt ~ 0 + f").fixed.names == ["f[new]", "f[strong]", "f[weak]"]
    assert bound("rt ~ f - 1 + (1 | item)").person.names == ["Intercept"]


@pytest.mark.parametrize(
    ("bars", "blocks"),
    [
        ("(x | person)", (2,)),
        ("(1 + x || person)", (1, 1)),
        ("(1|person) + (0 + x|person)", (1, 1)),
    ],
)
def test_bars_say_what_correlates(bars, blocks):
    person = bound(f"rt ~ x + {bars}").person
    assert person.blocks == blocks
    assert (person.transform[0, 1] == 0) == (len(blocks) == 2)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("as.factor(age)", lambda t: [t["age"] == age for age in (31, 45, 60)]),
        ("factor(class)", lambda t: [t["class"] == 1]),
        ("log(x) + I(log(x)^2) + I(log(x)^3)", lambda t: [np.log(t["x"]) ** n for n in (1, 2, 3)]),
        ("I(log(x)^0.5)", lambda t: [np.log(t["x"]) ** 0.5]),
    ],
)
def test_terms_as_r_users_write_them(text, columns):
    rows = ROWS.assign(**{"class": np.arange(48.0) % 2})
    np.testing.assert_allclose(bound(f"rt ~ {text}", rows).fixed.fitted[:, 1:].T, columns(rows))


@pytest.mark.parametrize("coded", ["relevel(f, ref='weak')", 'relevel(f, "weak")'])
def test_a_chosen_reference_level(coded):
    predictor = bound(f"rt ~ {coded} + (1 + f | person)")
    assert predictor.fixed.names == predictor.person.names == ["Intercept", "f[new]", "f[strong]"]
    assert predictor.fixed.at(pd.DataFrame({"f": ["weak", "new"]})).tolist() == [
        [1, 0, 0],
        [1, 1, 0],
    ]
    assert bound("rt ~ relevel(factor(age), 60)").fixed.names[1] == "factor(age)[20]"


@pytest.mark.parametrize("coded", ["C(f, sum)", "C(f, contr.sum)"])
def test_sum_coding_gives_deviations_from_the_mean_of_the_levels(coded):
    fixed, means = bound(f"rt ~ {coded}").fixed, {"new": 1.0, "strong": 5.0, "weak": 9.0}
    assert fixed.names == ["Intercept", "f[S.new]", "f[S.strong]"]
    np.testing.assert_allclose(
        np.linalg.lstsq(fixed.fitted, ROWS["f"].map(means))[0], [5, -4, 0], atol=1e-9
    )


@pytest.mark.parametrize(
    ("brackets", "names", "within"),
    [
        ("(1 | word)", ["item"], ()),
        ("(1 | subj) + (1 | item) + (1 | list)", ["item", "list"], ()),
        ("(1 | person:day)", ["person:day"], ()),
        ("(1 | subject/day)", ["person:day"], ()),
        ("(1 | lab/person)", ["lab"], ("lab",)),
        ("(1 | lab) + (1 | person:lab)", ["lab"], ("lab",)),
        ("(1 | land/lab/person/day)", ["land", "land:lab", "person:day"], ("land", "lab")),
    ],
)
def test_grouping_factors_cross_and_nest_as_in_lme4(brackets, names, within):
    formula = parse(f"rt ~ x + {brackets}")
    assert [grouping.name for grouping in groupings_of([formula])] == ["person", *names]
    assert formula.people_within == within


def test_all_terms_count_toward_the_limit():
    rows = pd.DataFrame({name: np.arange(90).astype(str) for name in "abc"})
    require_few_columns(parse("rt ~ a"), rows)
    with pytest.raises(InputError, match="limit of 100"):
        require_few_columns(parse("rt ~ a + b + c"), rows)


def test_ranks_are_among_items_with_ties_shared():
    fixed = bound("rt ~ rank(-x) + (1 | item)").fixed
    assert fixed.fitted[:4, 1].tolist() == [12, 10.5, 10.5, 9]
    assert fixed.at(pd.DataFrame({"x": [35.0]}))[0, 1] == 1.5


def test_the_prior_does_not_depend_on_units_or_coding():
    def covariance(text, rows):
        basis = bound(text, rows, people_first=True).fixed_basis
        return basis @ basis.T

    plain = covariance("do ~ f * x", ROWS)
    np.testing.assert_allclose(
        covariance("do ~ f * x", ROWS.assign(x=ROWS["x"] * 60 + 1e7)), plain, atol=1e-6
    )
    np.testing.assert_allclose(covariance("do ~ 0 + f + x + f:x", ROWS), plain, atol=1e-9)
    np.testing.assert_allclose(covariance("do ~ C(f, sum) * x", ROWS), plain, atol=1e-9)
    levels = covariance("do ~ f", ROWS)
    np.testing.assert_allclose(np.diag(levels)[:3] + levels[0, 0] - 2 * levels[0, :3], [0, 4, 4])


def test_cells_are_levels_few_values_or_quantiles():
    predictor = bound("do ~ f + x + age")
    assert predictor.within_people == ["f", "x"]
    assert list(predictor.cells(["f"]).index) == ["[new]", "[strong]", "[weak]"]
    assert list(predictor.cells(["x"]).index) == ["[x=2]", "[x=8]", "[x=30]"]
    assert predictor.cells(["f", "age"]).index[1] == "[new, age=31]"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rt ~ x + I(2*x)", r"cannot identify the term I\(2 \* x\)"),
        ("rt ~ age + person", "cannot identify the term person"),
        ("rt ~ age + (1 + age | person)", "term age by person"),
        ("rt ~ log(x - 1)", r"log\(x - 1\) has no finite value in rows 2 \('1.0'\), 14"),
        ("rt ~ log(f)", "needs numbers"),
        ("rt ~ 0 + x", r"write factor\(x\)"),
        ("rt ~ x^2", r"I\(x\^2\)"),
        ("rt ~ x + 1 | item", "brackets of its own"),
        ("rt ~ (1 | item + f)", "after the bar comes a column"),
        ("rt ~ (1 | person/)", "after the bar comes a column"),
        ("rt ~ relevel(f, 'old')", "no level 'old'"),
        ("rt ~ C(x, sum)", r"Write factor\(x\)"),
        ("rt ~ C(f, helmert)", r"as C\(f, sum\)"),
        ("rt ~ C(f, sum) + x:relevel(f, 'new')", "one coding"),
        ("rt ~ (x + f)**99999999", "too many"),
        ("rt ~ y", "no column 'y'"),
        ("x + f", "one '~'"),
        ("rt ~ .", "Name them"),
        ("rt ~ x + * f", "unmatched bracket, or"),
        ("rt ~ x + (1 | person) + (1 + x | person)", "one bracket"),
        ("rt ~ " + ":".join(["(a+b+c+d+e+g)"] * 8), "too many"),
    ],
)
def test_errors_name_the_term(text, message):
    with pytest.raises(InputError, match=message):
        bound(text)


@pytest.mark.parametrize(
    "term",
    [
        "open('{}', 'w')",
        "I(open('{}', 'w'))",
        "{{open('{}', 'w')}}",
        "log(x.to_csv('{}'))",
        "x.to_csv('{}')",
    ],
)
def test_a_formula_runs_no_code(term, tmp_path):
    with pytest.raises(InputError):
        bound("rt ~ " + term.format(tmp_path / "made"))
    assert not (tmp_path / "made").exists()


PARTS = [
    "x",
    "f",
    "1",
    "0",
    "log(",
    "rank(",
    "factor(",
    "(",
    ")",
    *"++*:-|^/`~.",
    " person",
    " item",
]


@given(st.lists(st.sampled_from(PARTS), max_size=10))
def test_any_text_gives_columns_or_an_input_error(parts):
    try:
        predictor = bound("rt ~ " + "".join(parts))
    except InputError:
        return
    assert np.linalg.matrix_rank(predictor.fixed_basis) == len(predictor.fixed.names)


def test_the_four_laws():
    forms = law_formulas("rt ~ x + xx + (1 + x | person)", "x", "largest")
    assert forms["power_in_rank"] == "rt ~ log(rank(-x)) + xx + (1 + log(rank(-x)) | person)"
    with pytest.raises(InputError, match="as it is"):
        law_formulas("rt ~ log(x)", "x", "largest")
