"""The CPU time of the exact density and of the gradient, beside a sweep of the R package.

python experiments/kernel_speed.py [PEER_SWEEPS]
"""

import sys
import time

import jax
import numpy as np
import pandas as pd
from common import ARNOLD, hardware, peer

import rtmpt_jax as rtmpt
from rtmpt_jax.devices.calls import once
from rtmpt_jax.devices.choice import open_cores
from rtmpt_jax.models.bound import observed_data
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.samplers.engine import key_for


def repeat(function, position, count, data):
    """In a compiled loop, as the sampler calls it. Each call depends on the last."""
    return jax.lax.fori_loop(
        0, count, lambda _, x: x + 1e-12 * function(x, data).astype(x.dtype), position
    )


def cost(model: rtmpt.Model, trials, **reading) -> dict:
    """Microseconds of CPU time for one chain."""
    bound = BoundTree.read(model, trials, **reading)
    target, clock = bound.target, time.process_time
    with open_cores() as device:
        data = observed_data(bound, device)
        start = once(device, type(target).start, target, key_for(1), data)
        row = {"trials": len(bound.trials.table), "nodes": bound.likelihood.packing.nodes}
        row["data_mb"] = sum(x.nbytes for x in jax.tree.leaves((data, start))) / 1e6
        for name, function, position, count in [
            ("value_us", target.log_density, start, 100),
            ("gradient_us", target.approximate_gradient, start.astype(np.float32), 1000),
        ]:
            times = []
            for _ in range(4):
                began = clock()
                once(device, repeat, function, position, np.int64(count), data)
                times.append((clock() - began) / count * 1e6)
            row[name] = np.median(times[1:])
            memory = jax.jit(function).lower(position, data).compile().memory_analysis()
            row["work_mb"] = max(row.get("work_mb", 0), memory.temp_size_in_bytes / 1e6)
    return row | {"bound": bound}


def time_kernel(peer_sweeps: int) -> None:
    model = rtmpt.Model.from_file(ARNOLD[0])
    truth = rtmpt.Truth(
        {"do": 0.5, "dn": 0.5, "g": 0.5, "motor[old]": 500, "motor[new]": 500, "*": 100},
        max_motor_sd=150,
    )
    rows = {"Arnold": cost(model, ARNOLD[1], outliers="tukey")}
    for people, trials in [(40, 30), (400, 30), (40, 300)]:
        table = rtmpt.simulate(model, truth, people=people, trials=trials)
        rows[f"{people} people x {2 * trials} trials"] = cost(model, table)
    arnold = rows["Arnold"]
    theirs = peer("arnold", model, arnold["bound"].trials.table, peer_sweeps)
    print(pd.DataFrame(rows).drop("bound").T.astype(float).to_string(float_format="%.4g"))
    ratio = 1e6 * theirs.sweep_seconds / (arnold["value_us"] + arnold["gradient_us"])
    print(f"One sweep takes {1000 * theirs.sweep_seconds:.0f} ms ({theirs.source}).")
    print(f"Value and gradient together take 1/{ratio:.0f} of that.")


if __name__ == "__main__":
    print(hardware())
    time_kernel(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
