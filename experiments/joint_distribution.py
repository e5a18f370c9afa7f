"""The tests' joint-distribution check for further models.

python -m experiments.joint_distribution [CASE ...]
"""

import sys

import numpy as np

from rtmpt_jax import Model
from rtmpt_jax.devices.programs import precision
from rtmpt_jax.models.tree import settings_for
from tests.cases import AWKWARD, planned
from tests.samplers.test_joint_distribution import (
    DESIGN,
    LIMIT,
    gibbs_transition,
    hmc_transition,
    z_scores,
)

STATED = DESIGN["priors"].stated | {"contaminant_rate": 0.3, "contaminant_log_sd": 0.5}
TWO_PROCESSES = Model.from_text(AWKWARD.text).restrict("d+ = 0")


def case(model, priors: dict, **options):
    """With those of the tests' priors that the model has."""
    kinds = options.get("process_times", "exponential"), options.get("motor_times")
    known = settings_for(model.with_times(*kinds))
    stated = {name: value for name, value in STATED.items() if name in known} | priors
    return planned(model, **DESIGN | {"priors": stated}, **options)


CASES = {
    "items": (
        case(
            AWKWARD,
            {},
            formulas=["g ~ x + (1 | item)", "motor[left] ~ f"],
            contaminants=True,
            deadline=800,
        ),
        hmc_transition,
    ),
    "gibbs": (
        case(
            AWKWARD,
            {"coefficient_mean": {"g: f[b]": 0.5}, "coefficient_sd": {"g: f[b]": 0.2}},
            formulas="g ~ f",
            contaminants=True,
        ),
        gibbs_transition,
    ),
    "diffusion": (
        case(
            TWO_PROCESSES,
            {
                "lkj": 4,
                "threshold_sd": 0.2,
                "drift_sd": 0.7,
                "start_sd": 0.3,
                "motor_scale_sd": 0.02,
            },
            process_times="diffusion",
        ),
        hmc_transition,
    ),
    "wald": (
        case(
            TWO_PROCESSES,
            {"wald_threshold_sd": 0.3, "wald_drift_sd": 0.3, "tail_sd": 0.3},
            process_times="wald",
            contaminants=True,
            deadline=800,
        ),
        hmc_transition,
    ),
}

if __name__ == "__main__":
    with precision():
        worst = {
            name: float(np.abs(z_scores(*CASES[name])).max()) for name in sys.argv[1:] or CASES
        }
    print(f"The largest gaps from the prior, in standard errors, with a limit of {LIMIT}: {worst}")
    sys.exit(0 if max(worst.values()) < LIMIT else 1)
