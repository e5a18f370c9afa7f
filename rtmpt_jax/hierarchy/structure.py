"""What the compiled code of a hierarchy is made for, and the arrays of its design."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from rtmpt_jax.formulas.syntax import PERSON
from rtmpt_jax.hierarchy.effects import Layer
from rtmpt_jax.hierarchy.predictors import Predictors, Terms
from rtmpt_jax.parameters.declaration import Derivation, Parameter
from rtmpt_jax.parameters.people import PersonLaw
from rtmpt_kernels.arrays import as_input
from rtmpt_kernels.layout import PAD

Membership = Float[Array, "group person"]


class Grid(NamedTuple):
    """Where a likelihood wants each trial's value of one parameter.

    A column is a person or, if ``by_unit``, a *unit*: some of one person's trials.
    """

    row: Int[np.ndarray, " trial"]
    column: Int[np.ndarray, " trial"]
    by_unit: bool

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.row.max()) + 1, int(self.column.max()) + 1

    @property
    def place(self) -> Int[np.ndarray, " trial"]:
        """In the flattened grid."""
        return self.row * self.shape[1] + self.column

    def filled(
        self, values: np.ndarray, trials: np.ndarray | slice = slice(None), padding: float = 0
    ) -> Array:
        """From the last axis, which runs along these trials."""
        grid = np.full((*values.shape[:-1], *self.shape), padding, values.dtype)
        grid[..., self.row[trials], self.column[trials]] = values
        return as_input(grid)


class Placed(NamedTuple):
    """Where one estimated parameter's coefficients and effects stand among all."""

    parameter: Parameter
    by_unit: bool
    has_formula: bool = False
    unvaried: tuple[int, ...] = ()
    """The coefficients that are not the mean of a person effect."""
    effects: tuple[tuple[int, ...], ...] = ()
    """By layer."""
    law: int | None = None
    """Its place among the `Structure.laws`, if it follows one. It then has nothing else."""


@dataclass(frozen=True)
class Structure:
    declared: tuple[Parameter, ...]
    derivations: tuple[Derivation, ...]
    estimated: tuple[Placed, ...]
    layers: tuple[Layer, ...]
    """One for each grouping factor, the people's first."""
    laws: tuple[PersonLaw, ...]
    groups: int
    typical_changes: tuple[float, ...]
    """For each coefficient, the size of one unit of position."""
    means_of_people: tuple[int, ...]
    """For each person effect, the coefficient that it varies about, or `PAD` for 0."""
    located: tuple[bool, ...]
    """Which coefficients, and then which person effects, are levels and not slopes."""
    owners: tuple[int, ...]
    """The estimated parameter that each of those belongs to."""

    @property
    def people(self) -> Layer:
        return self.layers[0]

    @property
    def coefficients(self) -> int:
        return len(self.typical_changes)


class LayerWeights(NamedTuple):
    weight: Float[Array, "effect row column"]
    level: Int[Array, "row column"]


class Weights(NamedTuple):
    """How much each term of a formula bears on each place of its parameter's `Grid`."""

    person: Float[Array, "term row column"]
    """For the person effects, and then the unvaried coefficients."""
    others: tuple[LayerWeights | None, ...]


class Design(NamedTuple):
    membership: Membership
    unit_person: Int[Array, " unit"]
    weights: tuple[Weights | None, ...]
    """For each estimated parameter that has a formula."""
    absorbed: tuple[Float[Array, "coefficient effect level"], ...]
    """For each layer but the people's, the part that the coefficients could stand in for."""


def _layer(predictors: Predictors, grouping: str) -> Layer:
    def block(terms: Terms) -> str:
        shared = terms.entry.parameter.spread.block if grouping == PERSON else None
        return shared or terms.entry.key

    blocks, changes = [], []
    for _, members in groupby(predictors.terms.values(), block):
        together = list(members)
        sizes = [size for terms in together for size in terms.predictor.varying[grouping].blocks]
        blocks += sizes if len(together) == 1 else [sum(sizes)]
        changes += [t.entry.parameter.typical_change for t in together for _ in t.effects[grouping]]
    return Layer(grouping, tuple(blocks), len(predictors.levels[grouping]), tuple(changes))


def structure_of(predictors: Predictors, grids: Mapping[str, Grid]) -> Structure:
    estimated, means = [], []
    changes: list[float] = []
    coefficients: list[tuple[bool, int]] = []
    effects: list[tuple[bool, int]] = []
    for number, entry in enumerate(predictors.table.estimated):
        placed = Placed(entry.parameter, grids[entry.key].by_unit)
        if entry in predictors.laws:
            estimated.append(placed._replace(law=list(predictors.laws).index(entry)))
            continue
        terms = predictors.terms[entry.key]
        carried = terms.predictor.person_means
        estimated.append(
            placed._replace(
                has_formula=terms.has_formula,
                unvaried=tuple(terms.coefficients[carried:]),
                effects=tuple(map(tuple, terms.effects.values())),
            )
        )
        is_new = np.array(terms.coefficients) >= len(changes)
        changes += [entry.parameter.typical_change] * is_new.sum()
        means += terms.coefficients[:carried] or [PAD] * len(terms.effects[PERSON])
        coefficients += [(bool(x), number) for x in terms.predictor.is_location[is_new]]
        effects += [(bool(x), number) for x in terms.predictor.person.is_location]
    located, owners = zip(*coefficients, *effects, strict=True)
    return Structure(
        declared=tuple(predictors.table.declared),
        derivations=predictors.table.derivations,
        estimated=tuple(estimated),
        layers=tuple(_layer(predictors, grouping) for grouping in predictors.levels),
        laws=tuple(predictors.laws.values()),
        groups=len(predictors.groups),
        typical_changes=tuple(changes),
        means_of_people=tuple(means),
        located=located,
        owners=owners,
    )


def _weights(predictors: Predictors, terms: Terms, grid: Grid) -> Weights:
    predictor, applies = terms.predictor, terms.applies
    basis = np.hstack(
        [predictor.person.fitted_basis, predictor.fixed_basis[:, terms.predictor.person_means :]]
    )
    others = tuple(
        LayerWeights(
            grid.filled(varying.fitted_basis.T, applies),
            grid.filled(predictors.codes[grouping][applies].astype(np.int32), applies),
        )
        if varying.names
        else None
        for grouping, varying in predictor.varying.items()
        if grouping != PERSON
    )
    return Weights(grid.filled(basis.T, applies), others)


def _absorbed(predictors: Predictors, grouping: str) -> Array:
    levels = len(predictors.levels[grouping])
    shares = np.zeros(
        (predictors.coefficient_count, len(predictors.effect_labels(grouping)), levels)
    )
    for terms in predictors.terms.values():
        if effects := terms.effects[grouping]:
            level = predictors.codes[grouping][terms.applies]
            absorbed = terms.predictor.absorbed(grouping, level, levels)
            shares[np.ix_(terms.coefficients, effects)] = absorbed
    return as_input(shares)


def design_of(
    predictors: Predictors, grids: Mapping[str, Grid], unit: Int[np.ndarray, " trial"]
) -> Design:
    with_formula = {key: terms for key, terms in predictors.terms.items() if terms.has_formula}
    return Design(
        membership=as_input(predictors.membership),
        unit_person=as_input(predictors.codes[PERSON][np.unique(unit, return_index=True)[1]]),
        weights=tuple(
            _weights(predictors, with_formula[key], grids[key]) if key in with_formula else None
            for _, _, key, _ in predictors.table.estimated
        ),
        absorbed=tuple(_absorbed(predictors, name) for name in predictors.levels if name != PERSON),
    )
