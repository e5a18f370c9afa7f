"""What the regression's distributions and formulas find, in data that NumPy makes.

python experiments/distributions.py wald [DATASETS [COMPARED]]
    Inverse-Gaussian data of the size and mean curve of weibull_recovery.py, under the Wald. The
    first data sets get all three distributions, and their comparison.
python experiments/distributions.py shift|scale|shape [DATASETS [DISTRIBUTION]]
    20 people with 80 trials in each of two conditions, which differ in just that.
"""

import sys

import numpy as np
import pandas as pd
from common import hardware
from scipy.special import gamma
from weibull_recovery import EXPONENT, FORMULA, GOAL, ITEM_SD, MEANS, SDS, SHAPE, design

import rtmpt_jax as rtmpt
from rtmpt_jax.results.tables import show
from rtmpt_jax.times import DISTRIBUTIONS

EFFECTS = {"shift": 30.0, "scale": 0.15, "shape": 0.2}  # in ms, and on the logs
STANDARD = {
    "weibull": (1.8, lambda rng, shape: rng.weibull(shape)),
    "lognormal": (0.5, lambda rng, shape: rng.lognormal(0, shape)),
    "wald": (3.0, lambda rng, shape: rng.wald(1, shape)),
}


def summary(draws, true: float) -> dict:
    low, high = np.quantile(draws, [0.025, 0.975])
    return {
        "true": true,
        "estimate": float(draws.median()),
        "posterior_sd": float(draws.std()),
        "covered": 100.0 * (low < true < high),
        "not_zero": 100.0 * (low > 0 or high < 0),
    }


def inverse_gaussian(plan: pd.DataFrame, seed: int) -> pd.DataFrame:
    """With the means and SDs of the Weibull."""
    rng, person = np.random.default_rng(seed), plan["person"].to_numpy()
    theirs = {name: rng.normal(MEANS[name], sd, 55)[person] for name, sd in SDS.items()}
    log_rate = theirs["Intercept"] + theirs["log(frequency)"] * np.log(plan["frequency"])
    log_rate += rng.normal(0, ITEM_SD, 400)[plan["item"]]
    mean = 1000 * gamma(1 + 1 / SHAPE) * np.exp(-log_rate / SHAPE)
    variance = gamma(1 + 2 / SHAPE) / gamma(1 + 1 / SHAPE) ** 2 - 1
    return plan.assign(rt=theirs["shift"] + mean * rng.wald(1, 1 / variance, len(plan)))


def wald(datasets: int = 100, compared: int = 10):
    for seed in range(datasets):
        trials, names = (
            inverse_gaussian(design(), seed),
            DISTRIBUTIONS if seed < compared else ["wald"],
        )
        fits = {
            n: rtmpt.regress(FORMULA, trials, distribution=n, progress=False, **GOAL) for n in names
        }
        behind = {}
        if seed < compared:
            behind = rtmpt.compare(fits).query("criterion == 'loo'").set_index("model")["value"]
            behind -= behind["wald"]
        for name, fit in fits.items():
            more = {"shift": float(fit.posterior["shift"].median()), "loo_behind": behind.get(name)}
            yield {"row": name} | summary(fit.posterior["exponent"], EXPONENT) | more | _effort(fit)


def _effort(fit) -> dict:
    return {"met_goal": 100.0 * fit.run.met, "cpu_seconds": fit.log[-1]["cpu_seconds"]}


def effect_on(part: str, datasets: int = 100, distribution: str = "weibull"):
    plan = pd.DataFrame({"person": np.repeat(range(20), 160), "cond": ["a", "b"] * 1600})
    is_b, true = (
        (plan["cond"] == "b").to_numpy(),
        dict.fromkeys(EFFECTS, 0.0) | {part: EFFECTS[part]},
    )
    typical_shape, standard = STANDARD[distribution]
    for seed in range(datasets):
        rng, person = np.random.default_rng([seed, len(part), ord(part[2])]), plan["person"]
        shift = rng.normal(350, 50, 20)[person] + true["shift"] * is_b
        scale = 250 * np.exp(rng.normal(0, 0.25, 20)[person] + true["scale"] * is_b)
        shape = typical_shape * np.exp(rng.normal(0, 0.15, 20)[person] + true["shape"] * is_b)
        trials = plan.assign(rt=(shift + scale * standard(rng, shape)).round())
        formulas = ["rt ~ cond", "shift ~ cond", "shape ~ cond"]
        fit = rtmpt.regress(formulas, trials, distribution=distribution, progress=False, **GOAL)
        coefficient = fit.posterior["coefficient"]
        found = {name: coefficient.sel(term=f"{name}: cond[b]") for name in ("shift", "shape")}
        for name, draws in (found | {"scale": fit.posterior["exponent"]}).items():
            yield {"row": name} | summary(draws, true[name]) | _effort(fit)


if __name__ == "__main__":
    what, *more = (int(x) if x.isdecimal() else x for x in sys.argv[1:])
    rows = pd.DataFrame(wald(*more) if what == "wald" else effect_on(what, *more))
    by_row = rows.astype({"loo_behind": float} if what == "wald" else {}).groupby("row")
    print(f"{hardware()}\nMeans\n{show(by_row.mean().reset_index())}")
    print(f"Errors\n{show(by_row.sem().reset_index())}\nLeast\n{show(by_row.min().reset_index())}")
