from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import rtmpt_jax as rtmpt
from tests import reference

pytestmark = pytest.mark.usefixtures("unoptimised")
FUNCTIONS = [
    (rtmpt.path_log_density, reference.log_density),
    (rtmpt.path_log_cdf, reference.log_cdf),
]


def hard_cases(count, seed):
    """Ties, clusters at every distance, extreme rates, both tails and heavy truncation."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        rates = np.exp(rng.normal(2.3, rng.choice([0.5, 1, 3]), rng.integers(0, 8))).clip(0.05, 3e4)
        for i in range(1, len(rates)):
            if rng.random() < 0.5:
                rates[i] = rates[i - 1] * (1 + rng.choice([0, 1]) * 10 ** rng.uniform(-13, 0))
        mean, sd = rng.uniform(0.05, 0.8), np.exp(rng.uniform(np.log(0.02), np.log(0.3)))
        rt = rng.choice([rng.uniform(0.003, mean), mean + rng.exponential(0.5), rng.uniform(3, 30)])
        yield rt, rates, mean, sd


def as_arrays(cases):
    rt, rates, mean, sd = zip(*cases, strict=True)
    padded = [np.pad(r, (0, 7 - len(r)), constant_values=np.inf) for r in rates]
    return np.array(rt), np.array(padded), np.array(mean), np.array(sd)


@pytest.fixture(scope="module")
def table():
    table = pd.read_csv(Path(__file__).with_name("path_density.csv"), dtype={"rates": str})
    return table.assign(rates=[np.array(text.split(), float) for text in table["rates"].fillna("")])


def test_reference_rows(table):
    arrays = as_arrays(table[["rt", "rates", "motor_mean", "motor_sd"]].to_numpy())
    assert np.abs(rtmpt.path_log_cdf(*arrays) - table["log_cdf"]).to_numpy().max() < 1e-6
    for edges, rows in table.groupby(table["rates"].map(len)):  # unpadded: the closed form runs
        rates = np.stack(rows["rates"].to_list()).reshape(len(rows), edges)
        values = rtmpt.path_log_density(rows["rt"], rates, rows["motor_mean"], rows["motor_sd"])
        np.testing.assert_allclose(values, rows["log_density"], atol=1e-6, rtol=0)


@pytest.mark.parametrize(("ours", "exact"), FUNCTIONS)
def test_hard_cases(ours, exact):
    cases = list(hard_cases(150, seed=1))
    expected = [float(exact(*case)) for case in cases]
    np.testing.assert_allclose(ours(*as_arrays(cases)), expected, atol=1e-7, rtol=0)


@pytest.mark.parametrize(("ours", "exact"), FUNCTIONS)
def test_gradients(ours, exact, float64):
    cases = list(hard_cases(25, seed=2))
    by_rt, by_rates, by_mean, by_sd = jax.grad(lambda a: ours(*a).sum())(as_arrays(cases))
    assert np.isfinite(by_rates).all()
    for i, case in enumerate(cases):
        found = [by_rt[i], *by_rates[i, : len(case[1])], by_mean[i], by_sd[i]]
        np.testing.assert_allclose(found, reference.gradient(exact, *case), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("rates", [[], [6.0, 6.0, 6.000001], [3.0, 40.0, 900.0]])
def test_it_is_the_distribution_of_simulated_times(rates):
    mean, sd, rng = 0.15, 0.1, np.random.default_rng(3)
    grid = np.linspace(1e-12, 12, 6001)
    density = np.exp(rtmpt.path_log_density(grid, rates, mean, sd))
    assert integrate.simpson(density, x=grid) == pytest.approx(1, abs=1e-7)
    times = stats.truncnorm(-mean / sd, np.inf, mean, sd).rvs(len(grid), rng)
    times += sum(rng.exponential(1 / rate, len(grid)) for rate in rates)
    cdf = np.exp(rtmpt.path_log_cdf(times, rates, mean, sd))
    assert stats.kstest(cdf, "uniform").pvalue > 1e-3
    np.testing.assert_allclose(cdf + np.exp(rtmpt.path_log_survival(times, rates, mean, sd)), 1)


def test_outside_the_support():
    values = rtmpt.path_log_density([-1, 0, np.inf, 1], [[5.0], [5.0], [5.0], [-5.0]], 0.4, 0.1)
    np.testing.assert_array_equal(values, [-np.inf, -np.inf, -np.inf, np.nan])


def test_float32_tracing_is_refused():
    with pytest.raises(TypeError, match="enable_x64"):
        jax.jit(rtmpt.path_log_density)(0.5, np.ones(1), 0.4, 0.1)
