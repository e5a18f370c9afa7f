"""Recovery at the size of Rouder et al. (2008): 55 people, each with 180 of 400 words.

python experiments/weibull_recovery.py OUT [DATASETS]

The truth is the paper's mean curve, 404 + 372 f^-0.168 ms. The data are Weibull, and then inverse
Gaussian with the same means and SDs.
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


def inverse_gaussian(plan: pd.DataFrame, seed: int) -> pd.DataFrame:
    rng, person = np.random.default_rng(seed), plan["person"].to_numpy()
    own = {name: rng.normal(MEANS[name], sd, 55)[person] for name, sd in SDS.items()}
    log_rate = own["Intercept"] + own["log(frequency)"] * np.log(plan["frequency"])
    log_rate += rng.normal(0, ITEM_SD, 400)[plan["item"]]
    mean = 1000 * gamma(1 + 1 / SHAPE) * np.exp(-log_rate / SHAPE)
    variance = gamma(1 + 2 / SHAPE) / gamma(1 + 1 / SHAPE) ** 2 - 1
    return plan.assign(rt=own["shift"] + mean * rng.wald(1, 1 / variance, len(plan)))


def misspecified(plan: pd.DataFrame, datasets: int) -> None:
    frequency, rows = np.array([1, 5, 20]), []
    for seed in range(datasets):
        fit = rtmpt.regress(FORMULA, inverse_gaussian(plan, seed), progress=False, **GOAL)
        estimate = fit.summary().set_index("quantity").loc
        low, high = estimate["exponent"][["hdi_low", "hdi_high"]]
        curve = rtmpt.predict(fit, {"frequency": frequency})["median"].to_numpy()
        rows.append(
            {name: estimate[name]["median"] for name in ("exponent", "shift", "shape")}
            | {"covered": float(low < EXPONENT < high), "fall_1_to_20": curve[0] - curve[-1]}
            | {f"mean_at_{f}": mean for f, mean in zip(frequency, curve, strict=True)}
        )
    print("True means:", (SHIFT + 1000 * SCALE * frequency**EXPONENT).round(1))
    print(show(pd.DataFrame(rows).agg(["mean", "sem"]).reset_index()))


if __name__ == "__main__":
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 40
    spec = {"formula": FORMULA, "truth": TRUTH, "design": {"plan": design()}, **GOAL}
    study = rtmpt.study(spec, sys.argv[1], datasets=count)
    print(f"{hardware()}\n{study}\n{show(study.tables['recovery_sds'])}")
    misspecified(design(), count // 2)
