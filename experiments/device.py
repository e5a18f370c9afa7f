"""Check and time the kernel, and profile and run the recovery study, on the device that JAX finds.

    python experiments/device.py [--out DIR] [--datasets N] [--peer-sweeps N] [--trace]

With its defaults it takes under ten minutes. On a GPU, `--datasets 2000` runs the whole study;
repeating the command with the same --out resumes it.
"""

import argparse
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from common import ARNOLD, HERE, SHARED, hardware, peer

import rtmpt_jax as rtmpt
from rtmpt_jax.problem import observed_data
from rtmpt_jax.process.problem import ProcessProblem
from rtmpt_jax.samplers.device import key_for, local_device, once

ON_CPU = jax.default_backend() == "cpu"
LANES = 1 if ON_CPU else 64


def check_kernel() -> None:
    table = pd.read_csv(SHARED / "reference/path_density.csv", dtype={"rates": str})
    table["rates"] = [np.array(text.split(), float) for text in table["rates"].fillna("")]
    errors = {"log_density": 0.0, "log_cdf": 0.0}
    for edges, rows in table.groupby(table["rates"].map(len)):
        rates = np.stack(rows["rates"].to_list()).reshape(len(rows), edges)
        for name in errors:
            function = getattr(rtmpt, f"path_{name}")
            values = function(rows["rt"], rates, rows["motor_mean"], rows["motor_sd"])
            errors[name] = np.max([errors[name], *np.abs(values - rows[name].to_numpy())])
    print(
        f"Largest errors in {len(table)} rows: "
        + ", ".join(f"{k} {v:.1e}" for k, v in errors.items())
    )
    if not all(error < 1e-6 for error in errors.values()):
        raise SystemExit("The kernel is wrong on this device.")


def repeat(function, position, count, data):
    """In a compiled loop, as the sampler calls it. Each call depends on the last."""
    return jax.lax.fori_loop(
        0, count, lambda _, x: x + 1e-12 * function(x, data).astype(x.dtype), position
    )


def cost(model: rtmpt.Model, trials, **reading) -> dict:
    """Microseconds for one chain: CPU time on a CPU, and wall time shared by the lanes on a GPU."""
    problem = ProcessProblem.read(model, trials, **reading)
    family, clock = problem.family, time.process_time if ON_CPU else time.monotonic
    with local_device() as device:
        data = observed_data(problem, device)
        start = once(device, type(family).start, family, key_for(1), data)
        row = {"trials": len(problem.trials.table), "nodes": family.packing.nodes}
        row["data_mb"] = sum(x.nbytes for x in jax.tree.leaves((data, start))) / 1e6
        for name, function, position, count in [
            ("value_us", family.log_density, start, 100),
            ("force_us", family.force, start.astype(np.float32), 1000),
        ]:
            times = []
            for _ in range(4):
                began = clock()
                jax.block_until_ready(
                    device.map(repeat, function, [(position, np.int64(count), data)] * LANES)
                )
                times.append((clock() - began) / count / LANES * 1e6)
            row[name] = np.median(times[1:])
            memory = jax.jit(function).lower(position, data).compile().memory_analysis()
            row["work_mb"] = max(row.get("work_mb", 0), memory.temp_size_in_bytes / 1e6)
    return row | {"problem": problem}


def time_kernel(peer_sweeps: int) -> None:
    model = rtmpt.Model.from_file(ARNOLD[0])
    truth = rtmpt.Truth(
        {"do": 0.5, "dn": 0.5, "g": 0.5, "motor[old]": 500, "motor[new]": 500, "*": 100}
    )
    rows = {"Arnold": cost(model, ARNOLD[1], outliers="tukey")}
    for people, trials in [(40, 30), (400, 30), (40, 300)]:
        table = rtmpt.simulate(model, truth, people=people, trials=trials)
        rows[f"{people} people x {2 * trials} trials"] = cost(model, table)
    arnold = rows["Arnold"]
    theirs = peer("arnold", model, arnold["problem"].trials.table, peer_sweeps)
    print(pd.DataFrame(rows).drop("problem").T.astype(float).to_string(float_format="%.4g"))
    ratio = 1e6 * theirs.sweep_seconds / (arnold["value_us"] + arnold["force_us"])
    print(f"One sweep takes {1000 * theirs.sweep_seconds:.0f} ms ({theirs.source}).")
    print(f"Value and gradient together take 1/{ratio:.0f} of that.")


def run_study(out: Path, datasets: int, trace: bool) -> None:
    spec = HERE / "recovery.toml"
    began, cpu = time.monotonic(), time.process_time()
    with jax.profiler.trace(out / "trace") if trace else nullcontext():
        study = rtmpt.study(spec, out / "recovery", datasets=datasets)
    print(study)
    print(study.fits[["seconds", "iterations", "attempts", "modes", "light_modes"]].describe())
    print(f"{time.monotonic() - began:.0f} s and {time.process_time() - cpu:.0f} CPU-s in all")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="keeps the study; by default it is discarded")
    parser.add_argument("--datasets", type=int, default=4 if ON_CPU else 256, help="0 for none")
    parser.add_argument("--peer-sweeps", type=int, default=0, help="time rtmpt too; takes longer")
    parser.add_argument("--trace", action="store_true", help="write a profile to OUT/trace")
    options = parser.parse_args()
    print(hardware())
    check_kernel()
    time_kernel(options.peer_sweeps)
    with tempfile.TemporaryDirectory() as scratch:
        if options.datasets:
            run_study(options.out or Path(scratch), options.datasets, options.trace)
