"""Do trial covariates, item effects and deadlines give right answers?

python experiments/extensions.py items OUT          recovery of a trial covariate and an item SD
python experiments/extensions.py deadlines OUT      time-outs dropped, censored and truncated
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import rtmpt_jax as rtmpt
from rtmpt_jax.results.tables import show

MODEL = rtmpt.Model.builtin("process_dissociation")
MEANS = {"C": 0.55, "A": 0.65, "C-": 110, "C+": 160, "A-": 90, "A+": 50, "motor[all]": 380}
SDS = {"*": 0.25, "motor[all]": 40}
MOTOR = {"motor_sd": 40, "max_motor_sd": 80}
GOAL = {"ess": 100, "r_hat": 1.05, "priors": "paper"}
DEADLINE = 750


def items(out: Path) -> None:
    plan = pd.DataFrame({"item": np.arange(60) // 2, "tree": MODEL.trees * 30})
    plan["x"] = np.random.default_rng(0).normal(size=60)
    spec = {
        "model": MODEL,
        "formulas": ["C ~ 1 + (1 | item)", "C+ ~ x"],
        "truth": rtmpt.Truth(MEANS | {"C+: x": 0.3}, SDS, item_sds=0.5, **MOTOR),
        "design": {"people": 16, "plan": plan},
    }
    study = rtmpt.study(spec | GOAL, out, datasets=60)
    print(f"{study}\n{show(study.tables['recovery'])}\n{show(study.tables['recovery_sds'])}")


def deadlines(out: Path) -> None:
    truth, design = rtmpt.Truth(MEANS, SDS, **MOTOR), {"people": 20, "trials": 100}
    lost = (
        rtmpt.simulate(MODEL, truth, people=1000, trials=50, deadline=DEADLINE)["rt"].isna().mean()
    )
    print(f"{lost:.1%} of the trials time out.")
    for name, options in {
        "dropped": {"simulation": {"deadline": DEADLINE}},
        "censored": {"deadline": DEADLINE},
        "truncated": {"deadline": DEADLINE, "timeouts": "unrecorded"},
    }.items():
        spec = {"model": MODEL, "truth": truth, "design": design, "monitor": "means"}
        study = rtmpt.study(spec | GOAL | options, out / name, datasets=20)
        print(f"\n{name}: {repr(study).splitlines()[0]}\n{show(study.tables['recovery'])}")


if __name__ == "__main__":
    {"items": items, "deadlines": deadlines}[sys.argv[1]](Path(sys.argv[2]))
