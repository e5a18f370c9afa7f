"""Compile a step once for each device and each shape of its arguments."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import numpy as np
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

from rtmpt_jax.devices.calls import Step
from rtmpt_kernels.fusion import CPU_OPTIONS, traced_for

_compiled: dict[Hashable, jax.stages.Compiled] = {}
_locks: dict[Hashable, threading.Lock] = {}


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


def _dtype(leaf: Any) -> np.dtype:
    return leaf.dtype if hasattr(leaf, "dtype") else np.result_type(leaf)


def signature(step: Step, static: Hashable, arguments: tuple[Any, ...]) -> Hashable:
    """Calls with the same signature share compiled code."""
    leaves, structure = jax.tree.flatten(arguments)
    return step, static, structure, *((np.shape(x), _dtype(x)) for x in leaves)


class Programs:
    """All that touches one device goes through here."""

    def __init__(self, device: jax.Device) -> None:
        self.device = device

    @property
    def name(self) -> str:
        return "cpu" if self.device.platform == "cpu" else self.device.device_kind

    def compiled(
        self, step: Step, static: Hashable, *arguments: Any, in_place: bool = False
    ) -> jax.stages.Compiled:
        """With ``in_place`` the result takes over the memory of the first argument."""
        name = signature(step, static, arguments), self.device
        with _locks.setdefault(name, threading.Lock()), precision():
            if name not in _compiled:
                jitted = jax.jit(
                    partial(step, static),
                    donate_argnums=[0] if in_place else [],
                    compiler_options=CPU_OPTIONS if self.device.platform == "cpu" else None,
                )
                with jax.default_device(self.device), traced_for(self.device.platform):
                    _compiled[name] = jitted.lower(*arguments).compile()
        return _compiled[name]

    def prepare(self, step: Step, static: Hashable, *arguments: Any) -> None:
        """Compile in the background, while the device works."""
        threading.Thread(target=self.compiled, args=(step, static, *arguments)).start()

    def run(self, step: Step, static: Hashable, *arguments: Any, in_place: bool = False) -> Any:
        with precision():
            return self.compiled(step, static, *arguments, in_place=in_place)(*arguments)

    def upload(self, values: Any) -> Any:
        with precision():
            return jax.device_put(values, self.device)

    def download(self, values: Any) -> Any:
        return jax.device_get(values)
