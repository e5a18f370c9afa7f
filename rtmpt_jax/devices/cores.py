"""A CPU: one chain to a core. There vmap neither spreads over cores nor saves work."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from rtmpt_jax.devices.calls import Call, Each, plain
from rtmpt_jax.devices.programs import Programs


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _of_chain(argument: Any, chain: int) -> Any:
    if isinstance(argument, Each):
        return jax.tree.map(itemgetter(chain), argument.value)
    return plain(argument)


def _chains(call: Call) -> int | None:
    each = [argument.value for argument in call.arguments if isinstance(argument, Each)]
    return len(jax.tree.leaves(each)[0]) if each else None


class Cores:
    """A `Device` whose results are all NumPy arrays. Several threads may share it."""

    def __init__(self, programs: Programs, threads: ThreadPoolExecutor) -> None:
        self.programs, self.threads, self.name = programs, threads, programs.name

    def room(self, running: int) -> int:
        return 1 - running

    def _run(self, call: Call, chain: int) -> Any:
        arguments = [_of_chain(argument, chain) for argument in call.arguments]
        return jax.tree.map(np.asarray, self.programs.run(call.step, call.static, *arguments))

    def answer(self, calls: list[Call]) -> list[Any]:
        def begun(call: Call) -> list[Future[Any]]:
            return [self.threads.submit(self._run, call, i) for i in range(_chains(call) or 1)]

        def gathered(call: Call, futures: list[Future[Any]]) -> Any:
            results = [future.result() for future in futures]
            return jax.tree.map(lambda *x: np.stack(x), *results) if _chains(call) else results[0]

        return list(map(gathered, calls, [begun(call) for call in calls]))
