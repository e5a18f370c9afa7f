"""Check, time and profile the engine on a GPU, or count what it would cost on an H100.

    python experiments/device.py [--out DIR]     everything, on the GPU; without one, a rehearsal
    python experiments/device.py --dry-run       the recovery study, counted for an H100
    python experiments/device.py --dry-run --steps     the samplers' steps for other models

The first checks the densities, runs and profiles the recovery study, fits two data sets with both
samplers, and writes each figure to DIR/figures.md as soon as it has it. A dry run needs JAX's CUDA
plug-in, but no GPU: docs/gpu.md says how to install it.
"""

import argparse
import os
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path


def measure(out: Path, datasets: int | None) -> None:
    import jax
    import on_device
    from common import hardware

    from rtmpt_jax.devices.choice import gpus

    real = bool(gpus())
    if (out / "recovery").exists():
        raise SystemExit(
            f"{out} holds an earlier run, which would spoil the times. Use a new --out."
        )
    out.mkdir(parents=True, exist_ok=True)
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as cache, (out / "figures.md").open("w") as figures:
        jax.config.update("jax_compilation_cache_dir", cache)  # so that compilation counts
        for stage in (
            [f"# {hardware()}" + ("" if real else ": a rehearsal with no GPU")],
            on_device.densities(),
            on_device.study(
                out / "recovery", datasets or (2000 if real else 4), None if real else 2
            ),
            on_device.fits("gpu" if real else "cpu"),
            on_device.fits("cpu", only="example") if real else [],
        ):
            for text in stage:
                print(f"{text}\n", flush=True)
                print(f"{text}\n", file=figures, flush=True)
    print(f"{time.monotonic() - began:.0f} s in all. The figures are in {out / 'figures.md'}.")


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
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--steps", action="store_true")
    parser.add_argument("--gigabytes", type=float, nargs="+", default=[80], help="of the card")
    chosen = parser.parse_args()
    if chosen.dry_run:
        dry_run(chosen)
    else:
        measure(chosen.out, chosen.datasets)
