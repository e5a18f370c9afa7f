"""Run a pure function for many lanes (chains, starts, data sets) on the hardware at hand."""

import os
import shutil
import subprocess
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import platformdirs
from jax.experimental.compilation_cache import compilation_cache
from threadpoolctl import threadpool_limits

from rtmpt_kernels.fusion import CPU_OPTIONS

Step = Callable[..., Any]
"""A pure function of one hashable argument, which is compiled in, and then pytrees of arrays."""
Lane = tuple[Any, ...]

_compiled: dict[Hashable, Any] = {}
_locks: dict[Hashable, threading.Lock] = {}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def unused_gpu() -> str:
    """Advice, if there is an NVIDIA GPU that JAX cannot use and was not told to leave alone."""
    program = shutil.which("nvidia-smi")
    chosen = (
        os.environ.get("JAX_PLATFORMS") == "cpu" or os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    )
    if not program or chosen or jax.default_backend() != "cpu":
        return ""
    if b"GPU" not in subprocess.run([program, "-L"], capture_output=True).stdout:
        return ""
    return (
        "There is an NVIDIA GPU, but JAX cannot use it, so this runs on the CPU. To use it, "
        'install the extra "cuda": pip install ".[cuda]"'
    )


def key_for(*path: int) -> np.ndarray:
    """A JAX key that depends on these whole numbers alone."""
    return np.random.SeedSequence(path[0], spawn_key=path[1:]).generate_state(2)


@contextmanager
def precision() -> Iterator[None]:
    """Float64, and one fixed random number generator, for this thread only."""
    with (
        jax.enable_x64(True),
        jax.default_prng_impl("threefry2x32"),
        jax.default_matmul_precision("highest"),
    ):
        yield


@contextmanager
def disk_cache() -> Iterator[None]:
    """Keep compiled code between runs, unless the user has set up JAX's cache already."""
    if jax.config.values["jax_compilation_cache_dir"]:
        yield
        return
    compilation_cache.reset_cache()
    jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("rtmpt_jax"))
    try:
        yield
    finally:
        jax.config.update("jax_compilation_cache_dir", None)
        compilation_cache.reset_cache()


def signature(step: Step, static: Hashable, lane: Lane) -> Hashable:
    """Calls with the same signature share compiled code."""
    leaves, structure = jax.tree.flatten(lane)
    return step, static, structure, *((np.shape(x), jnp.result_type(x)) for x in leaves)


def _compile(step: Step, static: Hashable, lane: Lane, device: jax.Device | None = None) -> Any:
    """For one lane on the CPU, or for stacked lanes on ``device``."""
    name = signature(step, static, lane), device
    with _locks.setdefault(name, threading.Lock()):
        if name not in _compiled:
            function = partial(step, static)
            on_cpu = device is None or device.platform == "cpu"
            jitted = jax.jit(
                function if device is None else jax.vmap(function),
                compiler_options=CPU_OPTIONS if on_cpu else None,
            )
            _compiled[name] = jitted.lower(*lane).compile()
    return _compiled[name]


class Device(Protocol):
    def map(
        self, step: Step, static: Hashable, lanes: Sequence[Lane], effort: int = 0
    ) -> list[Any]:
        """``step(static, *lane)`` for each lane.

        Calls that differ in ``effort`` take unlike times, so they should not share a batch.
        """


def once(device: Device, step: Step, static: Hashable, *arguments: Any) -> Any:
    return device.map(step, static, [arguments])[0]


class Threads:
    """One lane to a core. On a CPU, vmap neither spreads over cores nor saves work."""

    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self.pool = pool

    def map(
        self, step: Step, static: Hashable, lanes: Sequence[Lane], effort: int = 0
    ) -> list[Any]:
        def run(lane: Lane) -> Any:
            with precision():
                return jax.tree.map(np.asarray, _compile(step, static, lane)(*lane))

        return list(self.pool.map(run, lanes))


class Vectorised:
    """All lanes at once under vmap, padded to a multiple of ``width``. Results stay put."""

    def __init__(self, device: jax.Device, width: int = 4) -> None:
        self.device, self.width = device, width

    def map(
        self, step: Step, static: Hashable, lanes: Sequence[Lane], effort: int = 0
    ) -> list[Any]:
        padded = [*lanes, *[lanes[0]] * (-len(lanes) % self.width)]
        with precision(), jax.default_device(self.device):
            stacked = jax.device_put(jax.tree.map(lambda *x: jnp.stack(x), *padded), self.device)
            result = _compile(step, static, stacked, self.device)(*stacked)
            leaves, structure = jax.tree.flatten(result)
            rows = zip(*(list(leaf) for leaf in leaves), strict=True)
            return [jax.tree.unflatten(structure, row) for row in rows][: len(lanes)]


@contextmanager
def local_device() -> Iterator[Device]:
    """The first GPU, or else every core. BLAS gets no threads, which would spin on busy cores."""
    pool = ThreadPoolExecutor(cores())
    with disk_cache(), precision(), threadpool_limits(1, "blas"):
        try:
            yield Threads(pool) if jax.default_backend() == "cpu" else Vectorised(jax.devices()[0])
        finally:
            pool.shutdown(cancel_futures=True)
