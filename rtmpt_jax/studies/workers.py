"""Spread a study's tasks over local cores, local GPUs or a Dask cluster."""

import gc
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import jax

from rtmpt_jax.devices.calls import Device, Work, complete
from rtmpt_jax.devices.choice import chosen_devices, device_bytes, open_cores
from rtmpt_jax.devices.cores import cores
from rtmpt_jax.errors import InputError
from rtmpt_jax.studies.dataset import DataSets, Record, Task
from rtmpt_jax.studies.sizing import Sizes, sizes_for
from rtmpt_jax.studies.spec import Spec

Results = Generator[list[Record], None, None]

_MOMENT = 0.1  # seconds


class Hardware(NamedTuple):
    """The user's choices."""

    device: str
    batch: int | None


class _Backlog:
    """The tasks that no device has taken yet, and the results. All threads share it."""

    def __init__(self, spec: Spec, tasks: Sequence[Task]) -> None:
        self.data_sets, self.pending = DataSets(spec), deque(tasks)
        self.finished: deque[list[Record]] = deque()
        self.error: BaseException | None = None
        self.stopped = False

    def _works(self, taken: set[Task]) -> Iterator[Work[list[Record]]]:
        while True:
            try:
                task = self.pending.popleft()
            except IndexError:
                return
            taken.add(task)
            yield self.data_sets.work(task)

    def work_off(self, device: Device) -> None:
        """If the device fails, the tasks that it had under way are pending again."""
        taken: set[Task] = set()
        try:
            for records in complete(device, self._works(taken), self._check):
                taken.remove(Task(records[0]["condition"], records[0]["dataset"]))
                self.finished.append([record | {"device": device.name} for record in records])
        finally:
            self.pending.extendleft(sorted(taken, reverse=True))

    def _check(self) -> None:
        if self.stopped:
            raise CancelledError

    def work_off_in_batches(self, device: jax.Device, sizes: Sizes) -> None:
        """If memory runs out, it goes on with half as much at once."""
        while True:
            try:
                return self.work_off(sizes.on(device))
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                if sizes.capacity == 1:
                    raise InputError(
                        "The device has too little free memory for even one data set. Close other "
                        "programs that use it, or use the device cpu without a batch size."
                    ) from None
            gc.collect()  # the pools of the batches that failed
            sizes = sizes.halved()

    def news(self) -> list[list[Record]]:
        """The records of the tasks that have finished. After them, a device's error is raised."""
        error = self.error
        time.sleep(_MOMENT)
        finished = [self.finished.popleft() for _ in range(len(self.finished))]
        if error and not finished:
            raise error
        return finished

    def reporting(self, job: Callable[[], None]) -> None:
        try:
            job()
        except BaseException as error:
            self.error = self.error or error


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Scanning the small objects of thousands of fits would take a third of the host's time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def run_locally(spec: Spec, tasks: Sequence[Task], hardware: Hardware) -> Results:
    """The newest records, or none, every moment. Each core or GPU has a thread that feeds it."""
    devices, backlog = chosen_devices(hardware.device, batched=True), _Backlog(spec, tasks)
    threads: list[threading.Thread] = []
    try:
        with open_cores() as cpu, _rare_collections():
            jobs = [partial(backlog.work_off, cpu)] * cores()
            if hardware.batch or devices[0].platform != "cpu":
                share = -(-len(tasks) // len(devices))
                sizes = [sizes_for(spec, share, device_bytes(d), hardware.batch) for d in devices]
                pairs = zip(devices, sizes, strict=True)
                jobs = [partial(backlog.work_off_in_batches, *pair) for pair in pairs]
            for job in jobs:
                threads.append(threading.Thread(target=backlog.reporting, args=(job,)))
                threads[-1].start()
            left = len(tasks)
            while left:
                finished = backlog.news()
                left -= len(finished)
                yield [record for records in finished for record in records]
    finally:
        backlog.stopped = True
        for thread in threads:
            thread.join()


def _run_part(spec: Spec, tasks: Sequence[Task], hardware: Hardware) -> list[Record]:
    return [record for records in run_locally(spec, tasks, hardware) for record in records]


def _tasks_at_once(spec: Spec, tasks: int, hardware: Hardware) -> int:
    """Enough for one worker to keep its hardware busy."""
    devices = chosen_devices(hardware.device, batched=True)
    if devices[0].platform == "cpu" and not hardware.batch:
        return cores()
    return sum(sizes_for(spec, tasks, device_bytes(d), hardware.batch).width for d in devices)


def run_on_cluster(
    spec: Spec, tasks: Sequence[Task], hardware: Hardware, scheduler: str
) -> Results:
    """Each part's records, as it finishes. Dask gives a lost worker's part to another."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise InputError('A scheduler needs Dask: install with `pip install ".[dask]"`.') from error
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        size = client.submit(_tasks_at_once, spec, len(tasks), hardware, pure=False).result()
        parts = [tasks[first : first + size] for first in range(0, len(tasks), size)]
        futures = as_completed(
            [client.submit(_run_part, spec, part, hardware, pure=False) for part in parts],
            loop=client.loop,
        )
        for future in futures:
            yield future.result()
