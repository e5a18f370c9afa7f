"""Which coefficients a tree model has under its formulas.

A parameter without a formula has one, which varies across people.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.formulas.factors import Declared
from rtmpt_jax.formulas.predictor import Predictor
from rtmpt_jax.formulas.syntax import Formula
from rtmpt_jax.process.units import CONTAMINANTS
from rtmpt_jax.trees.model import Model


class Coefficient(NamedTuple):
    parameter: int
    column: int
    """In the basis of the parameter's formula."""
    is_location: bool = False


def formula_targets(model: Model, formulas: Sequence[Formula]) -> dict[int, Formula]:
    """Each formula under the index of its parameter. ``motor`` stands for every motor time."""
    targets: dict[int, Formula] = {}
    for formula in formulas:
        target = formula.target
        names = [model.canonical(target if "[" in target else "".join(target.split()))]
        if target == "motor" and target not in model.processes:
            names = [f"motor[{response}]" for response in model.responses]
        if names[0] not in model.parameters:
            raise InputError(
                f"The formula '{formula.text}' is not for an estimated parameter. Use motor or one "
                f"of {listing(model.parameters, 40)}."
            )
        if len(formula.person) > 1 or not formula.person[0].correlated:
            raise InputError(
                f"In a tree model all of a person's effects are correlated. Give '{formula.text}' "
                "one bracket for people, with a single bar, as in (1 + x | person)."
            )
        for name in names:
            if targets.setdefault(model.parameters.index(name), formula) is not formula:
                raise InputError(f"There are two formulas for {name}, or for what it equals.")
    return dict(sorted(targets.items()))


class Coefficients:
    def __init__(
        self,
        model: Model,
        formulas: Sequence[Formula],
        rows: pd.DataFrame,
        declared: Declared,
        *,
        times: bool,
        contaminants: bool,
    ) -> None:
        self.model, self.rows, self._declared = model, rows, declared
        count = len(model.parameters if times else model.free_probabilities)
        self.parameters = [*model.parameters[:count], *[CONTAMINANTS] * contaminants]
        self.quantity = [*model.quantities[:count], *[CONTAMINANTS] * contaminants]
        self.applies: dict[int, Bool[np.ndarray, " trial"]] = {}
        self.predictors: dict[int, Predictor] = {}
        for j, formula in formula_targets(model, formulas).items():
            if j < count:
                self._bind(j, formula)
        self.varying: list[Coefficient] = []
        self.items: list[Coefficient] = []
        common = []
        for j in range(len(self.parameters)):
            if (predictor := self.predictors.get(j)) is None:
                self.varying.append(Coefficient(j, 0, True))
                continue
            located = predictor.person.is_location.tolist()
            self.varying += [Coefficient(j, *column) for column in enumerate(located)]
            common += [Coefficient(j, c) for c in range(len(located), len(predictor.transform))]
            self.items += [Coefficient(j, c) for c in range(len(predictor.item.names))]
        self.every = self.varying + common

    def _bind(self, j: int, formula: Formula) -> None:
        name, model = self.parameters[j], self.model
        trees = [tree for tree in model.trees if name in model.parameters_in(tree)]
        self.applies[j] = self.rows["tree"].isin(trees).to_numpy()
        rows = self.rows[self.applies[j]]
        if set(rows["group"]) != set(self.rows["group"]):
            raise InputError(
                f"The design cannot identify '{formula.text}': some group has no trials of "
                f"{listing(trees)}, where {name} occurs."
            )
        self.predictors[j] = Predictor(formula, rows, self._declared, people_first=True)
        self.predictors[j].require_identified_in("group")

    def predictor(self, parameter: int | None) -> Predictor | None:
        """None for a parameter with no formula, and for a fixed one, which has no index."""
        return None if parameter is None else self.predictors.get(parameter)

    @staticmethod
    def places(among: Sequence[Coefficient], parameter: int | None) -> list[int]:
        """Where a parameter's coefficients stand, in the order of its basis."""
        return [place for place, own in enumerate(among) if own.parameter == parameter]
