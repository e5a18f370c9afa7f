"""The time of an iteration under formulas, beside the 15 trees of recovery.toml copied by hand.

python experiments/formula_speed.py
"""

import time

import numpy as np
import pandas as pd
from common import HERE, hardware

import rtmpt_jax as rtmpt
from rtmpt_jax.problem import observed_data
from rtmpt_jax.process.problem import ProcessProblem
from rtmpt_jax.samplers.chain import CHUNK, Chain, Tuning
from rtmpt_jax.samplers.device import local_device
from rtmpt_jax.samplers.engine import Engine
from rtmpt_jax.samplers.search import climb
from rtmpt_jax.studies.simulation import draw_data_set
from rtmpt_jax.studies.spec import read_spec

STEPS = 30  # of the leapfrog, in a trajectory
CODINGS = {"own SD for each level": "0 + {0} + (0 + {0} | person)", "one person intercept": "{0}"}


def problems(device) -> dict[str, ProcessProblem]:
    condition = read_spec(HERE / "recovery.toml").conditions[0]
    source, key = condition.source, np.array([0, 1], np.uint32)
    ((responses, _),) = device.map(
        draw_data_set, source.family, [(key, condition.population, source.design)]
    )
    table = source.labelled(responses)
    kind, old = table["tree"].str[:-1], table["category"] == "old"
    two_trees = table.assign(
        tree=np.where(kind == "new", "lure", "target"),
        category=np.where(kind == "new", np.where(old, "fa", "cr"), np.where(old, "hit", "miss")),
        strength=kind.mask(kind == "new"),
        base_rate="r" + table["tree"].str[-1],
    )
    found = {"copied by hand": ProcessProblem.read(source.model, table)}
    for name, coding in CODINGS.items():
        formulas = [
            f"{process}{sign} ~ {coding.format(factor)}"
            for process, factor in (("do", "strength"), ("g", "base_rate"))
            for sign in ("", "-", "+")
        ]
        model = rtmpt.Model.builtin("default_interventionist")
        found[name] = ProcessProblem.read(model, two_trees, formulas=formulas)
    return found


def main() -> None:
    with local_device() as device:
        ready, rows = [], []
        for name, problem in problems(device).items():
            engine = Engine(problem.family, observed_data(problem, device), device, (1,))
            (draws,) = engine.random(climb, [()])
            (metric,) = engine.metrics([draws], probes=4)
            chain = Chain(draws[0].astype(float), np.float64(-np.inf))
            tuning = Tuning(metric, np.float64(0.05), np.float64(0.05 * STEPS))
            for sampler in ("hmc", "gibbs"):
                chains, _, _ = engine.advance(problem.sampler(sampler), [chain], [tuning])
                ready.append((name, sampler, engine, (problem.sampler(sampler), chains, [tuning])))
        for name, sampler, engine, arguments in ready * 8:  # in turn, so that drift hits all alike
            began = time.process_time()
            engine.advance(*arguments)
            rows.append((name, sampler, (time.process_time() - began) / CHUNK * 1000))
    table = pd.DataFrame(rows, columns=["model", "sampler", "ms"])
    table = table.pivot_table("ms", "model", "sampler", aggfunc="median")
    print(f"{hardware()}\n{table.join(table / table.loc['copied by hand'], rsuffix='_ratio')}")


if __name__ == "__main__":
    main()
