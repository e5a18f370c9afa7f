"""A regression's named parameters: terms of the log rate, log shapes, and shifts in seconds."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from scipy.linalg import block_diag

from rtmpt_jax.hierarchy.schema import Arrays, Axis, hierarchy_schema
from rtmpt_jax.regression.arrays import Readout


class WeibullParameters:
    """A `Naming`. After the formula's terms come the log shape and the contaminants' logit."""

    def __init__(self, readout: Readout, coordinates: Mapping[str, Sequence[str]]) -> None:
        self.fixed, self.varying = len(coordinates["term"]), len(coordinates["person_term"])
        others = coordinates["parameter"][self.varying :]
        self.schema = hierarchy_schema(
            Axis([*coordinates["term"], *others], block_diag(readout.fixed, np.eye(len(others)))),
            Axis(coordinates["parameter"], np.asarray(readout.persons)),
            Axis(coordinates.get("item_term", ()), np.asarray(readout.items)),
            coordinates,
            shift=("person",),
        )

    def named(self, quantities: Arrays) -> xr.Dataset:
        others = quantities["person_others"] - quantities["others"][..., None]
        arrays = {
            "mean": np.concatenate([quantities["fixed"], quantities["others"]], -1)[..., None],
            "person_effect": np.concatenate([quantities["person"], others], -2),
            "person_covariance": quantities["covariance"],
            "item_effect": quantities["item"],
            "item_covariance": quantities["item_covariance"],
            "shift": quantities["shift"],
        }
        return self.schema.named(arrays)

    def quantities(self, parameters: xr.Dataset) -> Arrays:
        arrays = self.schema.arrays(parameters)
        fixed, others = np.split(arrays["mean"][..., 0], [self.fixed], -1)
        person, other_effects = np.split(arrays["person_effect"], [self.varying], -2)
        return {
            "fixed": fixed,
            "others": others,
            "person": person,
            "person_others": other_effects + others[..., None],
            "covariance": arrays["person_covariance"],
            "item": arrays["item_effect"],
            "item_covariance": arrays["item_covariance"],
            "shift": arrays["shift"],
        }
