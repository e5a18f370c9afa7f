"""The kinds of process and motor time: what they cost, and how they fit real data.

python experiments/kinds.py example [SEED ...]    whole fits of the diffusion example
python experiments/kinds.py iteration             one iteration, beside the R package's
python experiments/kinds.py shooter|arnold|guess_first OUT [PROCESSES-MOTOR ...]

Fits that are already in OUT are read, not repeated.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from common import ARNOLD, HERE, SHARED, hardware, has_peer, kept
from formula_speed import STEPS, iteration_ms
from seeds import OPTIONS, SHOOTER

import rtmpt_jax as rtmpt
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.results.tables import show

FILES = SHARED / "models/detect_guess.mdl", SHARED / "data/diffusion_example.csv"
ONE_DETECTION = "do = dn", "do- = dn-", "do+ = dn+"
PAIRS = "exponential-normal", "exponential-exgaussian", "wald-normal", "diffusion-student"
_PEER_BLOCK, _PEER_BLOCKS = 20, 6


def example(seeds: list[int]) -> pd.DataFrame:
    model, rows = rtmpt.Model.from_file(FILES[0]).restrict(ONE_DETECTION), []
    for seed in seeds:
        for kind in ("diffusion", "wald"):
            began = time.process_time()
            fit = rtmpt.fit(model, FILES[1], process_times=kind, seed=seed, progress=False)
            sampling = fit.log[-1]["cpu_seconds"] - fit.log[0]["cpu_seconds"]
            rows.append(
                {"kind": kind, "seed": seed, "converged": fit.converged}
                | {"cpu_seconds": time.process_time() - began}
                | {"ess_per_second": fit.draws.outcome.least_ess / sampling}
                | {"ms_per_iteration": 250 * sampling / fit.draws.outcome.iterations}
            )
    return pd.DataFrame(rows)


def peer_iteration_ms() -> float:
    """Early in its warm-up, where its iterations are cheapest."""
    command = ["Rscript", HERE / "peer_diffusion.R", *FILES, str(_PEER_BLOCK)]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        clock = []
        for line in process.stdout:
            if "Iterations" in line:
                clock.append(sum(process.cpu_times()[:2]))
            if len(clock) == _PEER_BLOCKS:
                process.kill()
                break
    return 1000 * float(np.median(np.diff(clock))) / (2 * _PEER_BLOCK)


def iteration() -> pd.DataFrame:
    """Of a fixed number of leapfrog steps. The longer data are drawn like the example."""
    model, bounds = rtmpt.Model.from_file(FILES[0]).restrict(ONE_DETECTION), {}
    means = {"threshold[do]": 1.1, "threshold[g]": 0.8, "motor[0]": 450, "motor[1]": 500, "*": 0.5}
    truth = rtmpt.Truth(means, {"*": 0.15, "motor[0]": 60, "motor[1]": 60}, max_motor_sd=120)
    longer = rtmpt.simulate(model, truth, people=16, trials=400, process_times="diffusion")
    for pair in (*PAIRS, "wald-exponential", "exponential-exponential", "exponential-student"):
        kinds = dict(zip(("process_times", "motor_times"), pair.split("-"), strict=True))
        bounds[pair] = BoundTree.read(model, FILES[1], contaminants=False, **kinds)
        if pair in ("diffusion-student", "wald-exponential"):
            bounds[f"{pair}, ten times the trials"] = BoundTree.read(
                model, longer, contaminants=False, **kinds
            )
    table = iteration_ms(bounds, ["hmc"]).rename(columns={"hmc": f"ms for {STEPS} steps"})
    if has_peer():
        table.loc["rtmpt, diffusion"] = peer_iteration_ms()
    return table.reset_index()


def compared(data: str, out: Path, pairs: list[str]) -> pd.DataFrame:
    fits = {}
    for pair in pairs or PAIRS:
        processes, motor = pair.split("-")
        options = {"process_times": processes, "motor_times": motor, "progress": False}
        if data == "shooter":
            formula = "drift[A] ~ race" if processes == "diffusion" else "A ~ race"
            given, options = SHOOTER, options | OPTIONS | {"formulas": formula}
        else:
            detect_first = rtmpt.Model.builtin("detect_guess").restrict(ONE_DETECTION)
            given = ARNOLD if data == "guess_first" else (detect_first, ARNOLD[1])
            options |= {"outliers": "tukey", "contaminants": False}
        fits[pair] = fit = kept(out / pair, rtmpt.fit, *given, **options)
        print(f"{pair}, {fit.log[-1]['cpu_seconds']:.0f} CPU-seconds\n{fit}\n", flush=True)
    return rtmpt.compare(fits).query("criterion in ('loo', 'waic')")


if __name__ == "__main__":
    what, *more = sys.argv[1:]
    if what == "example":
        table = example([int(seed) for seed in more] or [1, 2, 3])
    else:
        table = iteration() if what == "iteration" else compared(what, Path(more[0]), more[1:])
    print(f"{hardware()}\n{show(table)}")
