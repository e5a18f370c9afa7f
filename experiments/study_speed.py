"""CPU time for a recovery data set, beside another checkout's, in turns and with warm caches.

python experiments/study_speed.py OTHER_CHECKOUT [DATASETS [TURNS]]
"""

import os
import subprocess
import sys
from pathlib import Path

from common import HERE, hardware

_TIMED = """
import sys, tempfile, time, rtmpt_jax as rtmpt
def study(datasets):
    began = time.process_time()
    with tempfile.TemporaryDirectory() as out:
        fits = rtmpt.study(sys.argv[1], out, datasets=datasets, progress=False).fits
    seconds = (time.process_time() - began) / datasets
    return f"{seconds:.2f} CPU-s, median ESS {fits.ess.median():.0f}"
study(2)
print(study(int(sys.argv[2])))
"""


def timed(checkout: Path, datasets: int) -> str:
    path = os.pathsep.join([str(checkout), str(checkout / "kernels")])
    command = [sys.executable, "-c", _TIMED, checkout / "experiments/recovery.toml", str(datasets)]
    environment = os.environ | {"PYTHONPATH": path, "JAX_PLATFORMS": "cpu"}
    return subprocess.check_output(command, cwd=checkout, env=environment, text=True).strip()


if __name__ == "__main__":
    datasets, turns = [*map(int, sys.argv[2:]), *(24, 2)[len(sys.argv) - 2 :]]
    print(hardware())
    for _ in range(turns):
        for name, checkout in [("other", Path(sys.argv[1])), ("this", HERE.parent)]:
            print(f"{name}: {timed(checkout.resolve(), datasets)}", flush=True)
