"""The time of an iteration under formulas, beside the 15 trees of recovery.toml copied by hand.

python experiments/formula_speed.py
"""

import time

import numpy as np
import pandas as pd
from common import HERE, hardware

import rtmpt_jax as rtmpt
from rtmpt_jax.devices.calls import Common, Each, once
from rtmpt_jax.devices.choice import open_cores
from rtmpt_jax.models.bound import observed_data
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.samplers.chain import CHAINS, CHUNK, Tuning
from rtmpt_jax.samplers.engine import Engine
from rtmpt_jax.samplers.metric import estimate_metric
from rtmpt_jax.samplers.search import climb
from rtmpt_jax.studies.simulation import draw_data_set
from rtmpt_jax.studies.spec import read_spec

STEPS = 30  # of the leapfrog, in a trajectory
CODINGS = {"own SD for each level": "0 + {0} + (0 + {0} | person)", "one person intercept": "{0}"}


def codings(device) -> dict[str, BoundTree]:
    condition = read_spec(HERE / "recovery.toml").conditions[0]
    source, key = condition.source, np.array([0, 1], np.uint32)
    responses, _ = once(
        device, draw_data_set, source.target, key, condition.population, source.data
    )
    table = source.labelled(responses)
    kind, old = table["tree"].str[:-1], table["category"] == "old"
    two_trees = table.assign(
        tree=np.where(kind == "new", "lure", "target"),
        category=np.where(kind == "new", np.where(old, "fa", "cr"), np.where(old, "hit", "miss")),
        strength=kind.mask(kind == "new"),
        base_rate="r" + table["tree"].str[-1],
    )
    found = {"copied by hand": BoundTree.read(source.model, table)}
    for name, coding in CODINGS.items():
        formulas = [
            f"{process}{sign} ~ {coding.format(factor)}"
            for process, factor in (("do", "strength"), ("g", "base_rate"))
            for sign in ("", "-", "+")
        ]
        model = rtmpt.Model.builtin("default_interventionist")
        found[name] = BoundTree.read(model, two_trees, formulas=formulas)
    return found


def iteration_ms(bounds: dict[str, BoundTree], samplers: list[str]) -> pd.DataFrame:
    """CPU time, by model and sampler."""
    with open_cores() as cpu:
        ready, rows = [], []
        for name, bound in bounds.items():
            observed = observed_data(bound, cpu).observed
            engine = Engine(bound.target, bound.data, observed, (1,))
            ((chains, draws, _, _),) = cpu.answer([engine.call(climb, Each(engine.keys()))])
            ((metric, _),) = cpu.answer([engine.call(estimate_metric, draws[0], 50.0, Common(4))])
            tuning = Tuning(metric, 0.05, float(STEPS))
            for sampler in samplers:
                ((moved, *_),) = cpu.answer(
                    [engine.advance(bound.sampler(sampler), chains, tuning)]
                )
                ready.append((name, sampler, engine.advance(bound.sampler(sampler), moved, tuning)))
        for name, sampler, call in ready * 5:  # in turn, so that drift hits all alike
            began = time.process_time()
            cpu.answer([call])
            rows.append((name, sampler, (time.process_time() - began) / CHAINS / CHUNK * 1000))
    table = pd.DataFrame(rows, columns=["model", "sampler", "ms"])
    return table.pivot_table("ms", "model", "sampler", aggfunc="median")


def main() -> None:
    with open_cores() as cpu:
        bounds = codings(cpu)
    table = iteration_ms(bounds, ["hmc", "gibbs"])
    ratios = (table / table.loc["copied by hand"]).add_suffix("_ratio")
    print(f"{hardware()}\n{table.join(ratios)}")


if __name__ == "__main__":
    main()
