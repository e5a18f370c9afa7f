"""Fits of the guess-first model to Arnold et al.'s Experiment 2, from several seeds.

    python experiments/arnold.py OUT [SEED ...]

Fits that are already in OUT are read, not repeated.
"""

import sys
from pathlib import Path

import arviz_stats
import numpy as np
import pandas as pd
from common import ARNOLD, AS_IN_THE_PAPER, SHARED, hardware, kept

import rtmpt_jax as rtmpt

KEYS = ["quantity", "name", "group"]


def monte_carlo_errors(fit: rtmpt.Fit) -> pd.DataFrame:
    """The median, the width of the central 95% interval, and their standard errors."""
    labels, draws = fit.bound.estimands.estimates(fit.posterior, "population")
    low, median, high = np.quantile(draws, [0.025, 0.5, 0.975], axis=(0, 1))
    errors = [arviz_stats.mcse(draws, method="quantile", prob=p) for p in (0.025, 0.5, 0.975)]
    return labels.assign(
        median=median,
        median_error=errors[1],
        width=high - low,
        width_error=np.hypot(errors[0], errors[2]),
    )


def main(out: Path, seeds: list[int]) -> None:
    paper = pd.read_csv(SHARED / "reference/paper_table2_exp2.csv")
    fits = {
        seed: kept(
            out / f"seed{seed}", rtmpt.fit, *ARNOLD, outliers="tukey", seed=seed, **AS_IN_THE_PAPER
        )
        for seed in seeds
    }
    rows = []
    for seed, fit in fits.items():
        both = paper.merge(fit.summary(), on=KEYS, suffixes=("_paper", ""))
        log, modes = pd.DataFrame(fit.log), fit.modes().drop_duplicates("mode")
        usable = log[(log["r_hat"] <= 1.05) & (log["ess"] >= 100)]
        rows.append(
            {
                "seed": seed,
                "converged": fit.converged,
                "inside": both["median"]
                .between(both["hdi_low_paper"], both["hdi_high_paper"])
                .sum(),
                "seconds_to_1.05_100": usable["seconds"].min(),
                "seconds": log["seconds"].max(),
                "cpu_seconds": log["cpu_seconds"].max(),
                "ess": fit.summary()["ess_bulk"].min(),
                "modes_sampled": modes["sampled"].sum(),
                "second_mass": modes["mass"].iloc[1:].max(),
                "log_mass_error": modes["log_mass_error"].iloc[1:].min(),
            }
        )
        print(f"Seed {seed}: {fit.verdict()}\n")
    print(hardware())
    print(pd.DataFrame(rows).to_string(index=False, float_format="%.4g"))

    shown = paper.set_index(KEYS)
    for seed, fit in fits.items():
        own = fit.summary().set_index(KEYS)[["median", "hdi_low", "hdi_high"]]
        shown[f"seed {seed}"] = own.apply(
            lambda r: "{:.3g} [{:.3g}, {:.3g}]".format(*r.round(2)), axis=1
        )
    print(shown.to_string())

    errors = pd.concat([monte_carlo_errors(fit) for fit in fits.values()])
    for column in ("median", "width") if len(fits) > 1 else ():
        by_parameter = errors.groupby(KEYS)
        scatter = by_parameter[column].std()
        expected = by_parameter[f"{column}_error"].agg(lambda e: np.sqrt(np.mean(e**2)))
        ratio = scatter / expected
        print(
            f"SD of the {column} over seeds, in Monte Carlo standard errors: root mean square "
            f"{np.sqrt(np.mean(ratio**2)):.2f}, largest {ratio.max():.2f} {ratio.idxmax()}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(seed) for seed in sys.argv[2:]] or [1, 2, 3, 4, 5])
