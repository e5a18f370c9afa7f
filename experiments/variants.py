"""Two variations on recovery.toml, with its design and truth.

python experiments/variants.py steady-motor OUT [DATASETS]  half the assumed motor SD
python experiments/variants.py mimicry OUT [DATASETS]       the paper's mimicry study
"""

import sys
import tomllib

from common import HERE

import rtmpt_jax as rtmpt


def spec(variant: str) -> dict:
    base = tomllib.loads((HERE / "recovery.toml").read_text())
    model = HERE / base.pop("model")
    if variant == "steady-motor":
        truth = base["truth"] | {
            name: base["truth"][name] / 2 for name in ("motor_sd", "max_motor_sd")
        }
        return base | {"model": model, "truth": truth}
    rivals = {"guess_first": model, "detect_first": HERE / "models/detect_first.eqn"}
    # A few fits of the wrong model mix very slowly, and would take hours with the default budget.
    return base | {"kind": variant, "models": rivals, "datasets": 100, "max_iterations": 500}


if __name__ == "__main__":
    datasets = int(sys.argv[3]) if len(sys.argv) > 3 else None
    print(rtmpt.study(spec(sys.argv[1]), sys.argv[2], datasets=datasets))
