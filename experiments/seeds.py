"""Divergences and cost of three default fits, over ten seeds each.

python experiments/seeds.py [shooter] [demo] [example]
"""

import sys

import pandas as pd
from common import EXAMPLE, SHARED, hardware

import rtmpt_jax as rtmpt
from rtmpt_jax.studies.demo import demo

SHOOTER = SHARED / "models/shooter_control_first.eqn", SHARED / "data/pleskac2018_shooter.csv"
OPTIONS = {
    "columns": {"tree": "object", "category": "key"},
    "deadline": 630,
    "formulas": "A ~ race",
}
FITS = {
    "shooter": lambda seed: rtmpt.fit(*SHOOTER, seed=seed, progress=False, **OPTIONS),
    "demo": lambda seed: demo(seed)[0],
    "example": lambda seed: rtmpt.fit(*EXAMPLE, seed=seed, progress=False),
}


def figures(fit: rtmpt.Fit) -> dict:
    return {
        "seed": fit.settings.seed,
        "converged": fit.converged,
        "percent_divergent": 100 * fit.draws.divergent_share,
        "cpu_seconds": fit.log[-1]["cpu_seconds"],
        "iterations": fit.draws.outcome.iterations,
        "retunings": fit.run.retunings,
    }


if __name__ == "__main__":
    print(hardware())
    for name in sys.argv[1:] or FITS:
        FITS[name](0)  # to compile
        table = pd.DataFrame(figures(FITS[name](seed)) for seed in range(1, 11))
        for row in table.index[table["cpu_seconds"] > 2 * table["cpu_seconds"].median()]:
            table.loc[row] = figures(FITS[name](int(row) + 1))  # it may have had more to compile
        table["over_median"] = table["cpu_seconds"] / table["cpu_seconds"].median()
        print(f"{name}\n{table.to_string(index=False, float_format='%.3g')}", flush=True)
