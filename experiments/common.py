"""What the experiments share: outside data, the hardware's name, and the R package's speed."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import arviz_stats
import jax
import numpy as np
import pandas as pd
import psutil

import rtmpt_jax as rtmpt

SHARED = Path(os.environ.get("RTMPT_SHARED", "../shared")).resolve()
HERE = Path(__file__).parent
EXAMPLE = SHARED / "models/detect_guess.mdl", SHARED / "data/rtmpt_example.txt"
ARNOLD = SHARED / "models/default_interventionist.eqn", SHARED / "data/arnold2015_exp2.csv"
AS_IN_THE_PAPER = {"priors": "paper", "contaminants": False}

# Published with the reference data, for one core of an AMD EPYC. Used where rtmpt is not installed.
RECORDED_SWEEP_SECONDS = {"example": 0.0085, "arnold": 0.085, "recovery": 0.052}
RECORDED_ESS_PER_SWEEP = 45 / 60_000  # on the example
_BLOCK = 200
_SWEEPS_FOR_ESS = 20_000  # a shorter run cannot show how slowly it mixes


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = f"{name[1] if name else platform.processor()}, {os.cpu_count()} cores"
    gpu = "" if jax.default_backend() == "cpu" else f"{jax.devices()[0].device_kind}; "
    return f"{gpu}{cpu}; JAX {jax.__version__}"


def kept(folder: Path, fit, *arguments, **options) -> rtmpt.Fit:
    """The fit in a folder, made first if it is not there. A stopped one resumes."""
    if not (folder / "fit.nc").exists():
        fit(*arguments, checkpoint=folder / "checkpoint.nc", **options).write(folder)
        (folder / "checkpoint.nc").unlink()
    return rtmpt.load(folder)


class PeerRun(NamedTuple):
    sweep_seconds: float
    """CPU time of one sweep of one chain, in the sampling phase."""
    ess_per_sweep: float
    """Of the worst population mean."""
    source: str


def has_peer() -> bool:
    check = ["Rscript", "-e", "library(rtmpt)"]
    return (
        bool(shutil.which("Rscript")) and not subprocess.run(check, capture_output=True).returncode
    )


def peer(name: str, model, trials: pd.DataFrame, sweeps: int) -> PeerRun:
    """Run the installed R package for two chains of ``sweeps``, or give recorded figures."""
    if not sweeps or not has_peer():
        recorded = "recorded figures from an AMD EPYC; rtmpt was not run"
        return PeerRun(RECORDED_SWEEP_SECONDS[name], RECORDED_ESS_PER_SWEEP, recorded)
    lines = []
    for tree in model.trees:
        for category in (c for c in model.categories if c.tree == tree):
            paths = "+".join(str(p) for p in model.paths if (p.tree, p.category) == category)
            lines.append(f"{paths} ; {model.responses.index(model.response_of[category])}")
        lines.append("")
    table = pd.DataFrame(
        {
            "subj": pd.factorize(trials["person"])[0],
            "group": pd.factorize(trials["group"])[0],
            "tree": [model.trees.index(tree) for tree in trials["tree"]],
            "cat": [
                model.categories.index(c)
                for c in map(tuple, trials[["tree", "category"]].to_numpy())
            ],
            "rt": (trials["rt"] * 1000).round().astype(int),
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.mdl").write_text("\n".join(lines))
        table.to_csv(Path(folder, "trials.txt"), sep=" ", index=False)
        command = ["Rscript", str(HERE.resolve() / "peer.R"), str(sweeps), str(_BLOCK)]
        # It reports after each block of sweeps, so the time between reports is sampling alone.
        with psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
            clock = [
                sum(process.cpu_times()[:2]) for line in process.stdout if "Iterations" in line
            ]
        draws = np.stack([pd.read_csv(Path(folder, f"chain{i}.csv")) for i in (1, 2)])
    seconds = float(np.median(np.diff(clock))) / (2 * _BLOCK)
    if sweeps < _SWEEPS_FOR_ESS:
        return PeerRun(seconds, RECORDED_ESS_PER_SWEEP, "rtmpt timed here; its ESS as recorded")
    ess = arviz_stats.ess(draws, method="bulk").min()
    return PeerRun(seconds, ess / (2 * sweeps), "rtmpt, run here")
