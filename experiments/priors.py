"""Do 95% intervals cover every population mean, from fast tasks to slow ones?

    python experiments/priors.py OUT [--datasets N] [--seed S] [--only NAME ...] [SETTING=VALUE ...]

Without settings it tests the default priors. ``preset=paper`` tests the paper's.
"""

import argparse
import tomllib
from pathlib import Path

import pandas as pd
from common import HERE

import rtmpt_jax as rtmpt
from rtmpt_jax.results.tables import show

MODEL = rtmpt.Model.builtin("detect_guess").restrict("do = dn", "do- = dn-", "do+ = dn+")
# The times of do-, do+, g- and g+; the motor mean, and its SD across people and across trials.
TASKS = {
    "fast": ((60, 15, 40, 15), 300, 30),
    "typical": ((180, 90, 120, 70), 450, 50),
    "slow": ((2000, 700, 1000, 400), 1200, 200),
    "mixed": ((2000, 15, 300, 60), 500, 50),
}
DESIGNS = {"10x60": {"people": 10, "trials": 30}, "30x200": {"people": 30, "trials": 100}}
GOAL = {"monitor": "means", "ess": 100, "r_hat": 1.05, "max_iterations": 2000}


def truth(times: tuple[int, ...], motor: float, sd: float) -> rtmpt.Truth:
    means = {"do": 0.6, "g": 0.45} | dict(zip(("do-", "do+", "g-", "g+"), times, strict=True))
    motors = {"motor[old]": motor, "motor[new]": 1.1 * motor}
    sds = {"*": 0.3} | dict.fromkeys(motors, sd)
    return rtmpt.Truth(means | motors, sds, motor_sd=sd, max_motor_sd=2.5 * sd)


def specs() -> dict[str, dict]:
    recovery = tomllib.loads((HERE / "recovery.toml").read_text())
    return {
        f"{task}_{size}": {"model": MODEL, "truth": truth(*values), "design": design}
        for size, design in DESIGNS.items()
        for task, values in TASKS.items()
    } | {"recovery": recovery | {"model": HERE / recovery["model"]}}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--datasets", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the conditions' names")
    chosen = parser.parse_args()
    priors = {
        name: value if name == "preset" else float(value)
        for name, value in (setting.split("=") for setting in chosen.settings)
    }
    for name, spec in specs().items():
        if any(part in name for part in chosen.only):
            spec |= GOAL | {"priors": priors, "seed": chosen.seed}
            study = rtmpt.study(spec, chosen.out / name, datasets=chosen.datasets, progress=False)
            table: pd.DataFrame = study.tables["recovery"].drop_duplicates(["true", "estimate"])
            columns = ["quantity", "name", "true", "estimate", "cover_95", "cover_95_mcse"]
            print(f"{name}: {repr(study).splitlines()[0]}\n{show(table[columns])}\n", flush=True)
