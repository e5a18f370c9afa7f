"""Standardised forms of a formula's columns, on which priors are set and samplers move.

A basis is ``columns @ transform``. Its first columns are *locations*: the intercept, or one
indicator for each level. The rest are *effects*, each orthogonal to all before it. An effect of 1
is one SD of a covariate, or half the typical difference between two levels of a factor. So neither
a covariate's unit and origin nor a factor's coding changes the prior.
"""

import numpy as np
from jaxtyping import Bool, Float

from rtmpt_jax.errors import InputError

Matrix = Float[np.ndarray, "trial column"]
Transform = Float[np.ndarray, "column basis"]
_DEPENDENT = 1e-9  # what is left of a column, relative to its length


def _residual(basis: Matrix, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What an orthogonal ``basis`` leaves of a column, and how much of each it took away."""
    taken = np.zeros(basis.shape[1])
    for _ in range(2):  # the second pass removes the rounding error of the first
        part = column @ basis / (basis**2).sum(0)
        column, taken = column - basis @ part, taken + part
    return column, taken


def extended(matrix: Matrix, terms: list[str], first: Transform) -> tuple[Transform, list[int]]:
    """The orthogonal ``first``, then an effect for each column that adds to it; and those columns.

    Gram-Schmidt, unlike an eigendecomposition, gives the same basis on every machine.
    """
    transform, basis, added = first, matrix @ first, []
    for index, column in enumerate(matrix.T):
        rest, taken = _residual(basis, column)
        if np.linalg.norm(rest) > _DEPENDENT * np.linalg.norm(column):
            size = np.sqrt(np.mean(rest**2))
            residual = np.eye(len(transform))[index] - transform @ taken
            transform = np.column_stack([transform, residual / size])
            basis = np.column_stack([basis, rest / size])
            added.append(index)
    siblings = np.array([sum(terms[j] == terms[i] for j in added) for i in added])
    return transform * np.append(np.ones(first.shape[1]), np.sqrt(2 / (siblings + 1))), added


def require_identified(matrix: Matrix, terms: list[str], formula: str, where: str = "") -> None:
    _, added = extended(matrix, terms, np.empty((len(terms), 0)))
    if lost := [term for index, term in enumerate(terms) if index not in added]:
        raise InputError(
            f"The design cannot identify the term {lost[0]} of '{formula}'{where}: it is constant, "
            "has an empty cell, or follows from the terms before it. Remove it."
        )


def locations(matrix: Matrix, terms: list[str]) -> Transform:
    """The columns of the term that puts each trial into exactly one of them, if there is one."""
    for term in dict.fromkeys(terms):
        in_term = np.array(terms) == term
        if np.isin(matrix[:, in_term], (0, 1)).all() and (matrix[:, in_term].sum(1) == 1).all():
            return np.eye(len(terms))[:, in_term]
    return np.empty((len(terms), 0))


def within(matrix: Matrix, wanted: Matrix) -> Transform | None:
    """The combinations of the columns that give ``wanted``, if there are any."""
    orthogonal, _ = extended(matrix, [""] * matrix.shape[1], np.empty((matrix.shape[1], 0)))
    parts = [_residual(matrix @ orthogonal, column) for column in wanted.T]
    if any(np.linalg.norm(rest) > 1e-6 * np.sqrt(len(rest)) for rest, _ in parts):
        return None
    return orthogonal @ np.column_stack([taken for _, taken in parts])


def extended_apart(
    matrix: Matrix, terms: list[str], first: Transform, apart: Bool[np.ndarray, " column"]
) -> Transform:
    """`extended`, where the columns that are ``apart`` come last. Each of those is orthogonal only
    to the other columns, so that its own coefficient is a multiple of one effect."""
    rest = np.flatnonzero(~apart)
    of_rest, _ = extended(matrix[:, rest], [terms[i] for i in rest], first[rest])
    transform = np.eye(len(terms))[:, rest] @ of_rest
    last = []
    for index in np.flatnonzero(apart):
        left, taken = _residual(matrix @ transform, matrix[:, index])
        size = np.sqrt(np.mean(left**2) * (terms.count(terms[index]) + 1) / 2)
        last.append((np.eye(len(terms))[index] - transform @ taken) / size)
    return np.column_stack([transform, *last])
