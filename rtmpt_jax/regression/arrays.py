"""The arrays of a regression, with the trials in tiles of one person each."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from rtmpt_jax.data.trials import level_codes
from rtmpt_jax.formulas.predictor import Predictor
from rtmpt_jax.regression.priors import WeibullPriorArrays
from rtmpt_kernels.packing import seats, tile_width

Tiled = Float[Array, "width tile"]


class Plan(NamedTuple):
    """The design, in the bases of the formula."""

    place: Int[Array, " trial"]
    """Where each trial lies in the flattened tiles."""
    real: Bool[Array, "width tile"]
    person: Int[Array, " tile"]
    item: Int[Array, "width tile"]
    fixed: Float[Array, "column width tile"]
    by_person: Float[Array, "column width tile"]
    by_item: Float[Array, "column width tile"]
    absorbed: Float[Array, "column effect item"]
    """The part of the item effects that the coefficients could stand in for."""


class Readout(NamedTuple):
    """From the bases to the terms as written."""

    fixed: Float[Array, "term column"]
    persons: Float[Array, "varying varying"]
    items: Float[Array, "effect effect"]
    shared: Float[Array, "person_term term"]
    """1 where a person term is also a fixed one."""
    slopes: Int[Array, " slope"]
    """The fixed terms but the intercept."""


class Observed(NamedTuple):
    rt: Tiled
    top: Float[Array, " person"]
    """The largest shift that each person may have."""
    excess: Tiled
    """The time beyond that."""
    contaminant: Tiled
    """The log density that each trial would have as one."""


class WeibullData(NamedTuple):
    prior: WeibullPriorArrays
    plan: Plan
    readout: Readout
    observed: Any = None
    """`Observed`, once there are responses."""


def lay_out(predictor: Predictor) -> Plan:
    """The predictor's rows must be sorted by person."""
    rows = predictor.rows
    person = level_codes(rows["person"])
    count = np.bincount(person)
    width = tile_width(count.mean())
    row, tile = seats(person, np.arange(len(rows)), count, width)
    owner = person[row == 0]
    place = row * len(owner) + tile

    def tiled(values: np.ndarray) -> np.ndarray:
        tiles = np.zeros((*values.shape[:-1], width * len(owner)), values.dtype)
        tiles[..., place] = values
        return tiles.reshape(*values.shape[:-1], width, len(owner))

    item = level_codes(rows["item"]) if predictor.item.names else np.zeros(len(rows), int)
    parts: Any = (
        place,
        tiled(np.ones(len(rows), bool)),
        owner,
        tiled(item.astype(np.int32)),
        tiled(predictor.fixed_basis.T),
        tiled((predictor.person.at(rows) @ predictor.person.transform).T),
        tiled(predictor.item_basis.T),
        predictor.absorbed(item, item.max() + 1)[
            ..., : (item.max() + 1) * bool(predictor.item.names)
        ],
    )
    return Plan(*parts)
