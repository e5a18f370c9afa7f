"""A formula bound to the trials that it applies to."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.linalg import block_diag

from rtmpt_jax.data.columns import natural_order
from rtmpt_jax.errors import InputError
from rtmpt_jax.formulas import basis
from rtmpt_jax.formulas.basis import Matrix, Transform
from rtmpt_jax.formulas.columns import Columns
from rtmpt_jax.formulas.factors import Declared, level_label
from rtmpt_jax.formulas.groupings import Grouping
from rtmpt_jax.formulas.syntax import PERSON, Formula

FEW_VALUES = 8  # a covariate with more is reported at three quantiles
_MOST_CELLS = 250


class Varying(NamedTuple):
    """The columns that have an effect for each level of a grouping factor."""

    parts: list[Columns]
    transform: Transform
    blocks: tuple[int, ...]
    """The sizes of the sets of basis columns that may correlate."""
    is_location: Bool[np.ndarray, " basis"]

    @property
    def names(self) -> list[str]:
        return [name for part in self.parts for name in part.names]

    def at(self, table: pd.DataFrame) -> Matrix:
        return np.hstack([np.empty((len(table), 0)), *(part.at(table) for part in self.parts)])

    @property
    def fitted_basis(self) -> Matrix:
        return np.hstack([part.fitted for part in self.parts]) @ self.transform


def _varying(
    formula: Formula, grouping: Grouping, rows: pd.DataFrame, declared: Declared
) -> Varying:
    parts, transforms, blocks, is_location = [], [np.empty((0, 0))], [], []
    by = grouping.name
    for terms, correlated, columns in formula.brackets:
        if set(columns) != set(grouping.written):
            continue
        part = Columns(terms, formula, rows, declared)
        basis.require_identified(part.fitted, part.terms, formula.text)
        first = basis.locations(part.fitted, part.terms)
        located = first.sum(axis=1) > 0
        by_level = pd.DataFrame(part.fitted).groupby(grouping.levels(rows).to_numpy())
        varies = by_level.nunique().max() > 1
        for term, is_level, differs in zip(part.terms, located, varies, strict=True):
            if not (is_level or differs):
                raise InputError(
                    f"The design cannot identify the term {term} by {by} in '{formula.text}': "
                    f"it has one value for each {by}. Keep it outside the brackets only."
                )
        if correlated:
            transforms.append(basis.extended(part.fitted, part.terms, first)[0])
            is_location += [i < first.shape[1] for i in range(len(part.terms))]
        else:  # centring would change which effects are independent
            transforms.append(np.diag(1 / np.where(located, 1, part.fitted.std(0))))
            is_location += list(located)
        blocks += [len(part.terms)] if correlated else [1] * len(part.terms)
        parts.append(part)
    varying = Varying(parts, block_diag(*transforms), tuple(blocks), np.array(is_location, bool))
    if twice := {name for name in varying.names if varying.names.count(name) > 1}:
        raise InputError(
            f"In '{formula.text}' two brackets give each {by} the term {min(twice)}. Put all terms "
            f"in one bracket, as in (1 + x | {by}), or start the second with 0 +."
        )
    basis.require_identified(varying.at(rows), varying.names, formula.text)
    return varying


class Predictor:
    """The fixed columns of a formula, and those of each grouping factor, each with its basis."""

    def __init__(
        self,
        formula: Formula,
        groupings: Sequence[Grouping],
        rows: pd.DataFrame,
        declared: Declared,
        *,
        people_first: bool,
        scales: Mapping[str, float],
    ) -> None:
        """With ``people_first`` the fixed basis opens with the people's, else with a constant.

        It ends with the shared effects. ``scales`` are those that others have given them already.
        """
        self.formula, self.rows, self._declared = formula, rows, declared
        self.fixed = Columns(formula.fixed, formula, rows, declared)
        matrix, terms = self.fixed.fitted, self.fixed.terms
        basis.require_identified(matrix, terms, formula.text)
        self.varying = {g.name: _varying(formula, g, rows, declared) for g in groupings}
        """By grouping factor. One that the formula lacks has no columns."""
        self.person = self.varying[PERSON]
        first = basis.within(matrix, np.ones((len(rows), 1)))
        if first is None:
            raise InputError(
                f"'{formula.text}' has neither an intercept nor a factor to stand in for it. If a "
                f"column holds the numbers of levels, write factor({terms[0]})."
            )
        locations = np.ones(1, bool)
        if people_first:
            if len(self.person.blocks) > 1:
                raise InputError(
                    "In a tree model all of a person's effects are correlated. Give "
                    f"'{formula.text}' one bracket for people, with a single bar, as in "
                    "(1 + x | person)."
                )
            first, locations = (
                basis.within(matrix, self.person.fitted_basis),
                self.person.is_location,
            )
            if first is None or not locations.any():
                raise InputError(
                    f"In '{formula.text}' the people's terms need an intercept or a factor, and "
                    "each must also stand outside the brackets, as in x + (1 + x | person)."
                )
        is_shared = self.fixed.belong_to(formula.shared)
        if np.abs(first[is_shared]).max(initial=0) > 1e-9 * np.abs(first).max():
            raise InputError(
                f"In '{formula.text}' a shared effect is one number for all people, beside each "
                "parameter's own intercept. Keep it out of the people's bracket."
            )
        self.transform = basis.extended_apart(matrix, terms, first, is_shared)
        self.shared: dict[str, float] = {}
        """For each shared column, its coefficient when its effect is 1."""
        for place, column in enumerate(np.flatnonzero(is_shared), (~is_shared).sum()):
            name, scale = self.fixed.names[column], self.transform[column, place]
            self.shared[name] = scales.get(name, scale)
            self.transform[:, place] = self.transform[:, place] / scale * self.shared[name]
        people = self.person.fitted_basis
        first_columns = self.fixed_basis[:, : people.shape[1]]
        is_alike = first_columns.shape == people.shape and np.allclose(first_columns, people)
        self.person_means = people.shape[1] if people_first or is_alike else 0
        """How many of the first coefficients the person effects vary about. With none, it is 0."""
        self.is_location = np.pad(locations, (0, len(terms) - len(locations)))

    def require_identified_in(self, column: str) -> None:
        """Within each level of a column of the trials."""
        for level, places in self.rows.groupby(column).indices.items():
            where = f" within {column} {level}, which has coefficients of its own"
            matrix, terms = self.fixed.fitted[places], self.fixed.terms
            basis.require_identified(matrix, terms, self.formula.text, where)

    def basis_at(self, table: pd.DataFrame, grouping: str | None = None) -> Matrix:
        """That of the fixed terms, or of a grouping factor's."""
        if grouping:
            return self.varying[grouping].at(table) @ self.varying[grouping].transform
        return self.fixed.at(table) @ self.transform

    @cached_property
    def fixed_basis(self) -> Matrix:
        return self.fixed.fitted @ self.transform

    def absorbed(
        self, grouping: str, level: Int[np.ndarray, " trial"], levels: int
    ) -> Float[np.ndarray, "basis effect level"]:
        """How much of each level's effect the fixed basis could stand in for, by least squares."""
        fixed, effects = self.fixed_basis, self.varying[grouping].fitted_basis
        sums = np.zeros((levels, fixed.shape[1], effects.shape[1]))
        np.add.at(sums, level, (fixed / (fixed**2).sum(0))[:, :, None] * effects[:, None])
        return np.moveaxis(sums, 0, -1)

    @cached_property
    def within_people(self) -> list[str]:
        """The variables that change within some person."""
        by_person = self.rows.groupby("person")
        return [name for name in self.formula.variables if by_person[name].nunique().max() > 1]

    @cached_property
    def factor_variables(self) -> set[str]:
        factors = self.formula.factors
        return {name for f in factors if f.is_categorical(self.rows) for name in f.variables}

    def is_discrete(self, variable: str) -> bool:
        return variable in self.factor_variables or self.rows[variable].nunique() <= FEW_VALUES

    def cells(self, variables: list[str]) -> pd.DataFrame:
        """The values that results are reported at, indexed by labels such as ``[weak, x=2]``."""
        if not variables:
            return pd.DataFrame(index=[""])
        rows, levels = self.rows, self.factor_variables
        discrete = [name for name in variables if self.is_discrete(name)]
        cells = rows[discrete].drop_duplicates() if discrete else pd.DataFrame(index=[0])
        if len(cells) > _MOST_CELLS:  # many covariates with a few values each
            discrete = [name for name in discrete if name in levels]
            cells = rows[discrete].drop_duplicates() if discrete else pd.DataFrame(index=[0])
        for name in (name for name in variables if name not in discrete):
            shares = [0.1, 0.5, 0.9] if 3 * len(cells) <= _MOST_CELLS else [0.5]
            seen = rows[name].quantile(shares, interpolation="nearest")
            rounded = seen.map(lambda x, name=name: _rounded(x, rows[name]))
            cells = cells.merge(rounded.drop_duplicates().to_frame(), how="cross")

        def place(column: pd.Series) -> pd.Series:
            numeric = pd.api.types.is_numeric_dtype(column)
            declared = self._declared.get(str(column.name), ())
            return column if numeric else column.map(natural_order(column, declared).index)

        cells = cells[variables].sort_values(variables, key=place)
        prefix = {name: "" if name in levels else f"{name}=" for name in variables}
        labels = [
            ", ".join(prefix[name] + level_label(x) for name, x in row.items())
            for row in cells.to_dict("records")
        ]
        return cells.set_axis([f"[{label}]" for label in labels])


def _rounded(value: float, column: pd.Series) -> float:
    """To about a hundredth of the column's spread, unless that would leave its range."""
    rounded = round(value, 2 - int(np.ceil(np.log10(column.std()))))
    return rounded if column.min() <= rounded <= column.max() else value
