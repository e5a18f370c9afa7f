"""Compile a step once for each device and each shape of its arguments."""

import gc
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental.compilation_cache import compilation_cache

from rtmpt_jax.devices.calls import Step
from rtmpt_jax.files import cache_folder, prune_cache
from rtmpt_kernels.fusion import CPU_OPTIONS, traced_for

_MOST_PROGRAMS = 240  # a fit has about 16, and each holds about 8 MB
_MOST_MAPS = 52_000  # Linux kills a process at 65,530, and each program holds hundreds
_COMPILED = "compiled"
_RAISE = "jax_raise_persistent_cache_errors"


@dataclass
class _Entry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    program: jax.stages.Compiled | None = None


_entries: OrderedDict[Hashable, _Entry] = OrderedDict()
_entries_lock = threading.Lock()


def _entry(name: Hashable) -> _Entry:
    """It counts as the one used last."""
    with _entries_lock:
        _entries[name] = entry = _entries.pop(name, None) or _Entry()
    return entry


def _memory_maps() -> int:
    listed = Path("/proc/self/maps")
    return listed.read_bytes().count(b"\n") if listed.exists() else 0


def _make_room() -> None:
    """If too many programs are kept, drop the third that was used longest ago."""
    if len(_entries) > _MOST_PROGRAMS or _memory_maps() > _MOST_MAPS:
        with _entries_lock:
            for _ in range(len(_entries) // 3):
                _entries.popitem(last=False)
        jax.clear_caches()  # what JAX noted while tracing them would stay for ever
        gc.collect()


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
    prune_cache()
    raised = jax.config.values[_RAISE]
    jax.config.update("jax_compilation_cache_dir", str(cache_folder(_COMPILED)))
    jax.config.update(_RAISE, True)
    try:
        yield
    finally:
        jax.config.update("jax_compilation_cache_dir", None)
        jax.config.update(_RAISE, raised)
        compilation_cache.reset_cache()


def _compile(lowered: jax.stages.Lowered) -> jax.stages.Compiled:
    """JAX never replaces an entry of its disk cache that was cut short, so ours is emptied."""
    try:
        return lowered.compile()
    except Exception as error:
        folder = jax.config.values["jax_compilation_cache_dir"]
        if folder != str(cache_folder(_COMPILED)) or "RESOURCE_EXHAUSTED" in str(error):
            raise
    for entry in Path(folder).glob("*"):
        with suppress(OSError):
            entry.unlink()
    jax.config.update(_RAISE, False)  # a cache that cannot be written is no reason to stop
    return lowered.compile()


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
        entry = _entry((signature(step, static, arguments), self.device))
        with entry.lock, precision():
            if entry.program is None:
                _make_room()
                jitted = jax.jit(
                    partial(step, static),
                    donate_argnums=[0] if in_place else [],
                    compiler_options=CPU_OPTIONS if self.device.platform == "cpu" else None,
                )
                with jax.default_device(self.device), traced_for(self.device.platform):
                    entry.program = _compile(jitted.lower(*arguments))
            return entry.program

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
