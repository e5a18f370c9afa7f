"""Regressions with other distributions, formulas on shift and shape, deadlines and groupings."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import rtmpt_jax as rtmpt
from rtmpt_jax.cli.main import app
from rtmpt_jax.devices.calls import once
from rtmpt_jax.devices.choice import open_cores
from rtmpt_jax.models.bound import observed_data
from rtmpt_jax.models.regression import BoundRegression
from rtmpt_jax.samplers.engine import key_for
from tests.cases import SCIPY_LAWS, mean_rt

FORMULAS = [
    "rt ~ cond + (1 | lab/person) + (1 | word) + (1 | person:day)",
    "shift ~ cond",
    "shape ~ cond + (1 | word)",
]
DESIGN = pd.MultiIndex.from_product(
    [["A", "B"], [1, 2], [1, 2], ["a", "b"], range(10)],
    names=["lab", "person", "day", "cond", "word"],
).to_frame(index=False)
TRUTH = rtmpt.Truth(
    {"Intercept": 1.2, "cond[b]": -0.2, "shift[a]": 300, "shift[b]": 340, "shape": 1.5}
    | {"shape: cond[b]": 0.2, "contaminants": 0.1},
    sds={"*": 0.2, "shift": 20},
    item_sds={"*": 0.1, "Intercept by lab": 0.3},
)


def evaluate(target, key, population, data):
    state = target.draw_state(key, population, data)
    position, values = target.position(state, data), state.values
    steps = 1e-6 * jax.numpy.eye(len(position))
    up, down = jax.lax.map(
        lambda step: target.log_density(position + step, data), jax.numpy.vstack([steps, -steps])
    ).reshape(2, -1)
    slopes = target.approximate_gradient(position, data), (up - down) / 2e-6
    return (
        values,
        target.report(values, data),
        target.pointwise(values, data).log_likelihood,
        slopes,
    )


def law_of(name, draw, rows, words=None):
    """From the terms as the summary has them."""

    def at(variable, axis, labels):
        return draw[variable].sel({axis: list(labels)}).to_numpy()

    is_b, person = (rows["cond"] == "b").to_numpy(), rows["person"]
    words = at("word_effect", "word_level", rows["word"]) if words is None else words
    log_rate = (
        at("person_coefficient", "person", person)[0]
        + draw["coefficient"].sel(term="cond[b]").item() * is_b
    )
    if "day" in rows:
        log_rate += at("person:day_effect", "person:day_level", person + ":" + rows["day"])[0]
    shape, shift = (
        np.choose(is_b, at(f"person_{x}", "person", person)) for x in ("shape", "shift")
    )
    return SCIPY_LAWS[name](shape * np.exp(words[1]), shift / 1000, np.exp(-log_rate - words[0]))


@pytest.mark.usefixtures("unoptimised")
@pytest.mark.parametrize(("name", "timeouts"), [("wald", "recorded"), ("weibull", "unrecorded")])
def test_every_option_together_against_scipy(name, timeouts):
    options = {"distribution": name, "contaminants": True, "deadline": 900, "timeouts": timeouts}
    table = rtmpt.simulate(FORMULAS, TRUTH, plan=DESIGN, **options)
    assert table["rt"].isna().any() == (timeouts == "recorded")
    bound = BoundRegression.read(FORMULAS, table.sample(frac=1, random_state=0), **options)
    assert "the 2 IDs are 4 people" in " ".join(bound.trials.notes)
    with open_cores() as cpu:
        arguments = key_for(1), bound.population(TRUTH), observed_data(bound, cpu)
        values, reported, found, slopes = once(cpu, evaluate, bound.target, *arguments)
    np.testing.assert_allclose(*slopes, rtol=0.01, atol=0.02)

    one = bound.estimands.dataset({key: x[None, None] for key, x in reported.items()})
    draw, rows = one.isel(chain=0, draw=0), bound.trials.table.iloc[bound.order]
    law, junk, rt = law_of(name, draw, rows), stats.lognorm(2), rows["rt"].to_numpy()
    rate = draw["person_contaminants"].sel(person=list(rows["person"])).to_numpy()
    late = (1 - rate) * law.sf(0.9) + rate * junk.sf(0.9)
    density = (1 - rate) * law.pdf(rt) + rate * junk.pdf(rt)
    expected = np.where(rt < np.inf, density / (1 - late if timeouts == "unrecorded" else 1), late)
    past_the_onset = rt > law.support()[0] + 0.08
    assert past_the_onset.mean() > 0.7
    np.testing.assert_allclose(found[past_the_onset], np.log(expected[past_the_onset]), atol=1e-7)

    new = pd.DataFrame({"person": ["B:1"], "cond": ["b"]})
    rate_sd, shape_sd = draw["sd_word"].to_numpy()
    rate_sd = np.hypot(rate_sd, draw["sd_person:day"].item())
    z = stats.norm.ppf((np.arange(300) + 0.5) / 300)
    mean = law_of(name, draw, new, [rate_sd * z[:, None], shape_sd * z]).mean().mean()
    named = bound.schema.named(jax.tree.map(lambda x: x[None, None], values))
    assert mean_rt(bound, named, new).item() == pytest.approx(1000 * mean, rel=1e-4)


@pytest.fixture(scope="module")
def shifted(tmp_path_factory):
    """Log-normal times that are 40 ms later in one condition, and not made by the package."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("shifted")
    table = pd.DataFrame({"person": np.repeat(range(8), 120), "cond": ["a", "b"] * 480})
    shift = rng.normal(300, 30, 8)[table["person"]] + 40 * (table["cond"] == "b")
    rt = shift + rng.lognormal(np.log(150) + rng.normal(0, 0.2, 8)[table["person"]], 0.7)
    table.assign(rt=rt.where(rt < 800)).to_csv(folder / "times.csv", index=False)
    options = "--distribution", "lognormal", "--deadline", "800", "--no-contaminants"
    formulas = "--formula", "rt ~ cond", "--formula", "shift ~ cond"
    command = [
        "regress",
        str(folder / "times.csv"),
        *formulas,
        *options,
        "--out",
        str(folder / "fit"),
    ]
    assert CliRunner().invoke(app, command).exit_code == 0
    return rtmpt.load(folder / "fit")


