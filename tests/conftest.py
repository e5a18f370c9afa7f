import os
from pathlib import Path

import pytest
from hypothesis import settings

# Compiled code is shared by the test processes, and kept out of the user's own cache.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".pytest_cache" / "compiled")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("RTMPT_SHARED", "../shared"))
    if not (folder / "reference").is_dir():
        pytest.skip("the shared reference data are not here")
    return folder


@pytest.fixture
def float64():
    from rtmpt_jax.samplers.device import disk_cache, precision

    with precision(), disk_cache():
        yield
