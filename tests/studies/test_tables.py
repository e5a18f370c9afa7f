import arviz_stats
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rtmpt_jax import InputError, Truth
from rtmpt_jax.analysis.criteria import mode_weights
from rtmpt_jax.studies import plots, summaries, tables
from rtmpt_jax.studies.sizing import sizes_for
from rtmpt_jax.studies.spec import read_spec
from rtmpt_jax.target import Pointwise
from tests.cases import EXPERIMENTS, SMALL, SMALL_TRUTH

BASE = {"model": SMALL, "truth": SMALL_TRUTH, "design": {"people": 3, "trials": 10}}
COUNT = len(read_spec(BASE).conditions[0].followed)


def gaussian_fits(datasets, true=0.0, bias=0.0, sd=1.0, count=COUNT):
    """Fits whose median is Normal(true + bias, 1), and whose posterior claims ``sd``."""
    rng = np.random.default_rng(0)
    median = true + bias + rng.normal(size=(datasets, count))
    arrays = {"true": np.full_like(median, true), "median": median, "sd": np.full_like(median, sd)}
    arrays["rank"] = rng.binomial(summaries.RANK_DRAWS, stats.norm.cdf(true, median, sd))
    for percent in (50, 95):
        low, high = stats.norm.interval(percent / 100, median, sd)
        inside = (low < true) & (true < high)
        arrays |= {f"low_{percent}": low, f"high_{percent}": high, f"inside_{percent}": inside}
    return pd.DataFrame({name: list(values) for name, values in arrays.items()}).assign(condition=0)


def test_recovery_figures_and_their_errors():
    result = tables.recovery(read_spec(BASE), gaussian_fits(2000, true=5, bias=1))
    table, cover = result["recovery"], 100 * (stats.norm.cdf(0.96) - stats.norm.cdf(-2.96))
    for name, expected, error in [
        ("estimate", 6, 0.0224),
        ("se", 1, 0.0158),
        ("cover_95", cover, 0.84),
    ]:
        assert (np.abs(table[name] - expected) < 4 * error).all()
        np.testing.assert_allclose(table[f"{name}_mcse"], error, rtol=0.15)


@pytest.mark.parametrize(
    ("flaw", "passes"), [({}, True), ({"bias": 0.4}, False), ({"sd": 0.6}, False)]
)
def test_calibration_tells_right_from_wrong(flaw, passes):
    fits = gaussian_fits(400, **flaw)
    result = tables.calibration(read_spec(BASE), fits)
    assert (result["calibration"]["uniform"] == passes).all()
    assert len(plots.figures("calibration", result, fits)["calibration"].axes) > 10


def test_power():
    spec = read_spec(BASE | {"kind": "power", "contrast": {"d in a": 1, "d in b": -1}})
    assert spec.conditions[0].followed["weight"].tolist() == [1, -1]
    fits = gaussian_fits(2000, true=1.96, count=1)
    result = tables.power(spec, fits)
    row = result["power"].iloc[0]
    assert abs(row["power"] - 50) < 4 * row["power_mcse"]
    assert (row["people"], row["width"]) == (6, pytest.approx(3.92, abs=1e-3))
    assert plots.figures("power", result, fits)["power"].axes[0].lines


def test_mimicry():
    rivals = {"free": SMALL, "also": SMALL}
    spec = read_spec(
        {"kind": "mimicry", "models": rivals} | {k: BASE[k] for k in ("truth", "design")}
    )
    scores = {"dic": [10, 12, 20, 19, 5, 8], "loo": [3, 1, 3, 1, 3, 1]}
    fits = pd.DataFrame(scores).assign(
        condition=0,
        dataset=[0, 0, 1, 1, 2, 2],
        fitted=list(rivals) * 3,
        dic_reliable=True,
        loo_reliable=True,
    )
    result = tables.mimicry(spec, fits)
    assert result["mimicry"]["wins"].tolist() == [2, 1, 0, 3]
    np.testing.assert_allclose(result["mimicry"]["behind"], [0, 4 / 3, 0, -2])
    assert len(plots.figures("mimicry", result, fits)["mimicry"].axes[0].patches) == 2
    failed = tables.mimicry(spec, fits.assign(dic_reliable=fits.index > 0, loo_reliable=False))
    assert failed["mimicry"]["wins"].tolist() == [1, 1, 0, 0]
    assert failed["mimicry"]["unranked"].tolist() == [1, 1, 3, 3]
    assert plots.figures("mimicry", failed, fits)


