import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

import rtmpt_jax as rtmpt
from rtmpt_jax.devices.programs import disk_cache, precision
from rtmpt_kernels.fusion import CPU_OPTIONS
from tests.cases import IDS, LAW, LAW_TRUTH, SMALL, SMALL_TRUTH, WORDS

# Compiled code is shared by the test processes, and kept out of the user's own cache.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".pytest_cache" / "compiled")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"  # for the tests' own processes
# The tests spend most of their time compiling. These flags halve that.
_QUICK = "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1"
if jax.__version__.startswith("0.10."):  # XLA aborts on a flag that it no longer knows
    _QUICK += " --xla_cpu_use_fusion_emitters=false"
os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {_QUICK}"
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

_SLOWEST = (
    "test_joint_distribution",
    "test_runner",
    "test_formula_fit",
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
    with precision(), disk_cache():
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
