"""Reanalyse Experiment 2 of Arnold et al. (2015), as in section 5 of Klauer & Kellen (2018).

    python experiments/reanalysis.py OUT

It fits both process orders, each with two motor times and with one. Fits that are already in OUT
are read, not repeated, and a stopped fit resumes.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import ARNOLD, AS_IN_THE_PAPER, SHARED, hardware, kept

import rtmpt_jax as rtmpt
from rtmpt_jax.results.tables import show

ORDERS = {"detect_guess": "detect_guess", "guess_first": "default_interventionist"}
# Tables 1 and A1: the DIC difference, X1, X2 and X3.
PAPER = {
    "detect_guess": (0, 0.50, 0.33, 0.49),
    "guess_first": (41.19, 0.48, 0.48, 0.40),
    "detect_guess_one_motor": (189.27, 0.49, 0.37, 0.37),
    "guess_first_one_motor": (203.62, 0.48, 0.29, 0.44),
}


def fitted(out: Path, name: str, **options) -> rtmpt.Fit:
    model = rtmpt.Model.builtin(ORDERS[name.removesuffix("_one_motor").removesuffix("_counts")])
    model = model.with_responses("all") if name.endswith("_one_motor") else model
    return kept(
        out / name, rtmpt.fit, model, ARNOLD[1], outliers="tukey", **AS_IN_THE_PAPER, **options
    )


def main(out: Path) -> None:
    fits = {name: fitted(out, name) for name in PAPER}
    print(hardware())
    for name, fit in fits.items():
        print(f"\n== {name}\n{fit}\n\n{show(rtmpt.checks(fit, draws=2000))}")
        print("The paper's DIC difference, X1, X2 and X3:", PAPER[name])
        # The scatter of whole chains bounds the Monte Carlo error of the mean deviance.
        by_chain = -2 * rtmpt.log_likelihood(fit).sum("trial", dtype=float).mean("draw")
        print(f"Mean deviance {by_chain.mean():.1f}, error {by_chain.std(ddof=1) / 2:.1f}")
    print(f"\n{show(rtmpt.compare(fits))}")

    first = fits["guess_first"]
    paper = pd.read_csv(SHARED / "reference/paper_table2_exp2.csv")
    keys = ["quantity", "name", "group"]
    print(show(paper.merge(first.summary(), "right", keys, suffixes=("_paper", ""))))
    print(show(rtmpt.group_differences(first)))
    plus, minus = ([name + sign for name in ("dn", "do", "g")] for sign in "+-")
    pairs = [(plus, minus), (["dn", "do"], [*plus[:2], *minus[:2]]), ("motor[old]", "motor[new]")]
    print(show(pd.concat(rtmpt.correlation(first, *pair) for pair in pairs)))

    counts = (
        fitted(out, "guess_first_counts", times=False).summary().query("quantity == 'probability'")
    )
    both = counts.merge(first.summary(), on=keys, suffixes=("_counts", ""))
    widths = {f"width{s}": both[f"hdi_high{s}"] - both[f"hdi_low{s}"] for s in ("_counts", "")}
    print(show(both[keys].assign(**widths)))
    saving = 1 - np.mean(widths["width"] / widths["width_counts"])
    print(f"The times shorten these HDIs by {saving:.0%} on average.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
