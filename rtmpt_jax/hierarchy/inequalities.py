"""From restrictions such as ``g1 < g2 < g3`` to the cut that they make through the prior."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.sparse.csgraph import connected_components

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.hierarchy.equations import equations_of
from rtmpt_jax.hierarchy.predictors import Predictors
from rtmpt_jax.parameters.declaration import Parameter
from rtmpt_jax.parameters.means import Density
from rtmpt_jax.parameters.order import Order
from rtmpt_jax.trees.restrictions import chain_of, constant
from rtmpt_kernels.arrays import as_input

_DRAWS = 5000  # which leave an error of at most 1.4% in the mass
_LEAST_MASS = 1e-3
_AT_ONCE = 200_000
Gap = Float[np.ndarray, " coefficient+1"]
"""Weights, and then a constant."""


class _Value(NamedTuple):
    """It grows with the value as it is reported."""

    linear: Gap
    parameter: Parameter
    is_coefficient: bool


def _values(predictors: Predictors) -> dict[str, _Value]:
    found, unit = {}, np.eye(predictors.coefficient_count + 1)
    for key, terms in predictors.terms.items():
        parameter, of_terms = terms.entry.parameter, unit[terms.coefficients]
        sign = np.sign(parameter.link.coefficient_scale)
        if not terms.predictor.formula.variables:
            found[key] = _Value(sign * terms.predictor.fixed_basis[0] @ of_terms, parameter, False)
        for label, (weights, is_coefficient) in equations_of(terms).items():
            linear = (1 if is_coefficient else sign) * weights @ of_terms
            found[label] = _Value(linear, parameter, is_coefficient)
    return found


def _gaps(chain: list[str], predictors: Predictors) -> list[Gap]:
    """Each is measured in its parameter's typical changes."""
    table, values = predictors.table, _values(predictors)
    terms: list[_Value | float] = []
    for text in chain:
        meant = table.meaning.get(text) if constant(text) is None else constant(text)
        if not isinstance(meant, float) and table.canonical(text) not in values:
            raise InputError(f"'{text}' cannot be ordered; these can: {listing(values, 40)}")
        terms.append(meant if isinstance(meant, float) else values[table.canonical(text)])
    named = [term for term in terms if isinstance(term, _Value)]
    if len({(x.parameter.noun, x.is_coefficient) for x in named}) != 1:
        raise InputError("it must compare estimated values of one kind, such as two times")
    _, parameter, is_coefficient = named[0]

    def linear(term: _Value | float) -> Gap:
        if isinstance(term, _Value):
            return term.linear
        sign = np.sign(parameter.link.coefficient_scale)
        link = term if is_coefficient else sign * parameter.link.of(term)
        if not np.isfinite(link):
            raise InputError(f"a {parameter.noun} is never on both sides of {term:g}")
        return np.append(np.zeros(predictors.coefficient_count), link)

    gaps = [linear(high) - linear(low) for low, high in pairwise(terms)]
    sizes = [np.linalg.norm(gap[:-1]) for gap in gaps]
    if min(sizes) == 0:
        raise InputError("the other restrictions fix both of its sides, or make them equal")
    return [gap / (size * parameter.typical_change) for gap, size in zip(gaps, sizes, strict=True)]


@lru_cache(16)
def _cut(
    densities: tuple[Density, ...], gaps: tuple[tuple[float, ...], ...]
) -> tuple[Float[np.ndarray, "draw variate"], float]:
    """Draws in which all gaps are positive, and their share of all draws."""
    generator, kept, tried = np.random.default_rng(0), np.empty((0, len(densities))), 0
    weights, offset = np.split(np.array(gaps), [-1], axis=1)
    while len(kept) < _DRAWS:
        draws = np.array([density.draws(generator, _AT_ONCE) for density in densities])
        kept = np.vstack([kept, draws.T[(weights @ draws + offset > 0).all(0)]])
        tried += _AT_ONCE
        if len(kept) < _LEAST_MASS * tried:
            raise InputError(
                "The priors give the order less than one chance in a thousand. Order at most six "
                "values in one chain, and choose priors that allow their order."
            )
    return kept[:_DRAWS], len(kept) / tried


def order_of(
    inequalities: Sequence[str],
    predictors: Predictors,
    densities: Sequence[Density],
    to_means: Float[np.ndarray, "coefficient combination"],
) -> Order | None:
    """``densities`` are those of independent combinations of the coefficients."""
    found: dict[tuple[float, ...], Gap] = {}
    left_out = {entry.key for entry in predictors.table.left_out}
    for text in inequalities:
        if any(f"{x}[".startswith(f"{key}[") for x in chain_of(text) for key in left_out):
            continue
        try:
            found |= {tuple(gap.round(9)): gap for gap in _gaps(chain_of(text), predictors)}
        except InputError as error:
            raise InputError(f"Cannot apply the restriction '{text}': {error}.") from None
    if not found:
        return None
    weights, offset = np.split(np.array(list(found.values())), [-1], axis=1)
    if np.linalg.matrix_rank(weights) < len(weights):
        raise InputError(
            f"The order restrictions {listing(inequalities)} link some values in more than one "
            "way. Leave out any that follows from the others, contradicts them or closes a loop."
        )
    by_variate = weights @ to_means
    is_used = np.abs(by_variate) > 1e-9 * np.abs(by_variate).max(1, keepdims=True)
    count, component = connected_components(is_used @ is_used.T)
    draws, log_mass = np.zeros((_DRAWS, len(densities))), 0.0
    for rows in (component == number for number in range(count)):
        variates = np.flatnonzero(is_used[rows].any(0)).tolist()
        gaps = np.hstack([by_variate[rows][:, variates], offset[rows]])
        draws[:, variates], mass = _cut(
            tuple(densities[i] for i in variates), tuple(map(tuple, gaps))
        )
        log_mass += np.log(mass)
    arrays: tuple = weights, offset, np.linalg.pinv(weights), log_mass, is_used.any(0), draws
    return Order._make(map(as_input, arrays))
