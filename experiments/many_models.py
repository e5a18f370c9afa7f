"""Does one process stay within bounds over many different models?

python experiments/many_models.py [MODELS]

Each has a number of people of its own, so each is compiled afresh.
"""

import sys

import psutil

import rtmpt_jax as rtmpt

MODEL = rtmpt.Model.from_text("t ; yes ; d\nt ; no ; (1-d)")
TRUTH = rtmpt.Truth({"d": 0.6, "d+": 80, "d-": 200, "motor[all]": 450}, {"*": 0.3}, max_motor_sd=90)

if __name__ == "__main__":
    process = psutil.Process()
    for number in range(1, 1 + int(sys.argv[1] if len(sys.argv) > 1 else 200)):
        trials = rtmpt.simulate(MODEL, TRUTH, people=2 + number, trials=20)
        rtmpt.fit(MODEL, trials, ess=20, r_hat=2, progress=False).summary()
        maps = len(process.memory_maps(grouped=False))
        print(
            f"{number}: {process.memory_info().rss / 1e6:.0f} MB, {maps:,} memory maps", flush=True
        )
