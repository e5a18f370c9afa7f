"""Spread a study's tasks over local cores, local GPUs or a Dask cluster."""

import queue
import threading
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext

import jax

from rtmpt_jax.errors import InputError
from rtmpt_jax.samplers.batching import Batching
from rtmpt_jax.samplers.device import Device, cores, local_device, precision
from rtmpt_jax.samplers.memory import device_bytes, sampling_bytes
from rtmpt_jax.samplers.modes import CHAINS
from rtmpt_jax.studies.dataset import Record, Task, run_task
from rtmpt_jax.studies.spec import Spec

_MOST_AT_ONCE = 256  # data sets on one GPU
_MEMORY_SHARE = 0.6


def batch_size(spec: Spec, memory: int) -> int:
    """How many data sets fit in ``memory`` bytes, by a generous count of what each one holds."""
    needs = [
        sampling_bytes(problem.family)
        + CHAINS * 3 * 8 * 500 * len(problem.order) * (spec.kind == "mimicry")
        for condition in spec.conditions
        for problem in condition.fitted.values()
    ]
    return max(1, min(_MOST_AT_ONCE, int(_MEMORY_SHARE * memory / max(needs))))


def _seats(spec: Spec, tasks: int, batch: int | None, stack: ExitStack) -> list[Device]:
    """A device for each data set that is in progress at once."""
    local = stack.enter_context(local_device())
    if jax.default_backend() == "cpu" and batch is None:
        return [local] * cores()
    seats: list[Device] = []
    devices = jax.local_devices()
    for device in devices:
        size = batch or batch_size(spec, device_bytes(device))
        size = min(size, -(-tasks // len(devices)))
        shared = Batching(device, CHAINS * size)
        stack.callback(shared.close)
        seats += [shared] * size
    return seats


def run_locally(
    spec: Spec, tasks: Sequence[Task], batch: int | None
) -> Generator[list[Record], None, None]:
    """Each task's records, as it finishes."""
    pending = iter(tasks)
    finished: queue.Queue[list[Record] | BaseException] = queue.Queue()

    def work(device: Device) -> None:
        member: AbstractContextManager[None]
        member = device.member() if isinstance(device, Batching) else nullcontext()
        try:
            with member, precision():
                for task in pending:
                    finished.put(run_task(spec, task, device))
        except BaseException as error:
            finished.put(error)

    threads: list[threading.Thread] = []
    try:
        with ExitStack() as stack:
            for seat in _seats(spec, len(tasks), batch, stack):
                threads.append(threading.Thread(target=work, args=(seat,)))
                threads[-1].start()
            for _ in tasks:
                result = finished.get()
                if isinstance(result, BaseException):
                    raise result
                yield result
    finally:
        for thread in threads:  # their devices are closed, so each ends at its next step
            thread.join()


def _run_batch(spec: Spec, tasks: Sequence[Task], batch: int | None) -> list[Record]:
    return [record for records in run_locally(spec, tasks, batch) for record in records]


def _tasks_at_once(spec: Spec) -> int:
    """Enough for one worker to keep its hardware busy."""
    if jax.default_backend() == "cpu":
        return cores()
    return sum(batch_size(spec, device_bytes(d)) for d in jax.local_devices())


def run_on_cluster(
    spec: Spec, tasks: Sequence[Task], batch: int | None, scheduler: str
) -> Generator[list[Record], None, None]:
    """Each batch's records, as it finishes. Dask gives a lost worker's batch to another."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise InputError('A scheduler needs Dask: install with `pip install ".[dask]"`.') from error
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        size = batch or client.submit(_tasks_at_once, spec, pure=False).result()
        batches = [tasks[first : first + size] for first in range(0, len(tasks), size)]
        futures = as_completed(
            [client.submit(_run_batch, spec, part, batch, pure=False) for part in batches],
            loop=client.loop,
        )
        for future in futures:
            yield future.result()
