"""Time what users wait for, beside the first release.

    git worktree add FIRST 9a15c1a
    python experiments/benchmark.py OUT [JOB ...] --first FIRST

Each run is a new process. A cold one starts with no compiled code but that of the jobs before it,
and a warm one repeats it. Runs that OUT holds already are not made again.
"""

import argparse
import itertools
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import xarray as xr
from benchmark_jobs import Job, jobs, write_inputs
from common import HERE, hardware

_FLAGS = {"formulas": "--formula", "columns": "--column", "kinds": "--kind"}
_COMMAND_LINE = "from rtmpt_jax.cli.main import app; app()"
_WAYS, _CACHES = ("python", "command"), ("cold", "warm")
_FINISHED = 0, 3  # converged, or not


class Run(NamedTuple):
    job: str
    release: str
    through: str
    cache: str
    seed: int


def flags(options: dict) -> list[str]:
    words = []
    for name, value in options.items():
        flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
        if isinstance(value, bool):
            words.append(flag if value else f"--no-{flag[2:]}")
        elif isinstance(value, dict):
            words += [f"{flag}={role}={column}" for role, column in value.items()]
        else:
            words += [f"{flag}={part}" for part in (value if isinstance(value, list) else [value])]
    return words


def arguments_of(job: Job, run: Run, earlier: list[Path], out: Path) -> list[str]:
    inputs, options = list(map(str, job.inputs or earlier)), dict(job.options)
    if run.release == "first":  # it had the paper's priors, and no contaminants unless asked
        options = {name: value for name, value in options.items() if name != "priors" and value}
    if job.command in ("demo", "fit", "regress"):
        options["seed"] = run.seed
    if run.through == "python":
        given = json.dumps([job.command, inputs, options, str(out)])
        return [str(HERE.resolve() / "benchmark_worker.py"), given]
    if job.command == "regress":
        options["formula"] = inputs.pop(0)
    if job.inputs:
        options["out"] = out
    return ["-c", _COMMAND_LINE, job.command, *inputs, *flags(options)]


def about_the_fit(file: Path) -> dict:
    with xr.open_datatree(file, engine="h5netcdf") as saved:
        warmed_up, *_, last = json.loads(saved.attrs["about"])["log"]
    sampling = last["cpu_seconds"] - warmed_up["cpu_seconds"]
    return {
        "ess": last["ess"],
        "ess_per_second": last["ess"] / sampling,
        "file_mb": file.stat().st_size / 1e6,
    }


class Benchmark:
    def __init__(self, out: Path, checkouts: dict[str, Path], limit: int) -> None:
        self.out, self.checkouts, self.limit = out, checkouts, limit
        if not (out / "inputs").exists():
            write_inputs(out / "inputs")
        self.jobs = jobs(out / "inputs")

    def _folder(self, run: Run) -> Path:
        return self.out / run.release / run.through / f"{run.job} {run.seed}"

    def figures(self, run: Run) -> dict:
        """Those of an earlier call, if there was one."""
        record = self._folder(run) / f"{run.cache}.json"
        if not record.exists():
            record.write_text(json.dumps(run._asdict() | self._timed(run)))
            print(record.read_text(), flush=True)
        return json.loads(record.read_text())

    def _prepare_cache(self, run: Run, earlier: list[Run]) -> Path:
        cache = self._folder(run) / "cache"
        if run.cache == "warm":
            self.figures(run._replace(cache="cold"))
            return cache
        shutil.rmtree(cache, ignore_errors=True)
        cache.mkdir(parents=True)
        for before in earlier:
            self.figures(before)
            shutil.copytree(self._folder(before) / "cache", cache, dirs_exist_ok=True)
        return cache

    def _timed(self, run: Run) -> dict:
        job, checkout = self.jobs[run.job], self.checkouts[run.release]
        earlier = [run._replace(job=name, cache="cold") for name in job.after]
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(checkout), str(checkout / "kernels")]),
            "XDG_CACHE_HOME": str(self._prepare_cache(run, earlier)),
        }
        results = self._folder(run) / "results"
        shutil.rmtree(results, ignore_errors=True)
        arguments = arguments_of(job, run, [self._folder(x) / "results" for x in earlier], results)
        log, began = self._folder(run) / f"{run.cache}.log", time.monotonic()
        with log.open("w") as file:
            process = subprocess.Popen(
                [sys.executable, *arguments],
                cwd=checkout,
                env=environment,
                stdout=file,
                stderr=file,
            )
            resource.prlimit(process.pid, resource.RLIMIT_CPU, (self.limit, self.limit))
            _, status, used = os.wait4(process.pid, 0)
        code, seconds = os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime
        if code not in _FINISHED and seconds < self.limit - 1:
            raise SystemExit(f"{run} failed. See {log}.")
        figures = {
            "cpu_seconds": seconds,
            "seconds": time.monotonic() - began,
            "peak_gb": used.ru_maxrss / 1e6,
            "converged": code == 0,
        }
        saved = results / "fit.nc"
        return figures | (about_the_fit(saved) if saved.exists() else {})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("jobs", nargs="*", help="by default all of benchmark_jobs.py")
    parser.add_argument("--first", type=Path, help="a checkout of 9a15c1a")
    parser.add_argument("--through", nargs="+", choices=_WAYS, default=_WAYS)
    parser.add_argument("--cache", nargs="+", choices=_CACHES, default=_CACHES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--limit", type=int, default=1800, help="CPU-seconds for one run")
    chosen = parser.parse_intermixed_args()
    checkouts = {"this": HERE.resolve().parent}
    if chosen.first:
        checkouts["first"] = chosen.first.resolve()
    benchmark = Benchmark(chosen.out.resolve(), checkouts, chosen.limit)
    choices = chosen.jobs or benchmark.jobs, checkouts, chosen.through, chosen.cache, chosen.seeds
    table = pd.DataFrame(
        benchmark.figures(run)
        for run in map(Run._make, itertools.product(*choices))
        if (run.release == "this" or benchmark.jobs[run.job].in_first_release)
        and (run.through, run.job) != ("python", "demo")
    )
    medians = table.drop(columns="seed").groupby(list(Run._fields[:-1]), sort=False).median()
    print(f"{hardware()}\n{medians.to_string(float_format='%.3g', na_rep='')}")
