"""A model's parameters under names that do not depend on how it is sampled.

Families compute in the standardised bases of their formulas. A fit keeps, and a file stores, the
terms as they were written, on their link scales, with a label for every element.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from jaxtyping import Float

Arrays = dict[str, np.ndarray]


class Axis(NamedTuple):
    labels: Sequence[str]
    transform: Float[np.ndarray, "label basis"] | None = None
    """From the family's basis to the labelled terms."""


def _along(matrix: np.ndarray, values: np.ndarray, axis: int) -> np.ndarray:
    if np.array_equal(matrix, np.eye(len(matrix))):
        return values
    return np.moveaxis(np.moveaxis(values, axis, -1) @ matrix.T, -1, axis)


class Schema(NamedTuple):
    axes: Mapping[str, Axis]
    variables: Mapping[str, tuple[str, ...]]
    """Each one's axes, after the draw's. A model lacks the variables that would be empty."""

    def _shape(self, name: str) -> tuple[int, ...]:
        return tuple(len(self.axes[axis].labels) for axis in self.variables[name])

    def named(self, arrays: Arrays) -> xr.Dataset:
        """From arrays with the leading axes (chain, draw)."""
        variables = {}
        for name, values in arrays.items():
            axes = self.variables[name]
            for place, axis in enumerate(axes, 2):
                if (transform := self.axes[axis].transform) is not None:
                    values = _along(transform, values, place)
            if values.size:
                labels = {axis: np.array(self.axes[axis].labels, str) for axis in axes}
                variables[name] = xr.DataArray(values, labels, ("chain", "draw", *axes))
        return xr.Dataset(variables)

    def arrays(self, parameters: xr.Dataset) -> Arrays:
        """The inverse of `named`, for draws along one axis ``draw``. It goes by the labels."""
        arrays = {}
        for name, axes in self.variables.items():
            if 0 in self._shape(name):
                arrays[name] = np.zeros((parameters.sizes["draw"], *self._shape(name)))
                continue
            ordered = parameters[name].sel({axis: list(self.axes[axis].labels) for axis in axes})
            values = ordered.transpose("draw", *axes).to_numpy()
            for place, axis in enumerate(axes, 1):
                if (transform := self.axes[axis].transform) is not None:
                    values = _along(np.linalg.inv(transform), values, place)
            arrays[name] = values
        return arrays


def hierarchy_schema(
    coefficient: Axis,
    person_term: Axis,
    item_term: Axis,
    coordinates: Mapping[str, Sequence[str]],
    **own: tuple[str, ...],
) -> Schema:
    """The variables that all families have, and a family's ``own``."""
    axes = {name: Axis(coordinates.get(name, ())) for name in ("group", "person", "item")}
    axes |= {"coefficient": coefficient, "person_term": person_term, "item_term": item_term}
    axes |= {"other_person_term": person_term, "other_item_term": item_term}
    shared = {
        "mean": ("coefficient", "group"),
        "person_effect": ("person_term", "person"),
        "person_covariance": ("person_term", "other_person_term"),
        "item_effect": ("item_term", "item"),
        "item_covariance": ("item_term", "other_item_term"),
    }
    return Schema(axes, shared | own)
