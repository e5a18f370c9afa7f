"""Do trial covariates, item effects, deadlines and contaminants give right answers?

python experiments/extensions.py items OUT          recovery of a trial covariate and an item SD
python experiments/extensions.py deadlines OUT      time-outs dropped, censored and truncated
python experiments/extensions.py contaminants OUT   1% junk, in both families
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import rtmpt_jax as rtmpt
from rtmpt_jax.catalogue import is_spread
from rtmpt_jax.results.tables import show

MODEL = rtmpt.Model.builtin("process_dissociation")
MEANS = {"C": 0.55, "A": 0.65, "C-": 110, "C+": 160, "A-": 90, "A+": 50, "motor[all]": 380}
SDS = {"*": 0.25, "motor[all]": 40}
MOTOR = {"motor_sd": 40, "max_motor_sd": 80}
GOAL = {"ess": 100, "r_hat": 1.05}
DEADLINE = 750
LAW = "rt ~ log(frequency) + (1 + log(frequency) | person) + (1 | item)"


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


def with_junk(trials: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Half of it is anticipations of 20 to 200 ms and half is lapses of 1 to 6 s."""
    rng, table = np.random.default_rng(seed), trials.copy()
    rows = rng.permutation(len(table))[: len(table) // 100]
    early = np.arange(len(rows)) % 2 == 0
    table.loc[rows, "rt"] = rng.uniform(np.where(early, 20, 1000), np.where(early, 200, 6000))
    if "category" in table:
        table.loc[rows, "category"] = rng.choice(["correct", "error"], len(rows))
    return table


def contaminants(_: Path) -> None:
    words = pd.DataFrame({"item": np.arange(100), "frequency": np.arange(100) % 20 + 1})
    means = {"shift": 404, "shape": 1.75, "Intercept": 1.56, "log(frequency)": 0.29}
    sds = {"shift": 55, "shape": 0.1, "Intercept": 0.45, "log(frequency)": 0.05}
    families = {
        "tree": (rtmpt.fit, MODEL, rtmpt.Truth(MEANS, SDS, **MOTOR), {"trials": 60}),
        "regression": (rtmpt.regress, LAW, rtmpt.Truth(means, sds, item_sds=0.35), {"plan": words}),
    }
    for family, (fit, model, truth, design) in families.items():
        for seed in (1, 2, 3):
            trials = rtmpt.simulate(model, truth, people=25, seed=seed, **design)
            clean = fit(model, trials, progress=False)
            rows, draws = clean.problem.catalogue.estimates(clean.posterior, "population")
            rows = rows.assign(clean=np.median(draws, axis=(0, 1)), sd=draws.std((0, 1)))
            for allowed in (True, False) if seed == 1 else (True,):
                goal = {} if allowed else {"max_iterations": 500}
                options = {"contaminants": allowed, "progress": False, **goal}
                dirty = fit(model, with_junk(trials, seed), **options)
                both = rows.merge(dirty.summary()).set_index(["quantity", "name"])
                shift = ((both["median"] - both["clean"]) / both["sd"]).abs()
                is_sd = is_spread(shift.index.get_level_values(0))
                print(
                    f"{family}, seed {seed}, contaminants={allowed}, converged={dirty.converged}: "
                    f"means move by up to {shift[~is_sd].max():.2f} posterior SDs, and SDs by "
                    f"{shift[is_sd].max():.2f}; the most is {shift.idxmax()}; "
                    f"{(dirty.trial_stats['influence'] > 2).sum()} trials dominate",
                    flush=True,
                )


if __name__ == "__main__":
    {"items": items, "deadlines": deadlines, "contaminants": contaminants}[sys.argv[1]](
        Path(sys.argv[2])
    )
