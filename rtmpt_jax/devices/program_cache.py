"""Keep compiled programs on the disk.

JAX's own cache finds a program by its traced form, and tracing takes as long as a small fit.
This one finds it by all that the trace depends on: the step, its static argument, the shapes of its
other arguments, the package's source, the libraries and the hardware.
"""

import dataclasses
import hashlib
import io
import os
import pickle
import platform
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import FunctionType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize

import rtmpt_kernels
from rtmpt_jax.errors import InputError
from rtmpt_jax.files import cache_folder, prepare_folder, prune_cache, replacing

_PACKAGES = Path(__file__).parents[1], Path(rtmpt_kernels.__file__).parent
_LIBRARIES = "blackjax", "jax", "jaxlib", "numpy", "optax", "scipy"
_KNOWN_CODE = {"builtins", "copyreg", "functools", *_LIBRARIES, *(p.name for p in _PACKAGES)}
# At import, so that a process does not file its programs under source that was installed later.
_SOURCE = hashlib.sha256(
    b"".join(file.read_bytes() for folder in _PACKAGES for file in sorted(folder.rglob("*.py")))
).hexdigest()


class _Contents(pickle.Pickler):
    """Writes what a value holds, and not what it has cached or which of its parts are shared."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.fast = True

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType):
            if value.__module__.partition(".")[0] not in _KNOWN_CODE:
                raise pickle.PicklingError(f"{value} may change without notice.")
            if isinstance(value, FunctionType):
                captured = [cell.cell_contents for cell in value.__closure__ or ()]
                place = value.__module__, value.__qualname__, list(value.__code__.co_positions())
                return tuple, ((place, captured, value.__defaults__, value.__kwdefaults__),)
        elif dataclasses.is_dataclass(value):
            fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
            return tuple, ((type(value), fields),)
        return NotImplemented


@cache
def _setting(device: jax.Device) -> tuple[Any, ...]:
    """Machines with different processors may share a home folder."""
    listed = Path("/proc/cpuinfo")
    features = listed.exists() and re.search("^(flags|Features).*", listed.read_text(), re.M)
    return (
        _SOURCE,
        [version(library) for library in _LIBRARIES],
        os.environ.get("XLA_FLAGS"),
        features[0] if features else platform.processor(),
        (device.client.platform_version, device.device_kind, device.id),
    )


def _file_for(recipe: Any, device: jax.Device) -> Path | None:
    """There is none for code from elsewhere, or if the user has set up JAX's cache."""
    if jax.config.values["jax_compilation_cache_dir"]:
        return None
    contents = io.BytesIO()
    try:
        _Contents(contents).dump((recipe, _setting(device)))
    except pickle.PicklingError:
        return None
    return cache_folder("compiled") / hashlib.sha256(contents.getvalue()).hexdigest()


@cache
def _load_lapack() -> None:
    """JAX does so only when it lowers linear algebra, and a loaded program would crash without."""
    jax.jit(jnp.linalg.cholesky).trace(np.eye(2)).lower(lowering_platforms=("cpu",))


def cached(
    recipe: Any, device: jax.Device, build: Callable[[], jax.stages.Compiled]
) -> jax.stages.Compiled:
    """The program that was last built from this recipe, or else a new one.

    A file that is damaged is written again, and a cache that cannot be written is left alone.
    """
    file = _file_for(recipe, device)
    if file is None:
        return build()
    with suppress(OSError, zlib.error):
        code, inputs, outputs = pickle.loads(zlib.decompress(file.read_bytes()))
        _load_lapack()
        return deserialize_and_load(code, inputs, outputs, device.client, [device])
    program = build()
    with suppress(InputError), replacing(prepare_folder(file.parent) / file.name) as temporary:
        temporary.write_bytes(zlib.compress(pickle.dumps(serialize(program)), level=1))
    prune_cache()
    return program
