"""The whole run loop on a family with two modes of known mass."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from rtmpt_jax.catalogue import Catalogue
from rtmpt_jax.data.trials import Trials
from rtmpt_jax.family import Dimensions, Pointwise
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.chain import Draws
from rtmpt_jax.samplers.run import Goal, Run


@dataclass(frozen=True)
class TwoModes:
    """A narrow, high mode at -1.5 and a wide, low one at 1.5. The data give the first's mass."""

    dimensions = Dimensions(means=1, population=2, joint=2, loose=1, block=2, persons=5)
    working_bytes = 0

    def start(self, key, data):
        return jax.random.normal(key, (self.dimensions.size,)) + 2 * jnp.eye(13)[0] * jnp.sign(
            jax.random.normal(key)
        )

    def log_density(self, position, mass):
        def mode(centre, sd):
            scales = jnp.where(jnp.arange(13) == 0, 0.1, sd)
            return jax.scipy.stats.norm.logpdf(position, centre * jnp.eye(13)[0], scales).sum()

        return jnp.logaddexp(jnp.log(mass) + mode(-1.5, 0.4), jnp.log1p(-mass) + mode(1.5, 1.0))

    def force(self, position, data):
        return jax.grad(self.log_density)(position, data).astype(position.dtype)

    def interweave(self, key, position, data):
        return position, 0.0

    def quantities(self, position, data):
        return {"x": position[:2]}

    def report(self, quantities, data):
        return quantities

    def observe(self, data, responses):
        return data

    def pointwise(self, quantities, data):
        return Pointwise(jnp.zeros(1), jnp.zeros(1))


class Toy:
    family, order, responses, explained = TwoModes(), np.arange(1), None, ()
    trials = Trials(pd.DataFrame({"row": ["1"], "rt": [1.0], "dropped": [False]}))

    def __init__(self, mass):
        self.design = np.float64(mass)
        self.catalogue = Catalogue(group=["all"], axis=["first", "second"])
        self.catalogue.add("x", "population", "x", ("axis",), {"first": "a", "second": "b"})

    def sampler(self, name):
        return hmc.advance

    def remarks(self, posterior):
        return []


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
    assert fit.run.length == 150
    assert fit.summary()["ess_bulk"].min() >= 100
    assert fit.extend(progress=False).run.length % 250 == 0


def test_a_chain_that_does_not_move_is_not_converged():
    fit = Fit.sampled(Toy(1e-4), Settings(), progress=False)
    fit.run.chunks[0][:] = [
        piece._replace(acceptance=0 * piece.acceptance) for piece in fit.run.chunks[0]
    ]
    assert not fit.converged
    assert fit.verdict().startswith("NOT CONVERGED")


def test_a_hopeless_run_is_given_up_until_it_is_extended():
    piece = Draws(*[np.zeros((4, 1000))] * 4)
    run = Run([], [[piece]], [], 0, thin=2, iterations=3000, retunings=2, r_hat=1.6)
    goal = Goal(None, 400, 10_000)
    assert run.finished(goal)
    assert not run.finished(goal._replace(least_iterations=6000))
    assert not run._replace(r_hat=1.1).finished(goal)
    assert not run._replace(retunings=1).finished(goal)
