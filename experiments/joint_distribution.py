"""The tests' joint-distribution check of HMC, with items, contaminants and a deadline.

python -m experiments.joint_distribution
"""

import sys

import numpy as np

from rtmpt_jax.devices.programs import precision
from tests.cases import AWKWARD, planned
from tests.samplers.test_joint_distribution import DESIGN, LIMIT, hmc_transition, z_scores

if __name__ == "__main__":
    formulas = ["g ~ x + (1 | item)", "motor[left] ~ f"]
    problem = planned(AWKWARD, **DESIGN, formulas=formulas, contaminants=True, deadline=800)
    with precision():
        worst = np.abs(z_scores(problem, hmc_transition)).max()
    print(f"The largest gap from the prior is {worst:.1f} standard errors; the limit is {LIMIT}.")
    sys.exit(0 if worst < LIMIT else 1)
