import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

import tests.environment  # noqa: F401

# isort: split
import rtmpt_jax as rtmpt
from rtmpt_jax.devices.programs import precision
from rtmpt_kernels.fusion import CPU_OPTIONS
from tests.cases import IDS, LAW, LAW_TRUTH, SMALL, SMALL_TRUTH, WORDS

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

_SLOWEST = (
    "test_joint_distribution",
    "test_runner",
    "test_fit",
    "test_tree_likelihood",
    "test_regression",
    "test_kinds_of_time",
)


def pytest_collection_modifyitems(items):
    """Long files go first, so that no process is left to run one alone at the end."""
    items.sort(key=lambda item: item.path.stem not in _SLOWEST)


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("RTMPT_SHARED", "../shared"))
    if not (folder / "reference").is_dir():
        pytest.skip("the shared reference data are not here")
    return folder


@pytest.fixture
def float64():
    with precision():
        yield


@pytest.fixture
def unoptimised(monkeypatch):
    """For tests that compile much and compute little."""
    monkeypatch.setitem(CPU_OPTIONS, "xla_backend_optimization_level", 0)
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="session")
def trials():
    table = rtmpt.simulate(SMALL, SMALL_TRUTH, people=5, trials=40, seed=3)
    table["person"] = table["person"].map(lambda n: IDS[n - 1] if n <= len(IDS) else f"s{n}")
    table = table[(table["person"] != "7") | (table["category"] == "yes")]  # an empty cell
    return table.round(2).sample(frac=1, random_state=1)


@pytest.fixture(scope="session")
def fit(trials):
    return rtmpt.fit(SMALL, trials, progress=False)


@pytest.fixture(scope="session")
def times():
    return rtmpt.simulate(LAW, LAW_TRUTH, people=12, plan=WORDS).round({"rt": 0})


@pytest.fixture(scope="session")
def regression(times):
    return rtmpt.regress(LAW, times, progress=False)
