"""The labels of everything that a fit reports."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Bool, Float

from rtmpt_jax.data.trials import ONE_GROUP
from rtmpt_jax.errors import InputError, listing

LEVELS = {
    "population": ["quantity", "name", "group"],
    "mean": ["quantity", "name", "group"],
    "correlation": ["parameter", "other_parameter"],
    "person": ["quantity", "name", "person"],
    "item": ["quantity", "name", "item"],
}
"""Each level's label columns."""


def is_spread(quantity: pd.Series) -> pd.Series:
    """Which quantities are SDs: across people, items or trials."""
    return quantity.str.contains("^sd_|_sd$")


class Estimates(NamedTuple):
    """Scalar parameters in users' units, with a row of labels for each."""

    labels: pd.DataFrame
    draws: Float[np.ndarray, "chain draw parameter"]


class Catalogue:
    """Names the axes of each array of `Family.report`, and lists its estimated elements."""

    def __init__(self, **coordinates: Sequence[str]) -> None:
        self.coordinates = dict(coordinates)
        self.axes: dict[str, tuple[str, ...]] = {}
        self._rows: list[dict[str, Any]] = []

    def add(
        self,
        variable: str,
        level: str | None,
        quantity: str,
        axes: tuple[str, ...],
        keys: Mapping[str, str],
    ) -> None:
        """``keys`` maps the estimated names to what users call them in contrasts and truths.

        The names run along the first axis, unless the variable has just one. The last axis may be
        the group, the person or the item.
        """
        self.axes[variable] = axes
        by = axes[-1] if axes and axes[-1] in ("group", "person", "item") else None
        names = list(self.coordinates[axes[0]] if len(axes) > bool(by) else keys)
        groups = self.coordinates["group"]
        members = self.coordinates[by] if by else groups if len(groups) == 1 else [ONE_GROUP]
        for name, key in keys.items():
            first = names.index(name) * len(members)
            self._rows += [
                {"level": level, "variable": variable, "place": first + i}
                | {"quantity": quantity, "name": name, by or "group": member}
                | {"key": key + f" in {member}" * (len(members) > 1)}
                for i, member in enumerate(members)
            ]

    def add_correlations(
        self, variable: str, axis: str, free: Bool[np.ndarray, "row row"], suffix: str = ""
    ) -> None:
        names = self.coordinates[f"other_{axis}"] = self.coordinates[axis]
        self.axes[variable] = axis, f"other_{axis}"
        self._rows += [
            {"level": "correlation", "variable": variable, "place": i * len(names) + j}
            | {"parameter": names[i] + suffix, "other_parameter": names[j] + suffix}
            | {"quantity": "correlation", "name": f"{names[i]} with {names[j]}{suffix}"}
            | {"group": ONE_GROUP}
            for i, j in zip(*np.nonzero(np.triu(free, 1)), strict=True)
        ]

    def add_items(self, axis: str, free: Bool[np.ndarray, "row row"]) -> None:
        names = self.coordinates[axis]
        self.add("sd_item", "population", "sd_item", (axis,), {n: f"sd {n} by item" for n in names})
        self.add("item_effect", "item", "item_effect", (axis, "item"), {n: n for n in names})
        self.add_correlations("item_correlation", axis, free, " by item")

    @property
    def size(self) -> int:
        """The values in one draw."""
        return sum(math.prod(len(self.coordinates[a]) for a in axes) for axes in self.axes.values())

    def rows(self, *levels: str) -> pd.DataFrame:
        """The elements of these levels, each with its ``variable`` and its flat ``place``."""
        columns = ["level", "variable", "place", "key", *(c for v in LEVELS.values() for c in v)]
        chosen = [row for level in levels for row in self._rows if row["level"] == level]
        return pd.DataFrame(chosen, columns=list(dict.fromkeys(columns))).astype({"place": int})

    def find(self, keys: Sequence[str]) -> pd.DataFrame:
        """The rows of population values, by key."""
        known = self.rows("population", "mean").set_index("key", drop=False)
        if unknown := [key for key in keys if key not in known.index]:
            raise InputError(
                f"There is no parameter '{unknown[0]}'. Use {listing(map(repr, known.index), 60)}."
            )
        return known.loc[list(keys)].reset_index(drop=True)

    def dataset(self, reported: Mapping[str, np.ndarray]) -> xr.Dataset:
        variables = {n: (("chain", "draw", *axes), reported[n]) for n, axes in self.axes.items()}
        dataset = xr.Dataset(variables)
        return dataset.assign_coords(
            {
                axis: np.array(self.coordinates[axis], str)
                if axis in self.coordinates
                else np.arange(size)
                for axis, size in dict[Any, int](dataset.sizes).items()
            }
        )

    def estimates(self, posterior: xr.Dataset, level: str) -> Estimates:
        rows = self.rows(level)
        return Estimates(rows[LEVELS[level]], draws_of(posterior, rows))


def draws_of(posterior: xr.Dataset, rows: pd.DataFrame) -> Float[np.ndarray, "chain draw row"]:
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    draws = np.empty((*shape, len(rows)))
    for variable, own in rows.groupby("variable").indices.items():
        flat = posterior[variable].to_numpy().reshape(*shape, -1)
        draws[..., own] = flat[..., rows["place"].to_numpy()[own]]
    return draws


class Selection(NamedTuple):
    """`draws_of` for one draw on the device. It is hashable, so it can be compiled in."""

    runs: tuple[tuple[str, tuple[int, ...]], ...]

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Selection":
        runs = rows.groupby((rows["variable"] != rows["variable"].shift()).cumsum())
        return cls(
            tuple((run["variable"].iloc[0], tuple(run["place"].tolist())) for _, run in runs)
        )

    @property
    def size(self) -> int:
        return sum(len(places) for _, places in self.runs)

    def __call__(self, reported: Mapping[str, Any]) -> Any:
        parts = [reported[variable].ravel()[np.array(places)] for variable, places in self.runs]
        return parts[0].__array_namespace__().concat(parts)
