"""Hard but ordinary fits, each on simulated data and with the paper's priors.

python experiments/hard_cases.py [CASE ...]
"""

import sys

import numpy as np
from common import AS_IN_THE_PAPER

import rtmpt_jax as rtmpt
from rtmpt_jax.estimands import draws_of

TWO_TREES = rtmpt.Model.builtin("detect_guess").restrict("do = dn", "do- = dn-", "do+ = dn+")
ONE_PROCESS = rtmpt.Model.from_text("t ; yes ; d\nt ; no ; (1-d)")


def simulated(model: rtmpt.Model, people: int, trials: int):
    rng = np.random.default_rng(0)
    means = {name: rng.uniform(0.35, 0.7) for name in model.free_probabilities}
    means |= {name: rng.uniform(60, 200) for name in model.free_times}
    motors = [name for name in model.parameters if name not in means]
    means |= dict.fromkeys(motors, 450)
    truth = rtmpt.Truth(means, {"*": 0.25} | dict.fromkeys(motors, 40), max_motor_sd=90)
    return model, rtmpt.simulate(model, truth, people=people, trials=trials), means


def gaps():
    """Person 1 makes no error, person 2 sees no lure, and nobody gives a false alarm."""
    model, table, _ = simulated(TWO_TREES, 12, 40)
    errs = (table["person"] == 1) & (table["category"] == "miss")
    lures = (table["person"] == 2) & (table["tree"] == "lure")
    return model, table[~(errs | lures | (table["category"] == "fa"))], {}


def like_names():
    names = ["N", "Npro", "n", "Np", *(f"C{i}" for i in range(1, 11))]
    lines = [f"{name} ; yes ; {name}\n{name} ; no ; (1-{name})" for name in names]
    return simulated(rtmpt.Model.from_text("\n".join(lines)), 10, 30)


def deep():
    """Three full trees of depth 6, with 192 paths, 52 processes and 16 categories each."""
    lines = []
    for tree, leaf in np.ndindex(3, 64):
        names = [f"p{(63 * tree + 2**level - 1 + (leaf >> 6 - level)) % 52}" for level in range(6)]
        edges = [name if leaf >> 5 - i & 1 else f"(1-{name})" for i, name in enumerate(names)]
        lines.append(f"t{tree} ; c{leaf // 4} ; {'*'.join(edges)}")
    return simulated(rtmpt.Model.from_text("\n".join(lines)), 6, 100)


CASES = {
    "one_tree_one_process": lambda: simulated(ONE_PROCESS, 10, 40),
    "gaps": gaps,
    "like_names": like_names,
    "600_people": lambda: simulated(TWO_TREES, 600, 30),
    "deep": deep,
}

if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        model, table, truth = CASES[case]()
        fit = rtmpt.fit(model, table, **AS_IN_THE_PAPER)
        print(f"\n== {case}: {fit.log[-1]['cpu_seconds']:.0f} CPU-s\n{fit.verdict()}")
        finite = all(
            np.isfinite(values).all() for values in fit.summary().select_dtypes(float).T.to_numpy()
        )
        print(f"All finite: {finite}. Checks: {rtmpt.checks(fit, draws=100)['p_value'].tolist()}")
        if truth:
            draws = draws_of(fit.posterior, fit.bound.estimands.find(list(truth)))
            low, high = np.quantile(draws, [0.025, 0.975], axis=(0, 1))
            inside = (low < list(truth.values())) & (list(truth.values()) < high)
            print(
                f"{inside.sum()} of {len(inside)} true means are in their 95% intervals", flush=True
            )