def test_an_effect_on_the_shift_is_found_there_and_not_on_the_scale(shifted):
    coefficient = shifted.posterior["coefficient"]
    for draws, true, most_sd in [
        (coefficient.sel(term="shift: cond[b]"), 40, 8),
        (coefficient.sel(term="cond[b]"), 0, 0.1),
        (shifted.posterior["shape"], 0.7, 0.08),
    ]:
        assert abs(draws.mean() - true) < 4 * draws.std() < 4 * most_sd
    assert "the shift rises" in shifted.verdict()
    difference = rtmpt.contrast(shifted, {"shift[b]": 1, "shift[a]": -1})["median"].item()
    assert difference == pytest.approx(coefficient.sel(term="shift: cond[b]").median())


def test_such_a_fit_is_reported_simulated_from_and_summed_by_person(shifted, tmp_path):
    page = rtmpt.write_report(shifted, tmp_path / "report.html").read_text(encoding="utf-8")
    assert "shifted-log-normal regression" in page
    again = rtmpt.simulate(shifted)
    assert 0 < again["rt"].isna().mean() < 0.15
    assert again["rt"].median() == pytest.approx(shifted.trials["rt"].median(), rel=0.15)
    by_trial = rtmpt.log_likelihood(shifted, 10)[0].to_pandas().T
    sums = by_trial.groupby(shifted.trials["person"]).sum()
    np.testing.assert_allclose(rtmpt.log_likelihood(shifted, 10, by="person")[0].T, sums, rtol=1e-5)


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (["rt ~ cond", "scale ~ cond"], {}, "one formula for the column of times"),
        (["shift ~ cond", "shift ~ day"], {}, "at most one for each of shape, shift"),
        ("rt ~ cond", {"distribution": "gamma"}, "weibull, lognormal, wald"),
        ("contaminants ~ cond", {"contaminants": False}, "the model is to have none"),
        ("rt ~ (1 | person) + (1 | person:lab)", {}, "cannot be told from the person"),
        ("rt ~ cond", {"deadline": 0.9}, "anywhere near the deadline"),
    ],
)
def test_errors_name_the_cause(formulas, options, message):
    table = DESIGN[DESIGN["lab"] == "A"].assign(rt=400.0 + 7 * np.arange(80) % 81)
    with pytest.raises(rtmpt.InputError, match=message):
        BoundRegression.read(formulas, table, **options)


def test_a_covariate_may_be_called_group():
    table = pd.DataFrame({"person": np.repeat(range(4), 5), "rt": 400.0 + np.arange(20) ** 2})
    bound = BoundRegression.read("rt ~ group", table.assign(group=np.repeat(["old", "young"], 10)))
    assert bound.predictors.groups == ["all"]
    assert "group[young]" in bound.predictors.coefficient_labels
