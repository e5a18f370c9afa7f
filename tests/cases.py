"""Models, priors and truths that several tests use."""

import tomllib
from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np
import pandas as pd
from scipy import stats

from rtmpt_jax import Model, Priors, RawData, Truth
from rtmpt_jax.data import reading
from rtmpt_jax.data.reader import Wanted
from rtmpt_jax.hierarchy.prediction import known
from rtmpt_jax.models.posterior import Posterior
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.samplers import hmc, jumps
from rtmpt_jax.samplers.chain import Chain
from rtmpt_jax.studies.design import design_table, planned_model

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
INFORMATIVE = Priors(**tomllib.loads((EXPERIMENTS / "calibration_hmc.toml").read_text())["priors"])

# A constant, a path with no time, a repeated process, a tie across processes, unequal trees.
AWKWARD = (
    Model.from_text(
        """
    pair ; x ; d*0.3 + (1-d)*g*g
    pair ; y ; d*0.7 + (1-d)*g*(1-g) + (1-d)*(1-g)
    single ; x ; g
    single ; y ; (1-g)
    """
    )
    .restrict("d+ = 0", "d- = g-")
    .with_responses({"x": "left", "y": "right"})
)

SMALL = Model.from_text("t ; yes ; d\nt ; no ; (1-d)")
SMALL_TRUTH = Truth(
    {"d": {"a": 0.7, "b": 0.4}, "d+": 80, "d-": 200, "motor[all]": 450},
    {"*": 0.2, "motor[all]": 40},
    max_motor_sd=80,
)
IDS = ["007", "7", "NA", "=1+1", "Zoë"]

LAW = "rt ~ log(frequency) + (1 + log(frequency) | person) + (1 | item)"
LAW_TRUTH = Truth(
    {"shift": 400, "shape": 1.8, "Intercept": 1.6, "log(frequency)": 0.45},
    {"shift": 40, "shape": 0.1, "Intercept": 0.4, "log(frequency)": 0.05},
    item_sds=0.2,
)
WORDS = pd.DataFrame({"item": np.arange(50), "frequency": np.geomspace(1, 200, 50).round(2)})
SCIPY_LAWS = {  # of a shape, a shift and a scale
    "weibull": stats.weibull_min,
    "lognormal": stats.lognorm,
    "wald": lambda shape, shift, scale: stats.invgauss(1 / shape, shift, scale * shape),
}


def planned(model, people=2, trials=None, plan=None, priors=None, **options):
    """The bound that a design poses, before it has responses."""
    model = (model,) if isinstance(model, str) else model
    table = design_table(model, people, 3 if plan is None and not trials else trials, plan, ())
    return planned_model(model, table, options, priors)


def read_trials(model, source, wanted=Wanted(), with_times=True, **options):
    return reading.read_trials(model, RawData.of(source, **options), wanted, with_times=with_times)


def mean_rt(bound, draws, table):
    """Of the people that the table names."""
    return bound.predictands["rt"].at(known(bound.predictors, draws, table), table)


def jumped(target, key, position, table, data):
    """The position after one jump was offered."""
    offer_key, accept_key = jax.random.split(key)
    chain = Chain(position, target.log_density(position, data))
    proposal = jumps.offer(target, offer_key, position, table, True, data)
    return hmc.accept_or_reject(target, accept_key, chain, proposal, data)[0].position


without_jumps = patch.object(BoundTree, "posterior_type", Posterior)
"""For a fit that has a design of its own. The jumps take a third of its time to compile."""
