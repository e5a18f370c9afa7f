"""A tree model's named parameters: probits, log rates per second, and motor times in seconds."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from scipy.linalg import block_diag

from rtmpt_jax.hierarchy.schema import Arrays, Axis, hierarchy_schema
from rtmpt_jax.process.coefficients import Coefficients

_EMPTY = np.empty((0, 0))


class ProcessParameters:
    """A `Naming`."""

    def __init__(
        self,
        coefficients: Coefficients,
        coordinates: Mapping[str, Sequence[str]],
        groups: np.ndarray,
    ) -> None:
        """``groups`` says which group (row) each person (column) is in."""
        self.groups, self.timed = groups, "motor_time" in coefficients.quantity
        labels, rows, persons, items = [], [], [_EMPTY], [_EMPTY]
        for j, name in enumerate(coefficients.parameters):
            predictor = coefficients.predictor(j)
            transform = predictor.transform if predictor else np.eye(1)
            labels += [f"{name}: {term}" for term in predictor.fixed.names] if predictor else [name]
            rows.append(np.zeros((len(transform), len(coefficients.every))))
            rows[-1][:, coefficients.places(coefficients.every, j)] = transform
            persons.append(predictor.person.transform if predictor else np.eye(1))
            items.append(predictor.item.transform if predictor else _EMPTY)
        self.schema = hierarchy_schema(
            Axis(labels, np.vstack(rows)),
            Axis(coordinates["parameter"], block_diag(*persons)),
            Axis(coordinates["item_parameter"], block_diag(*items)),
            coordinates,
            **({"omega": (), "motor_sd": ("person",)} if self.timed else {}),
        )

    def _expected(self, mean: np.ndarray) -> np.ndarray:
        """Of each person's coefficients that vary across people."""
        return mean[..., : len(self.schema.axes["person_term"].labels), :] @ self.groups

    def named(self, quantities: Arrays) -> xr.Dataset:
        arrays = {
            "mean": quantities["mean"],
            "person_effect": quantities["person"] - self._expected(quantities["mean"]),
            "person_covariance": quantities["covariance"],
            "item_effect": quantities["item"],
            "item_covariance": quantities["item_covariance"],
        }
        if self.timed:
            arrays |= {"omega": quantities["omega"][..., 0], "motor_sd": quantities["motor_sd"]}
        return self.schema.named(arrays)

    def quantities(self, parameters: xr.Dataset) -> Arrays:
        arrays, none = self.schema.arrays(parameters), np.zeros((parameters.sizes["draw"], 0))
        return {
            "mean": arrays["mean"],
            "person": arrays["person_effect"] + self._expected(arrays["mean"]),
            "covariance": arrays["person_covariance"],
            "item": arrays["item_effect"],
            "item_covariance": arrays["item_covariance"],
            "omega": arrays["omega"][:, None] if self.timed else none,
            "motor_sd": arrays["motor_sd"] if self.timed else none,
        }
