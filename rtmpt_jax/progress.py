"""One progress bar for fits and studies, on standard error or in a notebook."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from rtmpt_jax.devices.choice import unused_gpu


@contextmanager
def progress_bar(visible: bool, remarks: Sequence[str] = ()) -> Iterator[Callable[..., None]]:
    """A function of the stage, and optionally the share done and the seconds left."""
    console = Console(stderr=True)
    for line in filter(None, [unused_gpu(), *remarks] if visible else []):
        console.print(line, markup=False, highlight=False)
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    live = visible and (console.is_terminal or console.is_jupyter)
    left_column = TextColumn("{task.fields[left]}")
    with Progress(*columns, left_column, console=console, transient=True, disable=not live) as bar:
        task = bar.add_task("", total=None, left="")

        def show(stage: str, done: float | None = None, seconds_left: float = math.inf) -> None:
            known = math.isfinite(seconds_left)
            left = f"about {timedelta(seconds=round(seconds_left))} left" if known else ""
            if visible and not live and stage != bar.tasks[0].description:
                console.print(f"{stage}, {left}" if known else stage, highlight=False)
            bar.update(task, description=stage, left=left)
            if done is not None:
                bar.update(task, total=1.001, completed=done)

        yield show
