"""Two checks of the answers to users' questions.

python experiments/questions.py measure   correlations with a measure, from noisy estimates
python experiments/questions.py order     an order's Bayes factor, by its draws and by the evidence
"""

import sys

import numpy as np
import pandas as pd
from common import hardware
from scipy.stats import norm

import rtmpt_jax as rtmpt

MODEL = rtmpt.Model.from_text("t ; yes ; d\nt ; no ; (1-d)")
PEOPLE, TRIALS, DATA_SETS = 60, 12, 200


def measure() -> None:
    rows = []
    for seed in range(DATA_SETS):
        generator, true = np.random.default_rng(seed), 0.5 * (seed % 2)
        probit, noise = generator.normal(size=(2, PEOPLE))
        score = pd.Series(true * probit + np.sqrt(1 - true**2) * noise)
        yes = generator.uniform(size=(PEOPLE, TRIALS)) < norm.cdf(0.2 + 0.5 * probit)[:, None]
        trials = {
            "person": score.index.repeat(TRIALS),
            "category": np.where(yes.ravel(), "yes", "no"),
        }
        fit = rtmpt.fit(MODEL, trials, times=False, progress=False)
        (found,) = rtmpt.correlation(fit, "d", score).itertuples()
        by_draw = pd.DataFrame(fit.parameters["person_effect"].to_numpy().reshape(-1, PEOPLE).T)
        rows.append(
            {
                "true": true,
                "estimate": found.median,
                "covered": found.hdi_low < true < found.hdi_high,
                "width": found.hdi_high - found.hdi_low,
                "of_estimates": by_draw.mean(axis=1).corr(score),
                "of_draws": by_draw.corrwith(score).mean(),
            }
        )
    print(pd.DataFrame(rows).groupby("true").agg(["mean", "sem"]).round(3).to_string())


def order() -> None:
    chain = "d[a] < d[b] < d[c]"
    plan = [{"cond": level, "repeats": 20} for level in "abc"]
    truth = rtmpt.Truth({"d[a]": 0.5, "d[b]": 0.52, "d[c]": 0.55}, 0.3)
    options = {"times": False, "formulas": "d ~ cond"}
    for seed in range(1, 9):
        trials = rtmpt.simulate(MODEL, truth, people=10, plan=plan, seed=seed, **options)
        free, ordered = (
            rtmpt.fit(model, trials, ess=2000, progress=False, **options)
            for model in (MODEL, MODEL.restrict(chain))
        )
        (counted,) = rtmpt.inequality(free, chain).itertuples()
        (top, top_error), (bottom, bottom_error) = map(rtmpt.evidence, (ordered, free))
        print(
            f"log Bayes factor {np.log(counted.bayes_factor):.2f} +- "
            f"{counted.bayes_factor_mcse / counted.bayes_factor:.2f} by draws, "
            f"{top - bottom:.2f} +- {np.hypot(top_error, bottom_error):.2f} by evidence; "
            f"converged {ordered.converged} after {ordered.draws.outcome.iterations} iterations "
            f"({free.draws.outcome.iterations} without the order)"
        )


if __name__ == "__main__":
    print(hardware())
    {"measure": measure, "order": order}[sys.argv[1]]()
