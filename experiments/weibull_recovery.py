"""Recovery at the size of Rouder et al. (2008): 55 people, each with 180 of 400 words.

python experiments/weibull_recovery.py OUT [DATASETS]

The truth is the paper's mean curve, 404 + 372 f^-0.168 ms.
"""

import sys

import numpy as np
import pandas as pd
from common import hardware
from scipy.special import gamma

import rtmpt_jax as rtmpt
from rtmpt_jax.results.tables import show

FORMULA = "rt ~ log(frequency) + (1 + log(frequency) || person) + (1 | item)"
SHIFT, SCALE, EXPONENT, SHAPE, ITEM_SD = 404, 0.372, -0.168, 1.75, 0.35
INTERCEPT = ITEM_SD**2 / (2 * SHAPE) - SHAPE * np.log(SCALE / gamma(1 + 1 / SHAPE))
SDS = {"Intercept": 0.45, "log(frequency)": 0.05, "shift": 55}
MEANS = {
    "shift": SHIFT,
    "shape": SHAPE,
    "Intercept": INTERCEPT,
    "log(frequency)": -EXPONENT * SHAPE,
}
TRUTH = rtmpt.Truth(MEANS, SDS, item_sds=ITEM_SD)
GOAL = {"ess": 100, "r_hat": 1.05, "contaminants": False}


def design() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    item = np.concatenate([rng.permutation(400)[:180] for _ in range(55)])
    return pd.DataFrame(
        {"person": np.repeat(np.arange(55), 180), "item": item, "frequency": item % 20 + 1}
    )


if __name__ == "__main__":
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 40
    spec = {"formula": FORMULA, "truth": TRUTH, "design": {"plan": design()}, **GOAL}
    study = rtmpt.study(spec, sys.argv[1], datasets=count)
    print(f"{hardware()}\n{study}\n{show(study.tables['recovery_sds'])}")
