"""What the benchmark times, and the inputs that it simulates."""

from pathlib import Path
from typing import NamedTuple

import contaminants
import numpy as np
import pandas as pd
from common import ARNOLD, AS_IN_THE_PAPER, EXAMPLE, HERE, SHARED
from kinds import ONE_DETECTION

import rtmpt_jax as rtmpt

SLOPES = "rt ~ x + (1 + x | person)"
_SEED = 2027  # of the inputs


class Job(NamedTuple):
    """A command of the command line, with the arguments of its Python function."""

    command: str
    inputs: tuple
    options: dict
    after: tuple[str, ...] = ()
    """The jobs whose results and compiled code it starts with."""
    in_first_release: bool = True


def _write_tasks(folder: Path, tasks: int) -> None:
    """Each task has a detection and a guess of its own."""
    lines, means = [], {"motor[all]": 450}
    for task in range(tasks):
        d, g = f"d{task}", f"g{task}"
        lines += [f"old{task} ; hit ; {d} + (1-{d})*{g}", f"old{task} ; miss ; (1-{d})*(1-{g})"]
        lines += [f"new{task} ; fa ; (1-{d})*{g}", f"new{task} ; cr ; {d} + (1-{d})*(1-{g})"]
        means |= {d: 0.6, g: 0.45, f"{d}-": 180, f"{d}+": 90, f"{g}-": 120, f"{g}+": 70}
    model = folder / f"tasks_{tasks}.eqn"
    model.write_text("\n".join(lines))
    truth = rtmpt.Truth(means, {"*": 0.25, "motor[all]": 50}, motor_sd=40, max_motor_sd=100)
    table = rtmpt.simulate(model, truth, people=20, trials=72, seed=_SEED)
    table.round().to_csv(model.with_suffix(".csv"), index=False)


def write_inputs(folder: Path) -> None:
    folder.mkdir(parents=True)
    example = pd.read_csv(EXAMPLE[1], sep=" ")
    example.sample(frac=0.98, random_state=_SEED).to_csv(folder / "fewer.csv", index=False)
    tree, truth = contaminants.TREE, contaminants.TREE_TRUTH
    for name, people, trials in [("small", 20, 72), ("people", 200, 72), ("trials", 20, 720)]:
        table = rtmpt.simulate(tree, truth, people=people, trials=trials, seed=_SEED).round()
        table = table.assign(eight=table.index % 8, nine=table.index % 9)
        table.to_csv(folder / f"{name}.csv", index=False)
    for size in (1, 10):
        _write_tasks(folder, size)
        item = np.arange(100 * size)
        plan = pd.DataFrame({"item": item, "frequency": item % 20 + 1})
        truth = contaminants.LAW_TRUTH
        table = rtmpt.simulate(contaminants.LAW, truth, people=25, plan=plan, seed=_SEED)
        table.round().to_csv(folder / f"items_{len(item)}.csv", index=False)
    law = rtmpt.Truth(
        {"shift": 350, "shape": 1.8, "Intercept": 2, "x": -0.3},
        {"shift": 50, "shape": 0.001, "Intercept": 0.4, "x": 0.1},
    )
    plan = pd.DataFrame({"x": np.arange(400) % 2})
    table = rtmpt.simulate(SLOPES, law, people=40, plan=plan, seed=_SEED)
    table.round().to_csv(folder / "one_shape.csv", index=False)
    contaminants.raw_times().to_csv(folder / "raw.csv", index=False)


def jobs(inputs: Path) -> dict[str, Job]:
    """By name."""
    one_detection = {"restrict": list(ONE_DETECTION)}
    small = "detect_guess", inputs / "small.csv"
    faces = HERE / "models/faces.eqn", SHARED / "data/singmann2013_faces.csv"
    with_items = {
        "restrict": ["u- = 0"],
        "formulas": ["do ~ 1 + (1 | stim)", "dn ~ 1 + (1 | stim)"],
        "columns": {"person": "id", "tree": "type", "category": "resp"},
        "contaminants": True,
    }
    raw = SLOPES, inputs / "raw.csv"
    rivals = "example", "example, one detection"
    return {
        "demo": Job("demo", (), {}),
        "example": Job("fit", EXAMPLE, AS_IN_THE_PAPER),
        "example, 2% fewer trials": Job(
            "fit", (EXAMPLE[0], inputs / "fewer.csv"), AS_IN_THE_PAPER, after=("example",)
        ),
        "example, one detection": Job("fit", EXAMPLE, AS_IN_THE_PAPER | one_detection),
        "example by Gibbs": Job(
            "fit", EXAMPLE, AS_IN_THE_PAPER | {"sampler": "gibbs", "max_iterations": 4000}
        ),
        "compare": Job("compare", (), {}, after=rivals),
        "report": Job("report", (), {}, after=("example",)),
        "evidence": Job("compare", (), {"evidence": True}, after=rivals, in_first_release=False),
        "small": Job("fit", small, one_detection),
        "ten times the people": Job("fit", (small[0], inputs / "people.csv"), one_detection),
        "ten times the trials": Job("fit", (small[0], inputs / "trials.csv"), one_detection),
        **{
            f"{2 * tasks} processes": Job(
                "fit", (inputs / f"tasks_{tasks}.eqn", inputs / f"tasks_{tasks}.csv"), {}
            )
            for tasks in (1, 10)
        },
        **{
            f"{items} items": Job("regress", (contaminants.LAW, inputs / f"items_{items}.csv"), {})
            for items in (100, 1000)
        },
        **{
            f"{values} values": Job("fit", small, one_detection | {"formulas": [f"g ~ {values}"]})
            for values in ("eight", "nine")
        },
        **{
            kind: Job("fit", small, one_detection | {"process_times": kind}, in_first_release=False)
            for kind in ("wald", "diffusion")
        },
        "orders": Job(
            "orders",
            (inputs / "small.csv", "detect_guess", "default_interventionist"),
            one_detection | {"kinds": ["exponential-normal", "exponential-exgaussian"]},
            in_first_release=False,
        ),
        "Arnold": Job("fit", ARNOLD, AS_IN_THE_PAPER | {"outliers": "tukey"}),
        "faces": Job("fit", faces, with_items),
        "raw times": Job("regress", raw, {"contaminants": False}),
        "raw times, contaminants": Job("regress", raw, {"contaminants": True}),
        "one shape": Job("regress", (SLOPES, inputs / "one_shape.csv"), {}),
    }
