"""How a fit asks a device for numerical work.

A fit is a generator (`Work`). It yields calls of pure steps and is sent their results, so it never
waits, and one loop can keep thousands of fits going on one device.
"""

from collections.abc import Callable, Generator, Hashable, Iterator
from typing import Any, NamedTuple, Protocol, TypeVar

Step = Callable[..., Any]
"""A pure function of one hashable argument, which is compiled in, and then pytrees of arrays."""


class Each(NamedTuple):
    """An argument with a leading axis of chains. The step sees one chain at a time."""

    value: Any


class Common(NamedTuple):
    """An argument that is held once for a whole batch: a loop's length, or a design.

    Calls share a batch only if it is the same number, or the same object.
    """

    value: Any


class Call(NamedTuple):
    step: Step
    static: Any
    """It must be hashable."""
    arguments: tuple[Any, ...]
    """If any is an `Each`, the results get a leading axis of chains too."""
    keep: int = 0
    """The step returns a tuple, of which this many parts stay on the device as `Resident`."""
    cost: float = 1.0
    """Relative to other calls of the step. A batch takes as long as its costliest call."""


def plain(argument: Any) -> Any:
    return argument.value if isinstance(argument, Each | Common) else argument


Result = TypeVar("Result")
Work = Generator[list[Call], list[Any], Result]


def result_of(call: Call) -> Work[Any]:
    (result,) = yield [call]
    return result


def together(works: list[Work[Result]]) -> Work[list[Result]]:
    """Several works as one, whose calls go to the device at the same time."""
    results: dict[int, Result] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(works)))
    while True:
        asked = {}
        for place, answer in answers.items():
            try:
                asked[place] = works[place].send(answer)
            except StopIteration as end:
                results[place] = end.value
        if not asked:
            return [results[place] for place in range(len(works))]
        flat = iter((yield [call for calls in asked.values() for call in calls]))
        answers = {place: [next(flat) for _ in calls] for place, calls in asked.items()}


class Device(Protocol):
    @property
    def name(self) -> str: ...

    def room(self, running: int) -> int:
        """How many more works to begin, when this many are under way."""

    def answer(self, calls: list[Call]) -> list[Any]:
        """A result for each call, or `LATER` for some that should wait for more of their kind."""


LATER = object()


def complete(
    device: Device, works: Iterator[Work[Result]], check: Callable[[], None] = lambda: None
) -> Iterator[Result]:
    """Run the works side by side, and give each one's result as it ends.

    ``check`` is called between rounds of calls, and may stop them all by raising.
    """
    ready: list[tuple[Work[Result], Any]] = []
    waiting: list[tuple[Work[Result], list[Call], list[Any]]] = []
    while True:
        check()
        room = device.room(len(ready) + len(waiting))
        ready += [(work, None) for _, work in zip(range(room), works, strict=False)]
        if not ready and not waiting:
            return
        for work, results in ready:
            try:
                calls = work.send(results)
            except StopIteration as end:
                yield end.value
            else:
                waiting.append((work, calls, [LATER] * len(calls)))
        unanswered = [
            (call, results, place)
            for _, calls, results in waiting
            for place, call in enumerate(calls)
            if results[place] is LATER
        ]
        answers = device.answer([call for call, _, _ in unanswered])
        for (_, results, place), answer in zip(unanswered, answers, strict=True):
            results[place] = answer
        ready = [(work, results) for work, _, results in waiting if _answered(results)]
        waiting = [entry for entry in waiting if not _answered(entry[2])]


def _answered(results: list[Any]) -> bool:
    return all(result is not LATER for result in results)


def run(device: Device, work: Work[Result]) -> Result:
    (result,) = complete(device, iter([work]))
    return result


def once(device: Device, step: Step, static: Hashable, *arguments: Any) -> Any:
    return run(device, result_of(Call(step, static, arguments)))
