"""A GPU: the like calls of many fits run as one vmapped program, with axes (call, chain, ...)."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from rtmpt_jax.devices.calls import LATER, Call, Common, Each, Step, plain
from rtmpt_jax.devices.pools import Pool, Resident
from rtmpt_jax.devices.programs import Programs

_NARROWING = 32  # a few calls get a batch this much narrower; each width is compiled for
_LAUNCH = 1 / 8  # what one more batch costs, as a share of a wide one


def plan(costs: Sequence[float], wide: int, narrow: int) -> list[int]:
    """The widths of the batches that take calls, costliest first, through in the least time."""
    time, best = np.zeros(len(costs) + wide).tolist(), [wide] * len(costs)
    for first in reversed(range(len(costs))):
        time[first], best[first] = min(
            ((width + _LAUNCH * wide) * costs[first] + time[first + width], width)
            for width in (wide, narrow)
        )
    widths, first = [], 0
    while first < len(costs):
        widths.append(best[first])
        first += best[first]
    return widths


def roles_of(call: Call) -> tuple[type, ...]:
    return tuple(type(x) if isinstance(x, Each | Common) else object for x in call.arguments)


def vmapped(static: tuple[Step, Hashable, tuple[type, ...]], *arguments: Any) -> Any:
    step, target, roles = static
    function = partial(step, target)
    if Each in roles:
        function = jax.vmap(function, tuple(0 if role is Each else None for role in roles))
    return jax.vmap(function, tuple(None if role is Common else 0 for role in roles))(*arguments)


class _Request:
    """A call, taken apart."""

    def __init__(self, call: Call) -> None:
        self.call = call
        private = [argument for argument in call.arguments if not isinstance(argument, Common)]
        common = [argument.value for argument in call.arguments if isinstance(argument, Common)]
        self.leaves, self.structure = jax.tree.flatten(private)
        self.kind: Hashable = (
            call.step,
            call.static,
            self.structure,
            *(value if isinstance(value, int) else id(value) for value in common),
            *(x.kind if isinstance(x, Resident) else getattr(x, "shape", ()) for x in self.leaves),
        )
        self.result: Any = LATER


class Batches:
    """A `Device`.

    Args:
        width: The most calls in a batch.
        capacity: The most works under way at once.
        memory: The bytes that one program may use. A step that needs more gets narrower batches.
    """

    def __init__(self, programs: Programs, width: int, capacity: int, memory: float) -> None:
        self.programs, self.name = programs, programs.name
        self.width, self.capacity, self.memory = width, capacity, memory
        self._pools: dict[Hashable, Pool] = {}
        self._uploaded: dict[int, tuple[Any, Any]] = {}
        self._widths: dict[Hashable, int] = {}
        self._prepared: set[Hashable] = set()

    def room(self, running: int) -> int:
        """Works begin a batch at a time, so that their first steps are not mostly padding."""
        return (self.capacity - running) // self.width * self.width

    def answer(self, calls: list[Call]) -> list[Any]:
        """Costly calls wait while there are others, so that the works catch up with each other."""
        quick = [call for call in calls if call.cost <= 1]
        requests = {id(call): _Request(call) for call in quick or calls}
        groups = defaultdict(list)
        for request in requests.values():
            groups[request.kind].append(request)
        for group in groups.values():
            self._run_group(sorted(group, key=lambda request: -request.call.cost))
        return [requests[id(call)].result if id(call) in requests else LATER for call in calls]

    def _run_group(self, group: list[_Request]) -> None:
        call = group[0].call
        static = call.step, call.static, roles_of(call)
        while group:
            wide = self._widths.get(static, self.width)
            narrow = min(wide, -(-self.width // _NARROWING))
            for width in plan([request.call.cost for request in group], wide, narrow):
                arguments = self._stacked(group[:width], width)
                if width > (fitting := self._fitting(width, static, arguments)):
                    self._widths[static] = fitting
                    break
                if width > narrow and call.cost > 1 and static not in self._prepared:
                    self._prepared.add(static)  # stragglers will need it
                    self.programs.prepare(vmapped, static, *self._stacked(group[:1], narrow))
                self.run_batch(group[:width], static, arguments, expected=len(group))
                group = group[width:]

    def _fitting(self, width: int, static: Hashable, arguments: list[Any]) -> int:
        """The width, halved until the compiled program would fit in memory."""
        use = self.programs.compiled(vmapped, static, *arguments).memory_analysis()
        assert use is not None
        needed = use.temp_size_in_bytes + use.argument_size_in_bytes + use.output_size_in_bytes
        while needed > self.memory and width > 1:
            needed, width = needed / 2, width // 2
        return width

    def _stacked(self, requests: list[_Request], width: int) -> list[Any]:
        padded = requests + requests[-1:] * (width - len(requests))
        leaves = [
            column[0].pool.gather(column) if isinstance(column[0], Resident) else np.array(column)
            for column in zip(*(request.leaves for request in padded), strict=True)
        ]
        private = iter(jax.tree.unflatten(requests[0].structure, leaves))
        return [
            self._common(argument.value) if isinstance(argument, Common) else plain(next(private))
            for argument in requests[0].call.arguments
        ]

    def _common(self, value: Any) -> Any:
        if isinstance(value, int):
            return np.int64(value)
        if id(value) not in self._uploaded:
            self._uploaded[id(value)] = self.programs.upload(value), value  # which keeps its id
        return self._uploaded[id(value)][0]

    def run_batch(
        self, requests: list[_Request], static: Hashable, arguments: list[Any], expected: int
    ) -> None:
        outputs, keep = self.programs.run(vmapped, static, *arguments), requests[0].call.keep
        kept = [
            self._pool(outputs[part]).put(outputs[part], len(requests), expected)
            for part in range(keep)
        ]
        leaves, structure = jax.tree.flatten(
            self.programs.download(outputs[keep:] if keep else outputs)
        )
        for row, request in enumerate(requests):
            told = jax.tree.unflatten(structure, [leaf[row] for leaf in leaves])
            request.result = (*(part[row] for part in kept), *told) if keep else told

    def _pool(self, batch: Any) -> Pool:
        leaves, structure = jax.tree.flatten(batch)
        shape = structure, *((leaf.shape[1:], leaf.dtype) for leaf in leaves)
        return self._pools.setdefault(shape, Pool(self.programs))
