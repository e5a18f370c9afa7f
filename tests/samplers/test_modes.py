"""The whole run loop on a target with two modes of known mass."""

from dataclasses import replace

import arviz_stats
import jax
import numpy as np
import pandas as pd
import pytest

from rtmpt_jax.devices.batches import Batches
from rtmpt_jax.devices.calls import complete
from rtmpt_jax.devices.pools import fetch
from rtmpt_jax.devices.programs import Programs
from rtmpt_jax.estimands import Selection
from rtmpt_jax.results import sampling
from rtmpt_jax.results.draws import Outcome
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.convergence import Goal
from rtmpt_jax.samplers.engine import Engine
from rtmpt_jax.samplers.modes import Mode
from rtmpt_jax.samplers.run import Run, Runner, joined
from rtmpt_jax.storage import netcdf
from tests.toys import Toy

pytestmark = pytest.mark.usefixtures("unoptimised")


@pytest.mark.parametrize("seed", [1, 2])
def test_modes_are_weighed_by_mass_and_not_height(seed):
    fit = Fit.sampled(Toy(0.25), Settings(seed), progress=False)
    modes = fit.modes().query("name == 'first'")
    np.testing.assert_allclose(modes["median"], [1.5, -1.5], atol=0.03)
    error = np.hypot(*modes["log_mass_error"])
    assert error < 0.5
    assert abs(np.log(modes["mass"].iloc[0] / modes["mass"].iloc[1] / 3)) < 4 * error
    assert (fit.posterior["x"][..., 0] < 0).mean() == pytest.approx(
        modes["mass"].iloc[1], abs=0.002
    )
    assert fit.converged
    assert "2 different explanations" in fit.verdict()


def test_a_light_mode_is_listed_and_not_sampled():
    fit = Fit.sampled(Toy(1e-4), Settings(), progress=False)
    modes = fit.modes().query("name == 'first'")
    assert modes["sampled"].tolist() == [True, False]
    assert abs(np.log(modes["mass"].iloc[1] / 1e-4)) < 4 * modes["log_mass_error"].iloc[1]
    assert (fit.posterior["x"][..., 0] > 0).all()


def test_a_modest_goal_is_checked_early():
    fit = Fit.sampled(Toy(1e-4), Settings(ess=100, r_hat=1.1), progress=False)
    assert fit.draws.length == 150
    assert fit.summary()["ess_bulk"].min() >= 100
    assert fit.extend(progress=False).draws.length % 250 == 0


def test_a_chain_that_does_not_move_is_not_converged():
    fit = Fit.sampled(Toy(1e-4), Settings(), progress=False)
    assert not fit.run.stuck
    for chunk in fit.run.modes[0].chunks:
        chunk.statistics.acceptance[2] = 0
    stuck = replace(fit, draws=fit.draws._replace(outcome=Outcome.of(fit.run)))
    assert not stuck.converged
    assert stuck.verdict().startswith("NOT CONVERGED")


def test_a_run_that_diverges_is_not_converged_and_mends_itself():
    fit = Fit.sampled(Toy(1e-4), Settings(), progress=False)
    (mode,) = fit.run.modes
    coarse = mode.tuning._replace(step_size=2.2 * mode.tuning.step_size, steps=20.0)
    run = fit.run._replace(modes=[mode._replace(tuning=coarse, chunks=[])], iterations=0, easings=9)
    short = Fit.sampled(fit.bound, Settings(max_iterations=1), (run, []), progress=False)
    assert not short.converged
    assert "of the trajectories diverged (at most 1%)" in short.verdict()
    mended = short.extend(progress=False)
    assert (mended.converged, mended.divergences, mended.run.halvings) == (True, 0, 1)


def test_a_hopeless_run_is_given_up_until_it_is_extended():
    mode = Mode(None, None, None, [None] * 20)
    run = Run([mode], [], 0, thin=2, iterations=3000, retunings=2, r_hat=1.6)
    goal = Goal(None, None, 400, 1.01, 10_000)
    assert run.finished(goal)
    assert not run.finished(goal._replace(least_iterations=6000))
    assert not run._replace(r_hat=1.1).finished(goal)
    assert not run._replace(retunings=1).finished(goal)


def test_several_modes_are_stored_whole(tmp_path):
    for mass in (0.25, 1e-4):
        fit = Fit.sampled(Toy(mass), Settings(), progress=False)
        fit.save(tmp_path / "fit.nc")
        with netcdf.read(tmp_path / "fit.nc", "fit") as contents:
            loaded = Fit.restore(fit.bound, contents)
        assert len(fit.modes()["mode"].unique()) == 2
        assert repr(loaded) == repr(fit)
        pd.testing.assert_frame_equal(loaded.modes(), fit.modes())


def test_a_single_fit_on_a_gpus_path_keeps_its_checkpoint_and_extends(tmp_path, monkeypatch):
    def in_batches(device, cpu):
        return Batches(Programs(device), width=1, capacity=1, memory=1e9)

    monkeypatch.setattr(sampling, "for_one_fit", in_batches)
    options = {"checkpoint": tmp_path / "run.nc", "progress": False}
    fit = Fit.sampled(Toy(0.25), Settings(), **options)
    assert fit.converged
    np.testing.assert_allclose(
        fit.modes().query("name == 'first'")["median"], [1.5, -1.5], atol=0.03
    )
    assert Fit.sampled(Toy(0.25), Settings(), **options).posterior.equals(fit.posterior)
    assert fit.extend(progress=False).draws.length > fit.draws.length


def test_in_one_batch_each_posterior_gets_its_own_modes_and_a_broken_one_costs_only_itself():
    """Some have two modes, some one, and the last run is long enough to be thinned."""
    goal = Goal(Selection.of(Toy(0).estimands.rows("population")), Selection(()), 400, 1.05, 1500)

    def work(number, mass):
        engine = Engine(Toy.target, Toy.data, np.float64(mass), (number,))
        own = goal._replace(ess=1e9, max_iterations=1001) if number == 4 else goal
        try:
            return number, fetch((yield from Runner(engine, hmc.advance, own).complete()))
        except FloatingPointError:
            return number, None

    device = Batches(Programs(jax.devices()[0]), width=2, capacity=4, memory=1e9)
    works = (work(*numbered) for numbered in enumerate([0.25, np.nan, 1e-4, 0.75, 1e-4]))
    runs = dict(complete(device, works))
    assert runs[1] is None
    assert [len(runs[number].modes) for number in (0, 2, 3)] == [2, 1, 2]
    assert (runs[4].thin, runs[4].length, runs[4].met) == (2, 750, False)
    for number, centre, sd in [(0, 1.5, 1.0), (2, 1.5, 1.0), (3, -1.5, 0.4), (4, 1.5, 1.0)]:
        draws = joined(runs[number].modes[0].chunks).positions[..., :2].astype(float)
        z = (draws - [centre, 0]) / [0.1, sd]
        for moment, exact in [(z, 0), (z**2, 1)]:
            error = arviz_stats.mcse(moment, method="mean")
            assert (np.abs(moment.mean((0, 1)) - exact) < 4 * error).all()
            assert (error < 0.15).all()
    for number in (0, 3):
        heavy, light = (mode.evidence for mode in runs[number].modes)
        ratio = heavy.relative_to(light)
        assert abs(ratio.estimate - np.log(3)) < 4 * ratio.error < 2
