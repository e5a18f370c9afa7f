"""Let many independent fits share one accelerator.

Each fit runs its ordinary loop in a thread of its own. Once every thread is waiting on a step, the
step that most lanes want runs for all of them under one vmap. So fits need not keep pace with each
other: a slow one takes more turns, and a finished one makes room for the next.
"""

import threading
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax

from rtmpt_jax.samplers.device import Lane, Step, Vectorised, signature


class _Request(NamedTuple):
    step: Step
    static: Hashable
    lanes: Sequence[Lane]
    answer: Future[list[Any]]


class Batching:
    """A `Device` whose batches have ``width`` lanes, so that each step compiles once."""

    def __init__(self, device: jax.Device, width: int) -> None:
        self._vectorised = Vectorised(device, width)
        self._lock = threading.Lock()
        self._waiting: dict[Hashable, list[_Request]] = {}
        self._busy = 0
        self._closed = False

    @contextmanager
    def member(self) -> Iterator[None]:
        """Count this thread among those that batches wait for."""
        with self._lock:
            self._busy += 1
        try:
            yield
        finally:
            self._pause()

    def close(self) -> None:
        """Make every further step fail, so that the threads end."""
        self._closed = True

    def map(
        self, step: Step, static: Hashable, lanes: Sequence[Lane], effort: int = 0
    ) -> list[Any]:
        request, kind = _Request(step, static, lanes, Future()), signature(step, static, lanes[0])
        with self._lock:
            self._waiting.setdefault((kind, effort), []).append(request)
        self._pause()
        return request.answer.result()

    def _pause(self) -> None:
        """The last thread to stop working runs the next batch."""
        with self._lock:
            self._busy -= 1
            if self._busy or not self._waiting:
                return
            fullest = max(self._waiting, key=lambda kind: len(self._waiting[kind]))
            requests = self._waiting.pop(fullest)
            self._busy += len(requests)
        try:
            if self._closed:
                raise CancelledError
            lanes, width = [lane for r in requests for lane in r.lanes], self._vectorised.width
            results = iter(
                [
                    result
                    for first in range(0, len(lanes), width)
                    for result in self._vectorised.map(
                        *requests[0][:2], lanes[first : first + width]
                    )
                ]
            )
        except BaseException as error:
            for request in requests:
                request.answer.set_exception(error)
        else:
            for request in requests:
                request.answer.set_result([next(results) for _ in request.lanes])
