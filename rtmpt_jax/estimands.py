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
from rtmpt_jax.parameters.declaration import Parameter

LEVELS = {
    "population": ["quantity", "name", "group"],
    "mean": ["quantity", "name", "group"],
    "correlation": ["parameter", "other_parameter"],
    "person": ["quantity", "name", "person"],
    "item": ["quantity", "name", "item"],
}
"""Each level's label columns."""


class Estimates(NamedTuple):
    """Scalar parameters in users' units, with a row of labels for each."""

    labels: pd.DataFrame
    draws: Float[np.ndarray, "chain draw parameter"]


class Estimands:
    """Names the axes of each array of `Target.report`, and lists its estimated elements."""

    def __init__(self, **coordinates: Sequence[str]) -> None:
        self.coordinates = dict(coordinates)
        self.axes: dict[str, tuple[str, ...]] = {}
        self.declared: dict[str, Parameter] = {}
        """For each quantity that is in the units of a declared parameter."""
        self.sds: set[str] = set()
        """The quantities that are SDs: across people, other levels or trials."""
        self.nuisances: set[str] = set()
        self._rows: list[dict[str, Any]] = []

    def add(
        self,
        variable: str,
        level: str | None,
        axes: tuple[str, ...],
        keys: Mapping[str, str],
        *,
        of: Parameter | None = None,
        is_sd: bool = False,
    ) -> None:
        """``keys`` maps the estimated names to what users call them in contrasts and truths.

        The names run along the first axis, unless the variable has just one. The last axis is that
        of the people or levels, at those levels, and otherwise may be the group.
        """
        self.axes[variable] = axes
        quantity = variable.removeprefix("person_") if level == "person" else variable
        if of and not is_sd:
            self.declared[quantity] = of
        if is_sd or (of and of.is_sd):
            self.sds.add(quantity)
        if of and of.is_nuisance:
            self.nuisances.add(quantity)
        column = level if level in ("person", "item") else "group"
        has_members = column != "group" or "group" in axes
        name_axes = axes[:-1] if has_members else axes
        names = list(self.coordinates[name_axes[0]] if name_axes else keys)
        groups = self.coordinates["group"]
        everyone = groups if len(groups) == 1 else [ONE_GROUP]
        members = self.coordinates[axes[-1]] if has_members else everyone
        for name, key in keys.items():
            first = names.index(name) * len(members)
            self._rows += [
                {"level": level, "variable": variable, "place": first + i}
                | {"quantity": quantity, "name": name, column: member}
                | {"key": f"{key} in {member}" if len(members) > 1 else key}
                for i, member in enumerate(members)
            ]

    def title(self, quantity: str) -> str:
        """For the axis of a plot."""
        if quantity in self.declared:
            return self.declared[quantity].title
        return quantity.replace("_", " ").capitalize()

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
        """From arrays with the leading axes (chain, draw), and maybe further ones of size 1."""
        variables = {}
        for name, axes in self.axes.items():
            shape = *reported[name].shape[:2], *(len(self.coordinates[axis]) for axis in axes)
            variables[name] = ("chain", "draw", *axes), reported[name].reshape(shape)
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
    for variable, columns in rows.groupby("variable").indices.items():
        flat = posterior[variable].to_numpy().reshape(*shape, -1)
        draws[..., columns] = flat[..., rows["place"].to_numpy()[columns]]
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
