"""A hierarchy's values under names that do not depend on how it is sampled.

Samplers work in the standardised bases of the formulas. A fit keeps, and a file stores, the terms
as they were written, on their link scales, with a label for every element.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from jaxtyping import Array, Float

from rtmpt_jax.formulas.syntax import PERSON
from rtmpt_jax.hierarchy.predictors import Predictors
from rtmpt_jax.hierarchy.state import Values
from rtmpt_kernels.arrays import as_input


class Axis(NamedTuple):
    name: str
    labels: Sequence[str]
    transform: Float[np.ndarray, "label basis"] | None = None
    """From the basis to the labelled terms."""


def _along(matrix: np.ndarray, values: np.ndarray, axis: int) -> np.ndarray:
    if np.array_equal(matrix, np.eye(len(matrix))):
        return values
    return np.moveaxis(np.moveaxis(values, axis, -1) @ matrix.T, -1, axis)


def _named(draws: Array | np.ndarray, axes: Sequence[Axis]) -> xr.DataArray:
    values = np.asarray(draws)
    for place, axis in enumerate(axes, 2):
        if axis.transform is not None:
            values = _along(axis.transform, values, place)
    labels = {axis.name: np.array(axis.labels, str) for axis in axes}
    return xr.DataArray(values, labels, ("chain", "draw", *labels))


def _in_basis(variable: xr.DataArray, axes: Sequence[Axis]) -> Array:
    labels = {axis.name: list(axis.labels) for axis in axes}
    values = variable.sel(labels).transpose("draw", *labels).to_numpy()
    for place, axis in enumerate(axes, 1):
        if axis.transform is not None:
            _, first = np.unique(axis.transform, axis=0, return_index=True)
            distinct = np.sort(first)  # a shared effect has several labels
            inverse = np.linalg.inv(axis.transform[distinct])
            values = _along(inverse, values.take(distinct, place), place)
    return as_input(values)


class Schema:
    def __init__(self, predictors: Predictors) -> None:
        coefficient = Axis("coefficient", predictors.coefficient_labels, predictors.transform())
        self._mean = coefficient, Axis("group", predictors.groups)
        self._person = Axis(PERSON, predictors.levels[PERSON])
        self._laws = predictors.laws
        self._effects, self._covariances = {}, {}
        for grouping in predictors.groupings:
            name = grouping.name
            term = Axis(f"{name}_term", predictors.effect_labels(name), predictors.transform(name))
            self._effects[f"{name}_effect"] = term, Axis(grouping.axis, predictors.levels[name])
            self._covariances[f"{name}_covariance"] = term, term._replace(name=f"other_{term.name}")

    def named(self, values: Values) -> xr.Dataset:
        """From arrays with the leading axes (chain, draw)."""
        axes = {"mean": self._mean} | self._effects | self._covariances
        arrays = zip(axes, (values.mean, *values.effects, *values.covariances), strict=True)
        variables = {name: _named(draws, axes[name]) for name, draws in arrays}
        for (entry, law), people in zip(self._laws.items(), values.laws, strict=True):
            for name, draws in law.to_file(entry.key, people).items():
                variables[name] = _named(draws, [self._person] if name == entry.key else [])
        return xr.Dataset(variables)

    def values(self, draws: xr.Dataset) -> Values:
        """The inverse of `named`, for draws along one axis ``draw``. It goes by the labels."""
        ordered = draws.sel({PERSON: list(self._person.labels)}).transpose("draw", ...)
        return Values(
            _in_basis(draws["mean"], self._mean),
            tuple(_in_basis(draws[name], axes) for name, axes in self._effects.items()),
            tuple(_in_basis(draws[name], axes) for name, axes in self._covariances.items()),
            tuple(law.from_file(entry.key, ordered) for entry, law in self._laws.items()),
        )
