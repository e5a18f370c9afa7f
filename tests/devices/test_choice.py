import subprocess
import sys
from types import SimpleNamespace

import jax
import pytest

from rtmpt_jax.devices import choice

SETTING = "XLA_PYTHON_CLIENT_PREALLOCATE"


def test_an_unused_gpu_gets_advice(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(choice, "gpus", list)
    for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    assert not choice.unused_gpu()
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU 0: Example")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert "[cuda]" in choice.unused_gpu()


def test_by_default_only_batches_go_to_a_gpu(monkeypatch):
    cards = [SimpleNamespace(platform="gpu")] * 2
    monkeypatch.setattr(choice, "gpus", lambda: cards)
    cpu = jax.local_devices(backend="cpu")
    assert choice.chosen_devices("auto", batched=True) == cards
    assert choice.chosen_devices("gpu", batched=False) == cards
    assert choice.chosen_devices("auto", batched=False) == cpu
    assert choice.chosen_devices("cpu", batched=True) == cpu


@pytest.mark.parametrize("first", ["import fit", "import criteria", "import study"])
def test_jax_is_started_without_taking_a_gpus_memory(first):
    """JAX reads the setting as it starts, and importing BlackJAX starts it."""
    code = f"""
import os
from jax._src import xla_bridge
os.environ.pop("{SETTING}", None)
seen, backends = [], xla_bridge.backends
xla_bridge.backends = lambda: seen.append(os.environ.get("{SETTING}")) or backends()
from rtmpt_jax {first}
assert seen[0] == "false" and "{SETTING}" not in os.environ
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
