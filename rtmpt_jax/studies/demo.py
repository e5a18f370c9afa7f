"""Fit simulated data, and set the estimates beside the truth."""

import pandas as pd

from rtmpt_jax.api import fit
from rtmpt_jax.parameters.truth import Truth
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.studies.simulation import simulate
from rtmpt_jax.trees.model import Model

_MEANS = {"do": 0.6, "g": 0.45, "do-": 180, "do+": 90, "g-": 120, "g+": 70}
_MOTOR = {"motor[old]": 450, "motor[new]": 500}


def demo(seed: int) -> tuple[Fit, pd.DataFrame]:
    """Recognition memory in 30 people, with one detection process for old and new items."""
    model = Model.builtin("detect_guess").restrict("do = dn", "do- = dn-", "do+ = dn+")
    means = _MEANS | _MOTOR
    sds = dict.fromkeys(_MEANS, 0.25) | dict.fromkeys(_MOTOR, 50.0)
    truth = Truth(means, sds, motor_sd=40, max_motor_sd=100)
    result = fit(model, simulate(model, truth, people=30, trials=50, seed=seed), seed=seed)
    true = {model.table.canonical(name): float(value) for name, value in means.items()}
    keys = result.bound.estimands.rows("population")["key"]
    table = result.summary().drop(columns="group")
    table.insert(2, "true", keys.map(model.table.canonical).map(true))
    return result, table.dropna(subset="true")
