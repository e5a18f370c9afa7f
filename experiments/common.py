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

SHARED = Path(os.environ.get("RTMPT_SHARED", "../shared"))
HERE = Path(__file__).parent
EXAMPLE = SHARED / "models/detect_guess.mdl", SHARED / "data/rtmpt_example.txt"
ARNOLD = SHARED / "models/default_interventionist.eqn", SHARED / "data/arnold2015_exp2.csv"

# Published with the reference data, for one core of an AMD EPYC. Used where rtmpt is not installed.
RECORDED_SWEEP_SECONDS = {"example": 0.0085, "arnold": 0.085, "recovery": 0.052}
RECORDED_ESS_PER_SWEEP = 45 / 60_000  # on the example


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = f"{name[1] if name else platform.processor()}, {os.cpu_count()} cores"
    gpu = "" if jax.default_backend() == "cpu" else f"{jax.devices()[0].device_kind}; "
    return f"{gpu}{cpu}; JAX {jax.__version__}"


class PeerRun(NamedTuple):
    sweep_seconds: float
    """CPU time of one sweep of one chain, in the sampling phase."""
    ess_per_sweep: float
    """Of the worst population mean or SD."""
    source: str


def _has_peer() -> bool:
    check = ["Rscript", "-e", "library(rtmpt)"]
    return bool(shutil.which("Rscript")) and not subprocess.run(check, capture_output=True).returncode


def peer(name: str, model, trials: pd.DataFrame, sweeps: int) -> PeerRun:
    """Run the installed R package for two chains of ``sweeps``, or fall back on recorded figures."""
    if not sweeps or not _has_peer():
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
            "cat": [model.categories.index(c) for c in zip(trials["tree"], trials["category"])],
            "rt": (trials["rt"] * 1000).round().astype(int),
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.mdl").write_text("\n".join(lines))
        table.to_csv(Path(folder, "trials.txt"), sep=" ", index=False)
        command = ["Rscript", str(HERE.resolve() / "peer.R"), str(sweeps)]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        seconds = float(Path(folder, "seconds.txt").read_text())
        draws = np.stack([pd.read_csv(Path(folder, f"chain{i}.csv")) for i in (1, 2)])
    ess = arviz_stats.ess(draws, method="bulk").min()
    return PeerRun(seconds / (2 * sweeps), ess / (2 * sweeps), "rtmpt, run here")
