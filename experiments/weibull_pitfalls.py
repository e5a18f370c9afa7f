"""The three pitfalls of Rouder et al. (2008), and the regression on the same data.

python experiments/weibull_pitfalls.py [DATASETS]

Each data set has 20 people with one trial at each of the covariate's values 1 to 40.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import gamma

import rtmpt_jax as rtmpt
from rtmpt_jax.results.tables import show

X, SHAPE = np.arange(1.0, 41), 1.75
TERMS = {"exponential": "x", "power": "log(x)"}
FORMULAS = {law: f"rt ~ {term} + (1 + {term} || person)" for law, term in TERMS.items()}
DECAYS = np.geomspace(1e-3, 3, 300)


def least_squares(rt: np.ndarray) -> dict[str, tuple[float, float]]:
    """Each law's least squared error and its exponent, for a + b exp(-decay * term)."""
    found = {}
    for law, term in (("exponential", X), ("power", np.log(X))):
        curves = np.exp(-DECAYS[:, None] * term)
        curves -= curves.mean(1, keepdims=True)
        errors = rt.var() * len(rt) - (curves @ rt) ** 2 / (curves**2).sum(1)
        found[law] = errors.min(), -DECAYS[errors.argmin()]
    return found


def averaging(rt: np.ndarray) -> tuple[float, float]:
    """Least squares on the means over people."""
    found = least_squares(rt.mean(0))
    return found["exponential"][0] < found["power"][0], found["exponential"][1]


def equal_variances(rt: np.ndarray) -> tuple[float, float]:
    """Least squares on each person."""
    found = [least_squares(own) for own in rt]
    right = np.mean([own["power"][0] < own["exponential"][0] for own in found])
    return right, np.mean([own["power"][1] for own in found])


def log_transform(rt: np.ndarray) -> tuple[float, float]:
    """Straight lines through mean log times."""
    lines = [np.polyfit(term, np.log(rt).mean(0), 1, full=True) for term in (X, np.log(X))]
    return lines[0][1][0] < lines[1][1][0], lines[0][0][0]


# The true law, its exponent, that exponent's SD across people, and the scale in seconds.
PITFALLS = {
    averaging: ("exponential", -0.1, 0.05, 1.0),
    equal_variances: ("power", -0.47, 0.0, 0.33),
    log_transform: ("exponential", -0.1, 0.0, 1.0),
}


def one(method, seed: int) -> dict:
    law, exponent, sd, scale = PITFALLS[method]
    means = {"shift": 400, "shape": SHAPE, TERMS[law]: -exponent * SHAPE}
    means["Intercept"] = -SHAPE * np.log(scale / gamma(1 + 1 / SHAPE))
    truth = rtmpt.Truth(means, {"shift": 55, "Intercept": 0.45, TERMS[law]: sd * SHAPE})
    trials = rtmpt.simulate(FORMULAS[law], truth, people=20, plan=pd.DataFrame({"x": X}), seed=seed)
    right, theirs = method(trials["rt"].to_numpy().reshape(20, -1))
    options = {"progress": False, "ess": 100, "r_hat": 1.05, "max_iterations": 500}
    options["contaminants"] = False
    fits = {name: rtmpt.regress(text, trials, **options) for name, text in FORMULAS.items()}
    best = rtmpt.compare(fits).query("difference == 0").set_index("criterion")["model"]
    return {
        "pitfall": method.__name__,
        "true": exponent,
        "usual_right": float(right),
        "usual_exponent": theirs,
        "loo_right": float(best.get("loo") == law),
        "dic_right": float(best.get("dic") == law),
        "exponent": float(fits[law].posterior["exponent"].median()),
    }


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
    by_pitfall = pd.DataFrame(one(method, seed) for method in PITFALLS for seed in seeds).groupby(
        "pitfall"
    )
    print(
        f"Means\n{show(by_pitfall.mean().reset_index())}\nErrors\n{show(by_pitfall.sem().reset_index())}"
    )
