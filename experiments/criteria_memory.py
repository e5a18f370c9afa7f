"""The peak memory of a comparison of 25,000 trials by 4,000 draws, in a process of its own.

python experiments/criteria_memory.py OUT
"""

import resource
import subprocess
import sys
from pathlib import Path

from common import kept

import rtmpt_jax as rtmpt

if __name__ == "__main__":
    model = rtmpt.Model.from_text("t ; yes ; d\nt ; no ; (1-d)")
    truth = rtmpt.Truth(
        {"d": 0.6, "d+": 80, "d-": 200, "motor[all]": 450}, {"*": 0.3}, max_motor_sd=90
    )
    trials = rtmpt.simulate(model, truth, people=50, trials=500)
    fit = kept(Path(sys.argv[1]), rtmpt.fit, model, trials, ess=1e5, max_iterations=1000)
    code = "import sys, rtmpt_jax as r; f = r.load(sys.argv[1]); r.compare(f); r.log_likelihood(f)"
    subprocess.run([sys.executable, "-c", code, sys.argv[1]], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(f"{len(trials):,} trials by {4 * fit.draws.length:,} draws: {peak:.2f} GB")
