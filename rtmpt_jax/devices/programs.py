"""Compile a step once for each device and each shape of its arguments."""

import gc
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rtmpt_jax.devices.calls import Step
from rtmpt_jax.devices.program_cache import cached
from rtmpt_kernels.fusion import CPU_OPTIONS, on_cpu, traced_for

_MOST_PROGRAMS = 240  # a fit has about 16, and each holds about 8 MB
_MOST_MAPS = 52_000  # Linux kills a process at 65,530, and each program holds hundreds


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
        jax.threefry_partitionable(True),
        jax.default_matmul_precision("highest"),
    ):
        yield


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
        name = signature(step, static, arguments)
        entry = _entry((name, self.device))
        with entry.lock, precision():
            if entry.program is None:
                _make_room()
                options = CPU_OPTIONS if self.device.platform == "cpu" else None
                jitted = jax.jit(
                    partial(step, static),
                    donate_argnums=[0] if in_place else [],
                    compiler_options=options,
                )
                with jax.default_device(self.device), traced_for(self.device.platform):
                    entry.program = cached(
                        (name, in_place, options, on_cpu()),
                        self.device,
                        lambda: jitted.lower(*arguments).compile(),
                    )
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
