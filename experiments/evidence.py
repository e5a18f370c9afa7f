"""Is the evidence right, and does it scatter as its error says?

python experiments/evidence.py brute_force|nested|seeds|refits [HOW_MANY]
"""

import sys
import time

import numpy as np
import pandas as pd
from common import EXAMPLE, hardware
from scipy import special, stats
from seeds import OPTIONS, SHOOTER

import rtmpt_jax as rtmpt
from rtmpt_jax.results.tables import show

ONE_PROCESS = rtmpt.Model.from_text("t ; yes ; d\nt ; no ; (1-d)")
QUIET = {"contaminants": False, "progress": False}


def _tiny_tree(rng: np.random.Generator, count: int) -> tuple[rtmpt.Fit, np.ndarray]:
    """Its fit, and its log-likelihood at draws from the prior, by SciPy alone."""
    trials = pd.DataFrame({"person": [1, 1, 1, 2, 2, 2], "rt": [0.48, 0.61, 0.75, 0.55, 0.52, 0.9]})
    trials["category"] = ["yes", "yes", "no"] * 2
    priors = {"preset": "paper", "rate_shape": 4, "rate_rate": 0.5, "extra_df": 3}
    priors |= {"motor_mean": 0.45, "motor_sd": 0.08, "omega_shape": 3, "omega_rate": 1000}
    priors |= {"variance_df": 6, "scale_mean": 0.3, "scale_sd": 0.2}
    priors |= {"motor_scale_mean": 0.05, "motor_scale_sd": 0.03, "motor_extra_df": 3}
    fit = rtmpt.fit(ONE_PROCESS, trials, priors=priors, **QUIET)
    root = np.linalg.cholesky(stats.invwishart.rvs(6, np.eye(3), count, rng))
    effects = rng.normal(0.3, 0.2, (count, 3, 1)) * (root @ rng.normal(size=(count, 3, 2)))
    p = special.ndtr(rng.normal(size=(count, 1)) + effects[:, 0])
    rates = rng.gamma(4, 2, (count, 2, 1)) * np.exp(effects[:, 1:])
    spread = rng.normal(0.05, 0.03, (count, 1)) / np.sqrt(rng.chisquare(4, (count, 1)))
    mean = rng.normal(0.45, 0.08, (count, 1)) + spread * rng.normal(size=(count, 2))
    sd = np.sqrt(rng.gamma(3, 1e-3, (count, 1)) * 6 / rng.chisquare(6, (count, 2)))
    total = np.zeros(count)
    for person, rt, category in trials.itertuples(index=False):
        j, is_yes = person - 1, category == "yes"
        rate, m, s = rates[:, int(is_yes), j], mean[:, j], sd[:, j]
        inside = special.ndtr((rt - m) / s - rate * s) - special.ndtr(-m / s - rate * s)
        with np.errstate(all="ignore"):
            density = np.log(rate * inside / special.ndtr(m / s)) - rate * (
                rt - m - rate * s**2 / 2
            )
            total += np.log(p[:, j] if is_yes else 1 - p[:, j]) + density
    return fit, np.nan_to_num(total, nan=-np.inf)


def brute_force() -> pd.DataFrame:
    fit, log_likelihood = _tiny_tree(np.random.default_rng(0), 1_000_000)
    weights, found = np.exp(log_likelihood), rtmpt.evidence(fit)
    exact = {
        "brute_force": np.log(weights.mean()),
        "its_error": stats.sem(weights) / weights.mean(),
    }
    return pd.DataFrame([found._asdict() | exact])


def nested(datasets: int = 100) -> pd.DataFrame:
    """Data sets from the prior of a model with an effect and of one without, in turns."""
    priors = {"scale_mean": 0, "scale_sd": 0.3, "extra_df": 5, "probit_sd": 0.5}
    effect = {"formulas": "d ~ f + (1 | person)", "priors": priors | {"effect_sd": 0.3}}
    rivals, plan, rows = [{"priors": priors}, effect], [{"f": "a"}, {"f": "b"}] * 15, []
    for number in range(datasets):
        design = {"people": 8, "plan": plan, "seed": number, "times": False}
        trials = rtmpt.simulate(ONE_PROCESS, "prior", **design, **rivals[number % 2])
        fits = [rtmpt.fit(ONE_PROCESS, trials, times=False, **QUIET, **x) for x in rivals]
        (without, _), (with_effect, _) = map(rtmpt.evidence, fits)
        ratio = rtmpt.contrast(fits[1], {"d: f[b]": 1}).iloc[0]
        dickey = np.nan if ratio["extrapolated"] else np.log(ratio["bayes_factor"])
        rows.append(
            (number % 2, special.expit(with_effect - without), with_effect - without - dickey)
        )
    table = pd.DataFrame(rows, columns=["true", "probability", "gap"])
    gap = table["gap"].dropna()
    print(
        f"Less Savage-Dickey, in {len(gap)}: {gap.mean():.3f} ({gap.sem():.3f}), SD {gap.std():.2f}"
    )
    table["variance"] = table["probability"] * (1 - table["probability"])
    bins = table.groupby(pd.cut(table["probability"], [0, 0.25, 0.5, 0.9, 1]))
    error = np.sqrt(bins["variance"].sum()) / bins.size()
    return bins[["probability", "true"]].mean().assign(error=error, datasets=bins.size())


def seeds(count: int = 8) -> pd.DataFrame:
    """Each seed has a fit of its own."""
    rows = []
    for seed in range(1, count + 1):
        began = time.process_time()
        fit = rtmpt.fit(*EXAMPLE, seed=seed, progress=False)
        fitted = time.process_time()
        found = rtmpt.evidence(fit)._asdict()
        rows.append(found | {"fit": fitted - began, "evidence": time.process_time() - fitted})
    table = pd.DataFrame(rows)
    print(f"SD {table['estimate'].std():.2f}, error {np.sqrt((table['error'] ** 2).mean()):.2f}")
    return table


def refits(people: int = 6) -> pd.DataFrame:
    """A person's deviance is also that of the evidence with them, less that without them."""
    trials = pd.read_csv(SHOOTER[1])
    fit = rtmpt.fit(SHOOTER[0], trials, **OPTIONS, **QUIET)
    whole, table = rtmpt.evidence(fit), rtmpt.leave_one_person_out(fit).sort_values("pareto_k")
    table = table.iloc[np.linspace(0, len(table) - 1, people).astype(int)]
    others = (trials[trials["person"].astype(str) != person] for person in table["person"])
    fits = (rtmpt.fit(SHOOTER[0], x, **OPTIONS, **QUIET) for x in others)
    estimates, errors = np.transpose([whole.relative_to(rtmpt.evidence(x)) for x in fits])
    return table.assign(by_refit=-2 * estimates, its_error=2 * errors)


if __name__ == "__main__":
    what, *more = sys.argv[1:]
    run = {
        "brute_force": brute_force,
        "nested": nested,
        "seeds": seeds,
        "refits": refits,
    }[what]
    table = run(*map(int, more))
    print(f"{hardware()}\n{show(table)}")
