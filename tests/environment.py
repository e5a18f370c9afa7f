"""Settings that must be made before JAX starts, which importing the package does."""

import os
from pathlib import Path

import jax

# Compiled code is shared by the test processes, and kept out of the user's own cache.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".pytest_cache" / "compiled")
# The tests spend most of their time compiling. These flags halve that.
_QUICK = "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1"
if jax.__version__.startswith("0.10."):  # XLA aborts on a flag that it no longer knows
    _QUICK += " --xla_cpu_use_fusion_emitters=false"
os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {_QUICK}"
