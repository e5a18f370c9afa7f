"""Are default fits robust to lapses and anticipations, and what does that cost?

python experiments/contaminants.py alarms   how often the screen switches contaminants on
python experiments/contaminants.py shifts   how far junk moves the default fit
"""

import sys

import numpy as np
import pandas as pd
from common import hardware

import rtmpt_jax as rtmpt
from rtmpt_jax.data.strays import strays
from rtmpt_jax.estimands import draws_of

TREE = rtmpt.Model.builtin("detect_guess").restrict("do = dn", "do- = dn-", "do+ = dn+")
MOTOR = {"motor[old]": 450, "motor[new]": 500}
TREE_TRUTH = rtmpt.Truth(
    {"do": 0.6, "g": 0.45, "do-": 180, "do+": 90, "g-": 120, "g+": 70} | MOTOR,
    {"*": 0.25} | dict.fromkeys(MOTOR, 50),
    motor_sd=40,
    max_motor_sd=100,
)
LAW = "rt ~ log(frequency) + (1 + log(frequency) | person) + (1 | item)"
LAW_TRUTH = rtmpt.Truth(
    {"shift": 404, "shape": 1.75, "Intercept": 1.56, "log(frequency)": 0.29},
    {"shift": 55, "shape": 0.1, "Intercept": 0.45, "log(frequency)": 0.05},
    item_sds=0.35,
)
WORDS = pd.DataFrame({"item": np.arange(100), "frequency": np.arange(100) % 20 + 1})
FAMILIES = {
    "tree": (rtmpt.fit, TREE, TREE_TRUTH, {"trials": 50}),
    "regression": (rtmpt.regress, LAW, LAW_TRUTH, {"plan": WORDS}),
}
# The share of the trials, and the ranges of their times in ms.
JUNK = {
    "none": (0, [(1, 1)]),
    "both": (0.01, [(20, 200), (1000, 6000)]),
    "anticipations": (0.01, [(100, 250)]),
    "lapses": (0.01, [(2000, 10_000)]),
    "mild lapses": (0.01, [(1500, 3000)]),
    "30 s": (1e-9, [(30_000, 30_000)]),
}


def with_junk(trials: pd.DataFrame, kind: str, seed: int) -> pd.DataFrame:
    """Junk is added, so that the clean trials stay as they are."""
    (share, ranges), rng = JUNK[kind], np.random.default_rng(seed)
    junk = trials.sample(int(np.ceil(share * len(trials))), random_state=seed)
    junk["rt"] = rng.uniform(*np.resize(ranges, (len(junk), 2)).T)
    if "category" in junk:
        junk["category"] = [
            rng.choice([c.name for c in TREE.categories if c.tree == tree]) for tree in junk["tree"]
        ]
    return pd.concat([trials, junk], ignore_index=True)


def alarms() -> None:
    for family, (_, model, truth, design) in FAMILIES.items():
        for people in (10, 25):
            everyone = rtmpt.simulate(model, truth, people=200 * people, **design)
            tables = [own for _, own in everyone.groupby(everyone["person"] % 200)]
            shares = {
                kind: np.mean(
                    [
                        strays(with_junk(own, kind, seed), family == "regression").any()
                        for seed, own in enumerate(tables)
                    ]
                )
                for kind in JUNK
            }
            print(family, people, {kind: f"{share:.1%}" for kind, share in shares.items()})


def shifts() -> None:
    """With no junk, the mixture is forced on: that is what a false alarm does."""
    for family, (fit, model, truth, design) in FAMILIES.items():
        for seed in (1, 2, 3):
            trials = rtmpt.simulate(model, truth, people=25, seed=seed, **design)
            clean = fit(model, trials, contaminants=False, progress=False)
            keys = clean.bound.estimands.rows("population")["key"]
            before = draws_of(clean.posterior, clean.bound.estimands.find(keys))
            for kind in JUNK:
                options = {"contaminants": True} if kind == "none" else {}
                dirty = fit(model, with_junk(trials, kind, seed), progress=False, **options)
                after = draws_of(dirty.posterior, dirty.bound.estimands.find(keys))
                moved = abs(np.median(after, (0, 1)) - np.median(before, (0, 1))) / before.std(
                    (0, 1)
                )
                cost = dirty.log[-1]["cpu_seconds"] / clean.log[-1]["cpu_seconds"]
                print(
                    f"{family} {seed}, {kind}: {moved.max():.2f} SDs in {keys[moved.argmax()]}; "
                    f"contaminants {dirty.bound.contaminants}, converged {dirty.converged}, "
                    f"{cost:.1f} times the cost",
                    flush=True,
                )


def raw_times() -> pd.DataFrame:
    """Wald times of 53 people, who each have their own rate of anticipations and of lapses."""
    rng, person = np.random.default_rng(0), np.arange(106_000) % 53

    def own(mean: float, sd: float) -> np.ndarray:
        return rng.normal(mean, sd, 53)[person]

    x, chance, rate = (
        rng.integers(2, size=len(person)),
        rng.random(len(person)),
        np.exp(own(-5.3, 1)),
    )
    decision = np.exp(own(5.6, 0.25) + x * own(0.15, 0.05)) * rng.wald(1, np.exp(own(1.1, 0.3)))
    rt = own(280, 35) + decision + rng.normal(0, 20, len(person))
    rt += (chance > 1 - rate) * rng.exponential(2500, len(person))
    rt = np.where(chance < rate, rng.uniform(5, 400, len(person)), rt)
    return pd.DataFrame({"person": person, "x": x, "rt": rt.round()})


if __name__ == "__main__":
    print(hardware())
    {"alarms": alarms, "shifts": shifts}[sys.argv[1]]()
