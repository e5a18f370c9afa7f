"""The whole recovery study through the real host code, with steps that take no time."""

import tempfile
import time
from unittest.mock import patch

import jax
import numpy as np
import pandas as pd
from common import HERE

import rtmpt_jax as rtmpt
from dry_run import h100, recording
from dry_run.traffic import BYTES_PER_SECOND
from rtmpt_jax.studies import workers
from rtmpt_jax.studies.dataset import DataSets
from rtmpt_jax.studies.sizing import Sizes, sizes_for
from rtmpt_jax.studies.spec import read_spec

SPEC = HERE / "recovery.toml"
JAX_SHARE = 0.75  # of a card's memory, which is the most that JAX's allocator will take


def replay(recordings, gigabytes: float) -> tuple[h100.DryBatches, float]:
    """Each data set runs for as long as it did in the published study."""
    spec, work = read_spec(SPEC), DataSets.work
    lengths = pd.read_csv(HERE / "recovery/fits.csv").set_index("dataset")["iterations"].to_dict()
    sizes = sizes_for(spec, spec.datasets, int(JAX_SHARE * 1e9 * gigabytes), None)
    device = h100.DryBatches(*sizes)
    jax.config.update("jax_enable_compilation_cache", False)

    def replayed(data_sets, task):
        own = work(data_sets, task)
        return recording.replayed(own, recordings, task.dataset, lengths[task.dataset])

    with (
        patch.object(DataSets, "work", replayed),
        patch.object(Sizes, "on", lambda sizes, _: device),
        patch.object(workers, "sizes_for", lambda *_: sizes),
        tempfile.TemporaryDirectory() as folder,
    ):
        began = time.monotonic()
        study = rtmpt.study(SPEC, folder, batch=sizes.width, progress=False)
        seconds = time.monotonic() - began - device.programs.set_aside_seconds
    assert len(study.fits) == spec.datasets
    assert (study.fits["iterations"] >= study.fits["dataset"].map(lengths)).all()
    return device, seconds


def report(recordings, gigabytes: float) -> None:
    device, host_seconds = replay(recordings, gigabytes)
    repairs, programs = [turns for one in recordings for turns in one.repairs], device.programs
    columns = ["batches", "kernels", "moved", "needed"]
    table = pd.DataFrame(h100.by_step(device.launched, repairs), columns).T
    table.loc["pools"] = 0, 0, programs.pool_traffic, programs.pool_traffic
    table.loc["all"] = table.sum()
    table["traffic_s"] = table["moved"] / BYTES_PER_SECOND
    table["idle"] = 1 - table.pop("needed") / table.pop("moved")
    print(
        f"A dry run for an H100 with {gigabytes:g} GB: counts, not timings. {len(recordings)} data "
        f"sets were fitted on this CPU. Batches are up to {device.width} wide, with "
        f"{device.capacity} data sets under way and {len(programs.programs)} programs."
    )
    print(table.astype({"batches": int, "kernels": int}).to_string(float_format="%.3f"))
    kernels = [
        loop.kernels
        for batch in device.launched
        for loop in batch.loops
        if batch.step == "advance" and loop.turns == "leapfrog"
    ]
    print(f"host_seconds: {host_seconds:.1f}")
    print(f"traffic_seconds: {table['traffic_s']['all']:.1f}")
    print(f"idle_share: {table['idle']['all']:.3f}")
    print(f"leapfrog_kernels: {np.max(kernels)}")
    print(f"peak_gigabytes: {programs.peak_bytes / 1e9:.1f}")
    print(f"compile_seconds: {programs.compile_seconds:.0f}")
