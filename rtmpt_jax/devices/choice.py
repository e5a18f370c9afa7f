"""Find the hardware, and open it."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import jax
import psutil
from threadpoolctl import threadpool_limits

from rtmpt_jax.devices.batches import Batches
from rtmpt_jax.devices.calls import Device
from rtmpt_jax.devices.cores import Cores, cores
from rtmpt_jax.devices.programs import Programs, precision
from rtmpt_jax.devices.start import local_devices
from rtmpt_jax.errors import InputError, listing

DEVICES = ("auto", "cpu", "gpu")


def gpus() -> list[jax.Device]:
    return [device for device in local_devices() if device.platform != "cpu"]


def _cpus() -> list[jax.Device]:
    """A user who confines JAX to a GPU leaves it no CPU."""
    default, allowed = local_devices(), jax.config.values["jax_platforms"]
    return jax.local_devices(backend="cpu") if not allowed or "cpu" in allowed else default


def check_choice(choice: str) -> None:
    if choice not in DEVICES:
        raise InputError(f"There is no device '{choice}'. Choose from {listing(DEVICES)}.")


def chosen_devices(choice: str, *, batched: bool) -> list[jax.Device]:
    """Left to itself, only work that comes in batches goes to the GPUs.

    The four chains of a single fit leave a GPU waiting on its launches.
    """
    check_choice(choice)
    if choice == "gpu" and not gpus():
        raise InputError(f"JAX finds no GPU here, so use the device cpu. {unused_gpu()}".strip())
    wanted = choice == "gpu" or (choice == "auto" and batched)
    return gpus() if wanted and gpus() else _cpus()


def unused_gpu() -> str:
    """Advice, if there is an NVIDIA GPU that JAX cannot use and was not told to leave alone."""
    program = shutil.which("nvidia-smi")
    chosen = (
        os.environ.get("JAX_PLATFORMS") == "cpu" or os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    )
    if not program or chosen or gpus():
        return ""
    if b"GPU" not in subprocess.run([program, "-L"], capture_output=True).stdout:
        return ""
    return (
        "There is an NVIDIA GPU, but JAX cannot use it. On Linux or under WSL2, install the extra "
        '"cuda": pip install ".[cuda]"'
    )


def device_bytes(device: jax.Device) -> int:
    stats = device.memory_stats()
    return stats["bytes_limit"] if stats else host_bytes()


def host_bytes(root: Path = Path("/")) -> int:
    """The machine's memory, or less if a job's or a container's control group allows less."""
    limits, listed = [psutil.virtual_memory().total], root / "proc/self/cgroup"
    for line in listed.read_text().splitlines() if listed.exists() else ():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        file = "memory.limit_in_bytes" if controllers else "memory.max"
        for level in (group, *group.parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                limits.append(
                    int((root / "sys/fs/cgroup" / controllers / level / file).read_text())
                )
    return min(limits)


@contextmanager
def open_cores() -> Iterator[Cores]:
    """Every core. BLAS gets no threads, which would spin on busy cores."""
    cpu, threads = _cpus()[0], ThreadPoolExecutor(cores())
    with precision(), jax.default_device(cpu), threadpool_limits(1, "blas"):
        try:
            yield Cores(Programs(cpu), threads)
        finally:
            threads.shutdown(cancel_futures=True)


def for_one_fit(device: jax.Device, cpu: Cores) -> Device:
    if device.platform == "cpu":
        return cpu
    return Batches(Programs(device), width=1, capacity=1, memory=device_bytes(device))
