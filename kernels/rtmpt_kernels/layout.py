"""Static index arrays that tell the kernels what a tree model looks like."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

PAD = -1


class Parameters(NamedTuple):
    """What the kernels need to know about each unit (a person), in seconds.

    A cell is one category of one unit.
    """

    rate: Float[Array, "time unit"]
    path_log_probability: Float[Array, "path unit"]
    motor_mean: Float[Array, "category unit"]
    motor_sd: Float[Array, " unit"]


@dataclass(frozen=True, eq=False)
class Layout:
    """A model's paths, indexed for the kernels. ``PAD`` fills every ragged axis.

    A category's density is a weighted sum of terms, one for each distinct time on its paths
    (a slot) and each order up to the number of times that one path repeats it.
    """

    edge_time: Int[np.ndarray, "depth path"]
    """The time of each timed edge; a path's real edges come first."""
    edge_slot: Int[np.ndarray, "depth path"]
    edge_order: Int[np.ndarray, "depth path"]
    """How often the edge's time has come up earlier on its path."""
    path_category: Int[np.ndarray, " path"]
    category_paths: Int[np.ndarray, "member category"]
    slot_time: Int[np.ndarray, "slot category"]

    @property
    def depth(self) -> int:
        return self.edge_time.shape[0]

    @property
    def orders(self) -> int:
        return int(self.edge_order.max()) + 1

    @property
    def categories(self) -> int:
        return self.slot_time.shape[1]


def padded(columns: list[list[int]]) -> Int[np.ndarray, "row column"]:
    """Ragged lists as the columns of one array with at least one row."""
    table = np.full((max(1, *map(len, columns)), len(columns)), PAD)
    for index, column in enumerate(columns):
        table[: len(column), index] = column
    return table


def make_layout(path_times: list[list[int]], path_category: list[int]) -> Layout:
    """Index paths, each given by the times along it and the category that it ends in."""
    members = [
        [path for path, end in enumerate(path_category) if end == category]
        for category in range(max(path_category) + 1)
    ]
    slots = [sorted({time for path in paths for time in path_times[path]}) for paths in members]
    return Layout(
        edge_time=padded(path_times),
        edge_slot=padded(
            [
                [slots[category].index(time) for time in times]
                for times, category in zip(path_times, path_category, strict=True)
            ]
        ),
        edge_order=padded(
            [[times[:i].count(time) for i, time in enumerate(times)] for times in path_times]
        ).clip(0),
        path_category=np.array(path_category),
        category_paths=padded(members),
        slot_time=padded(slots),
    )
