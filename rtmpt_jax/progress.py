"""One progress bar for fits, studies and analyses, on standard error or in a notebook."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from rtmpt_jax.devices.choice import unused_gpu

_PATIENCE = 3.0  # seconds before an analysis shows its bar
_BETWEEN_LINES = 15.0  # seconds, where there is no terminal to draw a bar on


class _Bar:
    def __init__(self) -> None:
        self.console = Console(stderr=True)
        self._is_live = self.console.is_terminal or self.console.is_jupyter
        columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
        left = TextColumn("{task.fields[left]}")
        self._bar = Progress(*columns, left, console=self.console, transient=True)
        self._task = self._bar.add_task("", total=None, left="")
        self._printed_at: float | None = None
        """None until it is shown."""
        self.stage = ""
        self._stages: set[str] = set()

    def start(self) -> None:
        self._printed_at = time.monotonic()
        if self._is_live:
            self._bar.start()
        elif self.stage:
            self._print(self.stage)

    def stop(self) -> None:
        if self._is_live and self._printed_at is not None:
            self._bar.stop()

    def _print(self, line: str) -> None:
        self.console.print(line, markup=False, highlight=False)
        self._printed_at = time.monotonic()

    def show(self, stage: str, done: float | None = None, seconds_left: float = math.inf) -> None:
        known = math.isfinite(seconds_left)
        left = f"about {timedelta(seconds=round(seconds_left))} left" if known else ""
        if not self._is_live and self._printed_at is not None:
            if stage not in self._stages:
                self._print(f"{stage}, {left}" if known else stage)
            elif done is not None and time.monotonic() - self._printed_at > _BETWEEN_LINES:
                self._print(f"{stage}, {left or f'{min(done, 1):.0%}'}")
        self.stage = stage
        self._stages.add(stage)
        self._bar.update(self._task, description=stage, left=left)
        if done is not None:
            self._bar.update(self._task, total=1.001, completed=min(done, 1))


_of_analysis: ContextVar[_Bar | None] = ContextVar("bar", default=None)


@contextmanager
def _reporting_to(bar: _Bar) -> Iterator[None]:
    token = _of_analysis.set(bar)
    try:
        yield
    finally:
        _of_analysis.reset(token)


@contextmanager
def progress_bar(visible: bool, remarks: Sequence[str] = ()) -> Iterator[Callable[..., None]]:
    """A function of the stage, and optionally the share done and the seconds left."""
    bar = _Bar()
    if visible:
        for line in filter(None, [unused_gpu(), *remarks]):
            bar.console.print(line, markup=False, highlight=False)
        bar.start()
    try:
        with _reporting_to(_Bar()):  # which stays hidden
            yield bar.show
    finally:
        bar.stop()


@contextmanager
def working(stage: str, visible: bool = True) -> Iterator[None]:
    """An analysis, which shows a bar once it has taken a few seconds. Inner ones share that bar."""
    if outer := _of_analysis.get():
        outer.show(stage)
        yield
        return
    bar = _Bar()
    bar.show(stage)
    timer = threading.Timer(_PATIENCE, bar.start if visible else lambda: None)
    timer.start()
    try:
        with _reporting_to(bar):
            yield
    finally:
        timer.cancel()
        timer.join()
        bar.stop()


def note_share(done: float) -> None:
    """Of the present pass of the analysis that is `working`, if any."""
    if bar := _of_analysis.get():
        bar.show(bar.stage, done)
