import threading
import time

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

import rtmpt_jax as rtmpt
from rtmpt_jax.samplers.run import Runner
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
def whole(tmp_path_factory):
    return run(tmp_path_factory.mktemp("study"))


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
    with pytest.raises(rtmpt.InputError, match="another specification"):
        run(tmp_path, spec=SPEC | {"priors": {"rate_rate": 0.2}})


def test_fits_that_fail_or_fall_short_are_run_again_and_listed(tmp_path, monkeypatch):
    begin = Runner.begin

    def failing(runner):
        if runner.engine.seed[2] == 0:
            raise FloatingPointError("no finite start")
        return begin(runner)

    monkeypatch.setattr(Runner, "begin", failing)
    study = run(tmp_path, 2, SPEC | {"ess": 1e6, "max_iterations": 1})
    assert study.fits["attempts"].tolist() == [2, 2]
    assert study.fits["problem"][0] == "no finite start"
    assert repr(study).startswith("2 of 2 fits DID NOT CONVERGE")
    assert study.tables["recovery"]["datasets"][0] == 1


def test_vmapped_batches_fit_the_same_data_sets(whole, tmp_path):
    """As on a GPU. Rounding differs, so the fits agree only within Monte Carlo error."""
    batched, plain = run(tmp_path, batch=4).tables["recovery"], whole.tables["recovery"]
    error = 1.25 * plain["posterior_sd"] * np.sqrt(2 / SPEC["ess"] / DATASETS)
    assert (np.abs(batched["estimate"] - plain["estimate"]) < 4 * error).all()


def test_a_cluster_that_loses_a_worker(whole, tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        nanny, killed = cluster.workers[0], []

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
