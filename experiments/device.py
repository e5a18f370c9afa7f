"""Check, time and profile the engine on a GPU, or count what it would cost on an H100.

    python experiments/device.py [--out DIR]     everything, on the GPU; without one, a rehearsal
    python experiments/device.py --dry-run       the recovery study, counted for an H100
    python experiments/device.py --dry-run --steps     the samplers' steps for other models

The first checks the densities, runs and profiles the recovery study from a cold and a warm cache,
fits two data sets with both samplers, and writes each figure to DIR/figures.md as soon as it has
it. A dry run needs JAX's CUDA plug-in, but no GPU: docs/gpu.md says how to install it.
"""

import argparse
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

STAGES = "densities", "study", "fits"


def _report(out: Path, stage: str, *arguments) -> None:
    import on_device

    with (out / "figures.md").open("a") as figures:
        for text in getattr(on_device, stage)(*arguments):
            print(f"{text}\n", flush=True)
            print(f"{text}\n", file=figures, flush=True)


def measure(out: Path, stages: list[str], datasets: int | None) -> None:
    """Each part has a process of its own, and they share a cache that starts empty."""
    from rtmpt_jax.devices.choice import gpus

    real = bool(gpus())
    if "study" in stages and (out / "cold").exists():
        raise SystemExit(
            f"{out} holds an earlier run, which would spoil the times. Use a new --out."
        )
    out.mkdir(parents=True, exist_ok=True)
    size = (datasets or 2000, None) if real else (datasets or 4, 2)
    parts = {
        "densities": [()],
        "study": [(out / cache, *size) for cache in ("cold", "warm")],
        "fits": [("gpu",), ("cpu", "example")] if real else [("cpu",)],
    }
    _report(out, "heading", real)
    with (
        tempfile.TemporaryDirectory() as cache,
        ProcessPoolExecutor(1, max_tasks_per_child=1) as pool,
    ):
        os.environ["XDG_CACHE_HOME"] = cache
        for stage in stages:
            for arguments in parts[stage]:
                pool.submit(_report, out, stage, *arguments).result()
    print(f"The figures are in {out / 'figures.md'}.")


def dry_run(options: argparse.Namespace) -> None:
    os.environ["JAX_PLATFORMS"] = "cpu"
    if not find_spec("jax_cuda12_plugin"):
        raise SystemExit("A dry run needs JAX's CUDA plug-in on the path. See docs/gpu.md.")
    from dry_run import recording, steps, study

    from rtmpt_jax.studies.spec import read_spec

    if options.steps:
        steps.report()
    else:
        recordings = recording.record(read_spec(study.SPEC), options.datasets or 32)
        for gigabytes in options.gigabytes:
            study.report(recordings, gigabytes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("out/device"))
    parser.add_argument("--datasets", type=int, help="how many are really fitted")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--steps", action="store_true")
    parser.add_argument("--gigabytes", type=float, nargs="+", default=[80], help="of the card")
    chosen = parser.parse_args()
    if chosen.dry_run:
        dry_run(chosen)
    else:
        measure(chosen.out, chosen.stages, chosen.datasets)
