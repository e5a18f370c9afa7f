"""The tests' joint-distribution check with contaminants: of HMC with items and a deadline, and of
Gibbs sampling with a prior for one coefficient.

python -m experiments.joint_distribution
"""

import sys

import numpy as np

from rtmpt_jax.devices.programs import precision
from tests.cases import AWKWARD, planned
from tests.samplers.test_joint_distribution import (
    DESIGN,
    LIMIT,
    gibbs_transition,
    hmc_transition,
    z_scores,
)

if __name__ == "__main__":
    design = DESIGN | {"contaminants": True}
    design["priors"] = design["priors"].stated | {
        "contaminant_rate": 0.3,
        "contaminant_log_sd": 0.5,
    }
    formulas = ["g ~ x + (1 | item)", "motor[left] ~ f"]
    named = {"coefficient_mean": {"g: f[b]": 0.5}, "coefficient_sd": {"g: f[b]": 0.2}}
    with_named = design | {"priors": design["priors"] | named}
    cases = [
        (planned(AWKWARD, **design, formulas=formulas, deadline=800), hmc_transition),
        (planned(AWKWARD, **with_named, formulas="g ~ f"), gibbs_transition),
    ]
    with precision():
        worst = [np.abs(z_scores(*case)).max().round(1) for case in cases]
    print(f"The largest gaps from the prior are {worst} standard errors; the limit is {LIMIT}.")
    sys.exit(0 if max(worst) < LIMIT else 1)