@pytest.mark.usefixtures("float64")
def test_criteria_on_a_normal_mean():
    """With a flat prior and unit variance, both criteria are known exactly. The mean's sign is not
    identified, so there are two modes, between which the fit is very bad."""

    class Normal:
        def parameters(self, position, data):
            return {"mean": position[0]}

        def pointwise(self, parameters, data):
            return Pointwise(-((data - abs(parameters["mean"])) ** 2 + np.log(2 * np.pi)) / 2, None)

        def plug_in(self, draws, weights, data):
            return {"mean": weights @ draws["mean"]}

    rng, n = np.random.default_rng(0), 30
    data = rng.normal(5, size=n)
    draws = stats.norm.ppf((np.arange(500) + 0.5) / 500, data.mean(), n**-0.5)[:, None]
    found = summaries.criteria(Normal(), np.r_[draws, -draws], mode_weights([500, 500]), data)
    assert found["dic_reliable"]
    left_out = stats.norm.logpdf(data, (data.sum() - data) / (n - 1), np.sqrt(n / (n - 1)))
    assert found["dic"] == pytest.approx(
        2 - 2 * stats.norm.logpdf(data, data.mean()).sum(), abs=0.02
    )
    assert found["loo"] == pytest.approx(-2 * left_out.sum(), abs=0.05)
    skewed = np.sort(rng.gamma(2, size=(3, 1000)))
    np.testing.assert_allclose(summaries._hdi(skewed, 0.95).T, arviz_stats.hdi(skewed, prob=0.95))


def test_unlisted_correlations_are_independent_given_the_rest():
    means = {"d": 0.5, "*": 100}
    pairs = [("d", "d-", 0.8), ("d-", "d+", -0.5)]
    factor = Truth(means, 1.0, person_correlations=pairs).person_factor(SMALL.parameters)
    np.testing.assert_allclose((factor @ factor.T)[0], [1, 0.8, -0.4, 0], atol=1e-9)
    impossible = [("d", "d-", 0.9), ("d-", "d+", 0.9), ("d", "d+", -0.9)]
    with pytest.raises(InputError, match="No population"):
        Truth(means, 1.0, person_correlations=impossible).person_factor(SMALL.parameters)
    with pytest.raises(InputError, match="change the sign"):
        Truth(means, 1.0, pairs)


def test_the_papers_design():
    spec = read_spec(EXPERIMENTS / "recovery.toml")
    assert len(spec.conditions[0].source.order) == 7560
    tiny, small, large = (sizes_for(spec, 2000, int(size), None) for size in (1e6, 6e9, 6e10))
    assert (tiny.width, tiny.capacity) == (1, 1)
    assert 16 <= small.width < large.width == 256
    assert sizes_for(spec, 10, int(6e10), 32)[:2] == (10, 10)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dataset": 3}, "no key 'dataset'"),
        ({"truth": "prior", "priors": "paper"}, "too vague"),
        ({"truth": {"means": {}, "correlations": [["d", "d+", 0.5]]}}, "person_correlations"),
        ({"truth": {"means": {"d": 0.5}}}, "lacks a value for d-"),
        ({"truth": {"means": {"*": 100}}}, "true d cannot be 100"),
        ({"design": {"people": 3, "trials": {"x": 2}}}, "trees are t"),
        ({"kind": "power", "contrast": {"d": 1}}, "'d in a'"),
    ],
)
def test_bad_specs(change, message):
    with pytest.raises(InputError, match=message):
        read_spec(BASE | change)
