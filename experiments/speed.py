"""Effective draws per CPU-second on rtmpt's example, beside the R package.

    python experiments/speed.py [PEER_SWEEPS]

Each fit is the whole `rtmpt fit` command in a new process, after one run to fill the compile cache.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import arviz_stats
import numpy as np
import pandas as pd
from common import AS_IN_THE_PAPER, EXAMPLE, SHARED, hardware, peer

import rtmpt_jax as rtmpt

SEEDS = (1, 2, 3)


def timed_command(seed: int) -> tuple[rtmpt.Fit, float]:
    with tempfile.TemporaryDirectory() as out:
        program = Path(sys.executable).with_name("rtmpt")
        paper = "--priors", "paper", "--no-contaminants"
        began = time.monotonic()
        subprocess.run(
            [program, "fit", *EXAMPLE, "--out", out, "--seed", str(seed), *paper],
            check=True,
            capture_output=True,
        )
        return rtmpt.load(out), time.monotonic() - began


def figures(fit: rtmpt.Fit) -> dict:
    reference = pd.read_csv(SHARED / "reference/example_posterior.csv", dtype={"name": str})
    both = reference.merge(fit.summary(), on=["quantity", "name"], suffixes=("_reference", ""))
    ess, cpu = (
        fit.summary()["ess_bulk"].min(),
        fit.log[-1]["cpu_seconds"] - fit.log[0]["cpu_seconds"],
    )
    return {
        "sampler": fit.settings.sampler,
        "seed": fit.settings.seed,
        "worst_ess": ess,
        "ess_per_cpu_second": ess / cpu,
        "off_reference_sd": ((both["median"] - both["median_reference"]) / both["sd"]).abs().max(),
    }


def disagreement(first: list[rtmpt.Fit], second: list[rtmpt.Fit]) -> float:
    """The largest difference of a posterior mean, in Monte Carlo standard errors."""
    pooled = [
        np.concatenate(
            [f.bound.estimands.estimates(f.posterior, "population").draws[:, -500:] for f in fits]
        )
        for fits in (first, second)
    ]
    error = np.hypot(*(arviz_stats.mcse(draws, method="mean") for draws in pooled))
    return np.abs((pooled[0].mean((0, 1)) - pooled[1].mean((0, 1))) / error).max()


def main(peer_sweeps: int) -> None:
    fit, _ = timed_command(0)
    hmc, seconds = zip(*map(timed_command, SEEDS), strict=True)
    short = {"sampler": "gibbs", "progress": False, **AS_IN_THE_PAPER}
    rtmpt.fit(*EXAMPLE, max_iterations=1, **short)
    gibbs = [rtmpt.fit(*EXAMPLE, seed=seed, ess=80, r_hat=1.05, **short) for seed in SEEDS]
    theirs = peer("example", fit.bound.model, fit.bound.trials.table, peer_sweeps)
    rate = theirs.ess_per_sweep / theirs.sweep_seconds

    table = pd.DataFrame(map(figures, [*hmc, *gibbs]))
    table["times_rtmpt"] = table["ess_per_cpu_second"] / rate
    table["process_seconds"] = pd.Series(seconds)
    # Generously, rtmpt has both cores and stops at an ESS of exactly 400.
    table["process_times_rtmpt"] = 400 / rate / 2 / table["process_seconds"]
    print(hardware())
    print(f"{theirs.source}: {1000 * theirs.sweep_seconds:.1f} ms a sweep, {rate:.3f} ESS/CPU-s")
    print(table.to_string(index=False, float_format="%.3g"))
    print(f"Gibbs and HMC differ by at most {disagreement(hmc, gibbs):.1f} standard errors.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 30_000)
