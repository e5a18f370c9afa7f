"""Panels, labels and colours that all figures share."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Okabe and Ito's palette, with a marker each, so that groups differ in grey print too.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_MARKERS = "os^Dv<>P"
_STYLE: dict = {
    "text.parse_math": False,  # a '$' in a label is not mathematics
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "font.size": 8.5,
    "legend.frameon": False,
}


@contextmanager
def style() -> Iterator[None]:
    with rc_context(_STYLE):
        yield


def look(index: int) -> dict[str, Any]:
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def wrapped(text: str, width: int = 28) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder="...")


def panels(count: int, width: float, height: float, columns: int = 3) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(width * columns, height * rows + 0.3), layout="constrained", dpi=130)
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def legend(figure: Figure, entries: dict[str, dict[str, Any]]) -> None:
    """Below the panels. Labels are given outright, since Matplotlib skips some that it finds."""
    if len(entries) > 1:
        handles = [Line2D([], [], markersize=4, **style) for style in entries.values()]
        labels = [wrapped(label) for label in entries]
        figure.legend(handles, labels, loc="outside lower center", ncols=min(4, len(entries)))


def bars(axis: Axes, table: pd.DataFrame, places: np.ndarray, **options: Any) -> None:
    """Medians with their intervals, along the horizontal axis."""
    axis.hlines(places, table["hdi_low"], table["hdi_high"], options["color"], linewidth=1.2)
    axis.plot(table["median"], places, linestyle="", markersize=4, **options)
