import json
import re
import threading
import time
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from distributed.cli import dask_worker

import rtmpt_jax as rtmpt
from rtmpt_jax.devices import batches, programs
from rtmpt_jax.devices.batches import Batches
from rtmpt_jax.models import tree
from rtmpt_jax.parameters.settings import Setting
from rtmpt_jax.samplers.run import Runner
from rtmpt_kernels.fusion import traced_for
from tests.cases import SMALL, SMALL_TRUTH

SPEC = {
    "model": SMALL,
    "truth": SMALL_TRUTH,
    "design": {"people": 4, "trials": 30},
    "monitor": "means",
    "ess": 50,
    "r_hat": 1.1,
}
DATASETS = 12


def run(folder, datasets=DATASETS, spec=SPEC, **options):
    return rtmpt.study(spec, folder, datasets=datasets, progress=False, **options)


@pytest.fixture(scope="module")
def whole_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


@pytest.fixture(scope="module")
def whole(whole_folder):
    return run(whole_folder)


def posterior_sds(folder):
    return np.stack(pd.read_parquet(folder / "batches").sort_values("dataset")["sd"])


def test_recovery(whole):
    table = whole.tables["recovery"]
    assert whole.converged
    assert table["true"].round(3).tolist() == [0.7, 0.4, 200, 200, 80, 80, 450, 450]
    assert (
        np.abs(table["estimate"] - table["true"])
        < table["posterior_sd"] + 4 * table["estimate_mcse"]
    ).all()
    assert table["cover_95"].mean() > 85


def test_a_study_grows_to_the_same_result_and_refuses_another_spec(whole, tmp_path):
    first = run(tmp_path, 3).fits
    grown = run(tmp_path)
    assert grown.fits["seconds"][:3].equals(first["seconds"])
    pd.testing.assert_frame_equal(grown.tables["recovery"], whole.tables["recovery"])
    assert len(list(tmp_path.glob("batches/*"))) == 1
    assert {"recovery.csv", "recovery.png", "fits.csv"} < {p.name for p in tmp_path.iterdir()}
    with pytest.raises(rtmpt.InputError, match=r"another specification \(priors / rate_rate\)"):
        run(tmp_path, spec=SPEC | {"priors": {"rate_rate": 0.2}})


def test_fits_that_fail_or_fall_short_are_run_again_and_listed(tmp_path, monkeypatch):
    begin = Runner.begin

    def failing(runner):
        if runner.engine.seed[2] == 0:
            raise FloatingPointError("no finite start")
        return (yield from begin(runner))

    monkeypatch.setattr(Runner, "begin", failing)
    study = run(tmp_path, 2, SPEC | {"ess": 1e6, "max_iterations": 1})
    assert study.fits["attempts"].tolist() == [2, 2]
    assert study.fits["problem"][0] == "no finite start"
    assert repr(study).startswith("2 of 2 fits DID NOT CONVERGE")
    assert study.tables["recovery"]["datasets"][0] == 1


def test_a_study_grows_under_the_defaults_that_it_began_with(whole, tmp_path, monkeypatch):
    run(tmp_path, 1)
    later = {"probit_sd": replace(tree.SETTINGS["probit_sd"], default=0.1)}
    later |= {"a_new_setting": Setting("a_new_setting", 1.0, "")}
    settings_for = tree.settings_for
    monkeypatch.setattr(tree, "SETTINGS", tree.SETTINGS | later)
    monkeypatch.setattr(tree, "settings_for", lambda model: settings_for(model) | later)
    grown = run(tmp_path, 2).fits
    assert grown["ess"].equals(whole.fits["ess"][:2])
    assert run(tmp_path / "new", 1).fits["ess"][0] != whole.fits["ess"][0]
    with pytest.raises(rtmpt.InputError, match="another specification"):
        run(tmp_path, 2, SPEC | {"priors": {"a_new_setting": 2}})


def test_a_folder_of_a_newer_format_is_refused(tmp_path):
    (tmp_path / "study.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(rtmpt.InputError, match="newer rtmpt_jax"):
        run(tmp_path)


def test_batches_fit_the_same_data_sets_and_go_on_when_memory_runs_out(
    whole, whole_folder, tmp_path, monkeypatch
):
    """With the GPU's own code. Rounding differs, so fits agree only within Monte Carlo error."""
    answer, widths = Batches.answer, []

    def short_of_memory(device, calls):
        widths.append(device.width)
        if device.width > 3 and len(widths) > 1:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return answer(device, calls)

    monkeypatch.setattr(batches, "_NARROWING", 1)  # one width compiles in half the time
    monkeypatch.setattr(Batches, "answer", short_of_memory)
    monkeypatch.setattr(programs, "traced_for", lambda _: traced_for("gpu"))
    study = run(tmp_path, batch=6)
    assert (widths[0], widths[-1], study.converged) == (6, 3, True)
    batched, plain = study.tables["recovery"], whole.tables["recovery"]
    error = 1.25 * plain["posterior_sd"] * np.sqrt(2 / SPEC["ess"] / DATASETS)
    assert (np.abs(batched["estimate"] - plain["estimate"]) < 4 * error).all()
    # Four people leave a time so long a tail that one draw can double a fit's SD. Hence medians.
    ratio = posterior_sds(tmp_path) / posterior_sds(whole_folder)
    np.testing.assert_allclose(np.median(ratio[:, : len(plain)], axis=0), 1, rtol=0.2)
    assert np.median(ratio) == pytest.approx(1, abs=0.05)


def test_a_cluster_that_loses_a_worker(whole, tmp_path):
    """Its workers have the options that the manual prints."""
    manual = (Path(__file__).parents[2] / "docs/studies.md").read_text(encoding="utf-8")
    printed = re.search(r'dask worker (.*)"', manual)[1].split()
    worker = dask_worker.main.make_context("worker", printed).params
    options = {"host": "127.0.0.1", "dashboard_address": None}
    options |= {"memory_limit": worker["memory_limit"], "threads_per_worker": worker["nthreads"]}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster) as client,
    ):
        nanny, killed = cluster.workers[0], []
        assert not nanny.memory_manager.memory_limit  # or Dask would kill it at one core's share

        def kill_while_busy():
            for _ in range(3000):
                if (
                    any(tmp_path.glob("batches/[0-9]*"))
                    and client.processing()[nanny.worker_address]
                ):
                    killed.append(psutil.Process(nanny.pid).kill())
                    return
                time.sleep(0.1)

        killer = threading.Thread(target=kill_while_busy, daemon=True)
        killer.start()
        study = run(tmp_path, scheduler=cluster.scheduler_address)
    assert killed
    pd.testing.assert_frame_equal(study.tables["recovery"], whole.tables["recovery"])
