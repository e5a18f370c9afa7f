"""Wald and diffusion times against reference rows, time-domain series and their own draws."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import rtmpt_jax as rtmpt
from rtmpt_kernels.times import diffusion, motor

pytestmark = pytest.mark.usefixtures("float64")
ROWS = pd.read_csv(Path(__file__).with_name("first_passage_density.csv"), dtype=str)
NO_TIME = {
    "wald": {"threshold": 1e-12, "drift": 1e3},
    "diffusion": {"threshold": 1e-4, "drift": 0, "start": 1 - 1e-9, "plus": 1},
}


def reference(process_times, motor_times):
    rows = ROWS[(ROWS["process_times"] == process_times) & (ROWS["motor_times"] == motor_times)]
    given = {
        name: rows[name].str.split(expand=True).astype(float).fillna(filler).to_numpy()
        for name, filler in NO_TIME[process_times].items()
    }
    numbers = rows[["motor_mean", "motor_sd", "rt", "log_density", "log_cdf"]].astype(float)
    return given | dict(numbers.iloc[:, :2].dropna(axis=1).items()), numbers


@pytest.mark.parametrize("kinds", ROWS.groupby(["process_times", "motor_times"]).groups, ids=str)
def test_reference_rows(kinds):
    given, rows = reference(*kinds)
    time = rtmpt.path_time(*kinds, **given)
    np.testing.assert_allclose(time.log_density(rows["rt"]), rows["log_density"], atol=1e-6, rtol=0)
    np.testing.assert_allclose(time.log_cdf(rows["rt"]), rows["log_cdf"], atol=1e-6, rtol=0)


def test_gradients_with_and_without_drift():
    given, rows = reference("diffusion", "student")
    given = {name: np.asarray(x) for name, x in given.items()} | {"rt": rows["rt"].to_numpy()}
    plus, real = given.pop("plus"), given["threshold"] > 1e-3
    assert ((given["drift"] == 0) & real).any()

    def log_density(values):
        values = dict(values)
        rt = values.pop("rt")
        return rtmpt.path_time("diffusion", "student", plus=plus, **values).log_density(rt)

    slopes, rng = jax.jit(jax.grad(lambda x: log_density(x).sum()))(given), np.random.default_rng(0)
    for name, values in given.items():
        step = 1e-4 * rng.normal(size=values.shape) * (real if values.ndim == 2 else 1)
        ahead, behind = (log_density(given | {name: values + s}) for s in (step, -step))
        change = (slopes[name] * step).reshape(len(step), -1).sum(1)
        np.testing.assert_allclose(change, (ahead - behind) / 2, rtol=1e-3, atol=2e-8, err_msg=name)


def test_survival_far_into_both_tails():
    """Of a Wald and an exponential, by SciPy."""
    rt, wald = np.array([0.02, 0.3, 1.0, 8.0, 30.0]), stats.invgauss(1 / 3.2, scale=0.64)
    expected = [
        wald.sf(t)
        + integrate.quad(lambda u, t=t: wald.pdf(u) * np.exp((u - t) / 0.1), 0, t, epsabs=0)[0]
        for t in rt
    ]
    time = rtmpt.path_time("wald", threshold=0.8, drift=4, motor_mean=0.1)
    np.testing.assert_allclose(time.log_survival(rt), np.log(expected), atol=1e-6, rtol=0)
    np.testing.assert_array_equal(time.log_survival([0, -1, np.inf, 0, 0]), [0, 0, -np.inf, 0, 0])


def test_an_exponential_motor_time_has_the_closed_form():
    rt, time = (
        np.array([1e-3, 0.2, 5]),
        rtmpt.path_time("exponential", "exponential", rates=[5, 5], motor_mean=0.2),
    )
    np.testing.assert_allclose(
        time.log_density(rt), stats.gamma.logpdf(rt, 3, scale=0.2), atol=1e-5
    )


def plus_density(t, threshold, drift, start):
    k = np.arange(1, 400)[:, None] * np.pi
    modes = k * np.sin(k * (1 - start)) * np.exp(-(k**2) * t / (2 * threshold**2))
    return np.exp(drift * threshold * (1 - start) - drift**2 * t / 2) * modes.sum(0) / threshold**2


@pytest.mark.parametrize(
    "node", [(1.2, 0.0, 0.5), (0.6, -4.0, 0.9), (2.0, 0.05, 0.1), (1.0, 9.0, 0.4)]
)
def test_a_diffusions_chance_mean_and_draws(node):
    t = node[0] ** 2 * np.geomspace(1e-4, 8, 4000)
    density = plus_density(t, *node)
    cdf = integrate.cumulative_simpson(density, x=t, initial=0)
    arrays = tuple(map(np.float64, node))
    assert np.exp(diffusion.log_probability(arrays)) == pytest.approx(cdf[-1], rel=1e-7)
    mean = integrate.simpson(t * density, x=t) / cdf[-1]
    assert diffusion.mean_time(arrays) == pytest.approx(mean, rel=1e-7)
    draw = jax.jit(diffusion.Diffusion().draw)
    draws = draw(jax.random.key(0), tuple(np.full(20_000, x) for x in node))
    assert stats.kstest(draws, lambda x: np.interp(x, t, cdf / cdf[-1])).pvalue > 0.001


def test_draws_of_a_truncated_student():
    share, law = np.array([1e-9, 0.01, 0.5, 0.999]), stats.t(10, 0.05, 0.1)
    found = motor.Student().at_share_later(share, np.float64(0.05), np.float64(0.1))
    np.testing.assert_allclose(found, law.isf(share * law.sf(0)), atol=1e-5)


def test_the_peers_densities(shared):
    rows = pd.read_csv(shared / "reference/diffusion_peer_density.csv")
    model = rtmpt.Model.from_file(shared / "models/detect_guess.mdl").restrict("do = dn")
    theirs = {"threshold": "a", "drift": "nu", "start": "omega"}
    given = {
        f"{ours}[{p}]": rows[f"{name}_{p}"] for ours, name in theirs.items() for p in ("dn", "g")
    }
    given |= dict.fromkeys(("motor[0]", "motor[1]"), rows["gamma"])

    def log_density():
        law = rtmpt.RTMPT(
            model, rows["category"] // 2, given, rows["sigma"], process_times="diffusion"
        )
        return law.log_prob(np.c_[rows["category"], rows["rt"] / 1000])

    np.testing.assert_allclose(jax.jit(log_density)(), rows["loglik"], atol=2e-4, rtol=0)


def test_a_path_names_what_it_takes():
    with pytest.raises(rtmpt.InputError, match="threshold, drift, motor_mean, not"):
        rtmpt.path_time("wald", threshold=1, drift=2, motor_mean=0.1, motor_sd=0.1)
