"""The measurements of `device.py`, each of which yields its figures as Markdown."""

import gzip
import json
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np
import pandas as pd
from common import ARNOLD, AS_IN_THE_PAPER, EXAMPLE, HERE, SHARED, hardware

import rtmpt_jax as rtmpt
from rtmpt_jax.devices.batches import Batches, vmapped
from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.engine import step_of
from rtmpt_jax.studies.spec import read_spec


def shown(table: pd.DataFrame) -> str:
    return f"```\n{table.to_string(float_format='%.4g')}\n```"


def heading(real: bool):
    yield f"# {hardware()}" + ("" if real else ": a rehearsal with no GPU")


def densities():
    """On JAX's default device."""
    table = pd.read_csv(SHARED / "reference/path_density.csv", dtype={"rates": str})
    table["rates"] = [np.array(text.split(), float) for text in table["rates"].fillna("")]
    errors = {"log_density": 0.0, "log_cdf": 0.0}
    for edges, rows in table.groupby(table["rates"].map(len)):
        rates = np.stack(rows["rates"].to_list()).reshape(len(rows), edges)
        for name in errors:
            function = getattr(rtmpt, f"path_{name}")
            values = function(rows["rt"], rates, rows["motor_mean"], rows["motor_sd"])
            errors[name] = np.max([errors[name], *np.abs(values - rows[name].to_numpy())])
    largest = ", ".join(f"{name} {error:.1e}" for name, error in errors.items())
    yield f"Largest errors in {len(table)} reference rows: {largest}."
    if not all(error < 1e-6 for error in errors.values()):
        raise SystemExit("The densities are wrong on this device.")


def agreement(folder: Path) -> str:
    """With the published run, on the data sets that both hold."""
    ours, theirs = (
        pd.read_parquet(own / "batches").set_index("dataset") for own in (folder, HERE / "recovery")
    )
    theirs = theirs.loc[ours.index.intersection(theirs.index)]
    ours = ours.loc[theirs.index]
    (condition,) = read_spec(HERE / "recovery.toml").conditions
    rows = condition.followed
    means = np.flatnonzero(
        (rows["level"] == "population") & ~rows["quantity"].isin(condition.source.estimands.sds)
    )

    def column(fits, name):
        return np.stack(fits[name])[:, means]

    gaps = (column(ours, "median") - column(theirs, "median")) / column(theirs, "sd")
    z = gaps.mean(0) / (gaps.std(0, ddof=1) / np.sqrt(len(gaps)))
    widths = np.log(column(ours, "sd") / column(theirs, "sd"))
    return (
        f"On {len(gaps)} data sets, the medians of the {len(means)} population means differ from "
        f"the published run's by {np.sqrt((gaps**2).mean()):.3f} posterior SDs (root mean "
        f"square). The largest mean difference is {np.abs(z).max():.1f} standard errors, and the "
        f"posterior SDs are {np.exp(widths.mean()):.3f} times as wide."
    )


def _kernels(programs, static, arguments, folder: Path) -> pd.DataFrame:
    """The operations that take longest in one more run of a batch."""
    with jax.profiler.trace(folder):
        jax.block_until_ready(programs.run(vmapped, static, *arguments))
    with gzip.open(max(folder.glob("**/*.trace.json.gz"))) as file:
        events = json.load(file)["traceEvents"]
    seconds, runs = Counter(), Counter()
    for event in events:
        if "hlo_op" in event.get("args", {}) and not event["name"].startswith("while"):
            seconds[event["name"]] += event["dur"] / 1e6
            runs[event["name"]] += 1
    return pd.DataFrame({"seconds": seconds, "runs": runs}, dtype=float).nlargest(30, "seconds")


def study(folder: Path, datasets: int, batch: int | None):
    """The folder is named for the state of the cache. The steps' times leave compilation out."""
    run_batch, steps, widest = Batches.run_batch, defaultdict(lambda: np.zeros(3)), {}

    def timed(device, requests, static, arguments, expected):
        began, step = time.monotonic(), step_of(requests[0].call)
        run_batch(device, requests, static, arguments, expected)
        name = step.__name__, "wide" if len(requests) > device.width / 32 else "narrow"
        steps[name] += 1, len(requests), time.monotonic() - began
        if step is hmc.advance and len(requests) >= max(widest, default=0):
            widest.clear()
            widest[len(requests)] = device.programs, static, arguments

    began = time.monotonic()
    with patch.object(Batches, "run_batch", timed):
        result = rtmpt.study(HERE / "recovery.toml", folder, datasets=datasets, batch=batch)
    fits, seconds = result.fits, time.monotonic() - began
    yield (
        f"The recovery study: {len(fits):,} data sets on {fits['device'].iloc[-1]} in "
        f"{seconds:.0f} s, from a {folder.name} cache. {fits['converged'].sum():,} converged."
    )
    yield agreement(folder)
    yield shown(pd.DataFrame(steps, ["batches", "calls", "seconds"]).T)
    if folder.name == "warm":
        yield shown(_kernels(*widest[max(widest)], folder.with_name("trace")))


def _row(name: str, fit: rtmpt.Fit, reference: pd.DataFrame) -> dict:
    (first, *_, last), summary = fit.log, fit.summary()
    keys = [key for key in ("quantity", "name", "group") if key in reference]
    both = reference.merge(summary, on=keys, suffixes=("_reference", ""))
    inside = both["median"].between(both["low"], both["high"])
    return {
        "data": name,
        "sampler": fit.settings.sampler,
        "device": fit.device,
        "warm_up_s": first["seconds"],
        "sampling_s": last["seconds"] - first["seconds"],
        "iterations": last["iterations"],
        "ess": last["ess"],
        "converged": fit.converged,
        "inside": f"{inside.sum()} of {len(inside)}",
    }


def fits(device: str, only: str | None = None):
    """The example by HMC until it converges, and the others for 250 iterations.

    Gibbs starts from HMC's chains, which spares its warm-up. "inside" counts the medians within two
    SDs of the example's reference posterior, or within the paper's intervals.
    """
    example = pd.read_csv(SHARED / "reference/example_posterior.csv", dtype={"name": str})
    example = example.drop(columns="group", errors="ignore").assign(
        low=lambda t: t["median"] - 2 * t["sd"], high=lambda t: t["median"] + 2 * t["sd"]
    )
    paper = pd.read_csv(SHARED / "reference/paper_table2_exp2.csv")
    paper = paper.rename(columns={"hdi_low": "low", "hdi_high": "high"})
    for name, files, reference, options in [
        ("example", EXAMPLE, example, {}),
        ("Arnold", ARNOLD, paper, {"outliers": "tukey", "max_iterations": 250}),
    ]:
        if only not in (None, name):
            continue
        fit = rtmpt.fit(*files, device=device, progress=False, **AS_IN_THE_PAPER, **options)
        modes = [mode._replace(chunks=[]) for mode in fit.run.modes]
        start = fit.run._replace(modes=modes, iterations=0, thin=1, met=False)
        settings = replace(fit.settings, sampler="gibbs", max_iterations=250)
        warmed = [{"seconds": 0.0, "cpu_seconds": 0.0}]
        gibbs = rtmpt.Fit.sampled(fit.bound, settings, (start, warmed), None, device, False)
        yield shown(pd.DataFrame([_row(name, own, reference) for own in (fit, gibbs)]))
