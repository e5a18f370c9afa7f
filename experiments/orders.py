"""The order of processes: in simulations, and in the Arnold and the shooter data.

python experiments/orders.py real|none FIRST LAST    the data sets with these numbers
python experiments/orders.py arnold|shooter OUT [KIND ...]

With `real`, the paper's design and truth have one order or the other, in turns. With `none`, a
skewed motor time is all that an extra process could explain. Fits in OUT are read, not repeated.
"""

import sys
import time
import tomllib
from pathlib import Path

import numpy as np
from common import ARNOLD, HERE, hardware, kept
from kinds import ONE_DETECTION
from seeds import OPTIONS, SHOOTER

import rtmpt_jax as rtmpt
from rtmpt_jax.analysis.orders import KINDS, Orders, Rival
from rtmpt_jax.integration import modes

SHORT = {"kinds": KINDS[:2], "ess": 150, "r_hat": 1.05, "max_iterations": 2500, "progress": False}


def real(number: int) -> tuple[Orders, str]:
    spec = tomllib.loads((HERE / "recovery.toml").read_text())
    models = {name: HERE / f"models/{name}.eqn" for name in ("detect_first", "guess_first")}
    true = list(models)[number % 2]
    trials = rtmpt.simulate(
        models[true], rtmpt.Truth(**spec["truth"]), seed=number, **spec["design"]
    )
    return rtmpt.compare_orders(models, trials, **SHORT), true


def none(number: int) -> tuple[Orders, None]:
    """People control their response or else guess. No automatic process bears on it."""
    models = {
        "control first": rtmpt.Model.builtin("process_dissociation_by_key"),
        "automatic first": rtmpt.Model.builtin("process_dissociation_automatic_first_by_key"),
    }
    means = {"C": 0.7, "C+": 80, "C-": 80, "motor[left]": 380, "motor[right]": 340}
    sds = {"*": 0.2, "motor[left]": 30, "motor[right]": 30}
    truth = rtmpt.Truth(means | {"motor_tail": 80}, sds, motor_sd=30, max_motor_sd=60)
    source = models["control first"].restrict("A = 0.5", "A+ = 0", "A- = 0")
    trials = rtmpt.simulate(
        source, truth, people=20, trials=25, seed=number, motor_times="exgaussian"
    )
    return rtmpt.compare_orders(models, trials, **SHORT), None


def observed(data: str, out: Path, kinds: list[str]) -> Orders:
    if data == "shooter":
        models = {"control": SHOOTER[0], "default": HERE / "models/shooter_default_first.eqn"}
        trials, options = SHOOTER[1], OPTIONS
    else:
        names = "detect_guess", "default_interventionist"
        models = {name: rtmpt.Model.builtin(name).restrict(ONE_DETECTION) for name in names}
        trials, options = ARNOLD[1], {"outliers": "tukey", "contaminants": False}
    fits = {}
    for kind in kinds or KINDS:
        own = options | dict(zip(("process_times", "motor_times"), kind.split("-"), strict=True))
        if data == "shooter" and kind.startswith("diffusion"):
            own["formulas"] = "drift[A] ~ race"
        if data == "arnold" and kind.startswith("wald"):  # a full run would take hours
            own |= {"ess": 100, "r_hat": 1.05}
        for name, model in models.items():
            fit = fits[Rival(name, kind)] = kept(
                out / f"{name}_{kind}", rtmpt.fit, model, trials, **own
            )
            print(f"{name}, {kind}: {fit.log[-1]['cpu_seconds']:.0f} CPU-seconds", flush=True)
    return Orders.of(fits)


if __name__ == "__main__":
    what, *more = sys.argv[1:]
    print(hardware())
    if what in ("arnold", "shooter"):
        print(observed(what, Path(more[0]), more[1:]))
        sys.exit()
    modes.PEOPLE_DRAWS = 200  # people left out have no say in which order is named
    outcomes = []
    for number in range(int(more[0]), int(more[1]) + 1):
        began = time.process_time()
        orders, true = {"real": real, "none": none}[what](number)
        outcomes.append(orders.winner == true)
        print(
            f"== {number}: true {true}, named {orders.winner}, {time.process_time() - began:.0f} s"
        )
        print(orders, flush=True)
    print(f"Right in {np.sum(outcomes)} of {len(outcomes)}")
