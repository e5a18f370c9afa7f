"""The values that users name, as weighted sums of one parameter's coefficients."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from rtmpt_jax.hierarchy.predictors import Terms
from rtmpt_jax.hierarchy.readout import cells_of


class Equation(NamedTuple):
    weights: Float[np.ndarray, " basis"]
    is_coefficient: bool
    """A coefficient is in its reported unit, and a cell on the link scale."""


def equations_of(terms: Terms) -> dict[str, Equation]:
    """For each of a formula's cells and coefficients, by key."""
    if not terms.has_formula:
        return {}
    entry, predictor = terms.entry, terms.predictor
    written = entry.parameter.link.coefficient_scale * predictor.transform
    found = {k: Equation(w, True) for k, w in zip(terms.coefficient_labels, written, strict=True)}
    if predictor.formula.variables and not entry.parameter.is_outcome:
        cells = cells_of(terms).population
        pairs = zip(cells.index, predictor.basis_at(cells), strict=True)
        found |= {entry.key + cell: Equation(weights, False) for cell, weights in pairs}
    return found
