"""The names of what a tree model reports, and the readout that computes each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from rtmpt_jax.catalogue import Catalogue
from rtmpt_jax.data.columns import natural_order
from rtmpt_jax.formulas.columns import INTERCEPT
from rtmpt_jax.process.arrays import Structure
from rtmpt_jax.process.coefficients import Coefficients
from rtmpt_jax.process.readout import Readout, Section
from rtmpt_jax.process.units import CONTAMINANTS, coefficient_scale, to_link
from rtmpt_jax.trees.model import SIGNS


class Named(NamedTuple):
    """A parameter under one of its names."""

    quantity: str
    name: str
    key: str
    parameter: int | None
    fixed: float = 0.0
    """Its value on the link scale, if it is not estimated."""


def named(coefficients: Coefficients) -> Iterator[Named]:
    """In the order of the summary."""
    model, times = coefficients.model, "motor_time" in coefficients.quantity
    for quantity, sign in list(SIGNS.items())[: 3 if times else 1]:
        for process in model.processes:
            meant, key = model.meaning[process + sign], process + sign
            if isinstance(meant, str):
                yield Named(quantity, process, key, model.parameters.index(meant))
            else:
                yield Named(quantity, process, key, None, to_link(quantity, meant))
    names = iter([*model.responses, "rate"])
    for j, quantity in enumerate(coefficients.quantity):
        if quantity in ("motor_time", CONTAMINANTS):
            yield Named(quantity, next(names), coefficients.parameters[j], j)


def _suffixes(columns: list[str]) -> list[str]:
    return ["" if column == INTERCEPT else f": {column}" for column in columns]


class Labels:
    """Builds the catalogue, and the readout that fills it."""

    def __init__(self, coefficients: Coefficients, structure: Structure) -> None:
        self._coefficients, rows = coefficients, coefficients.rows
        self.catalogue = Catalogue(
            process=coefficients.model.processes,
            response=coefficients.model.responses,
            **{c: natural_order(rows[c]) for c in ("group", "person", "item") if c in rows},
        )
        self.equations: dict[str, tuple[Named, bool, np.ndarray]] = {}
        """By key: the parameter, whether the key is a coefficient's, and its row of weights."""
        self.varying = [
            label + suffix
            for j, label in enumerate(coefficients.parameters)
            for suffix in self._person_suffixes(j)
        ]
        self.item_effects = [
            coefficients.parameters[j] + suffix
            for j, predictor in coefficients.predictors.items()
            for suffix in _suffixes(predictor.item.names)
        ]
        every = list(named(coefficients))
        quantities = {n.quantity: [m for m in every if m.quantity == n.quantity] for n in every}
        cells = {quantity: self._cells(names) for quantity, names in quantities.items()}
        written = self._written([n for n in every if n.parameter in coefficients.predictors])
        sections = {
            quantity: Section._make([*cells[quantity], self._sds(names), *self._persons(names)])
            for quantity, names in quantities.items()
        }
        self._add_the_rest(structure)
        self.readout = Readout(sections, written, *self._transforms())

    @property
    def signs(self) -> np.ndarray:
        """For each of ``varying``, -1 if it is a time, which falls as its log rate rises."""
        coefficients = self._coefficients
        quantities = [coefficients.quantity[own.parameter] for own in coefficients.varying]
        return np.sign([coefficient_scale(quantity) for quantity in quantities])

    def _person_suffixes(self, j: int | None) -> list[str]:
        predictor = self._coefficients.predictor(j)
        return _suffixes(predictor.person.names) if predictor else [""]

    def _add(self, prefix: str, level: str, names: list[Named], suffixes: list[list[str]]) -> None:
        """Under the axis ``process`` or ``response``, unless formulas change the labels."""
        quantity, coordinates = names[0].quantity, self.catalogue.coordinates
        pairs = [(n, suffix) for n, own in zip(names, suffixes, strict=True) for suffix in own]
        labels, axis = (
            [n.name + s for n, s in pairs],
            "process" if quantity in SIGNS else "response",
        )
        if labels != list(coordinates[axis]):
            axis = f"{prefix}{quantity}_name"
            coordinates[axis] = labels
        by = {"sd_": (), "person_": ("person",)}.get(prefix, ("group",))
        word = prefix.replace("_", " ")
        keys = {n.name + s: word + n.key + s for n, s in pairs if n.parameter is not None}
        shown = quantity if level == "person" else prefix + quantity
        self.catalogue.add(prefix + quantity, level, shown, (axis, *by), keys)

    def _cells(self, names: list[Named]) -> Any:
        coefficients, suffixes, rows, items, offsets = self._coefficients, [], [], [], []
        for own in names:
            j = own.parameter
            predictor = coefficients.predictor(j)
            cells = predictor.cells(predictor.formula.variables) if predictor else None
            labels = [""] if cells is None else list(cells.index)
            row = np.zeros((len(labels), len(coefficients.every)))
            item = np.zeros((len(labels), len(coefficients.items)))
            row[:, coefficients.places(coefficients.every, j)] = (
                predictor.basis_at(cells) if predictor else 1
            )
            if predictor:
                effects = predictor.item.at(cells) @ predictor.item.transform
                item[:, coefficients.places(coefficients.items, j)] = effects
            if own.parameter is not None:
                pairs = zip(labels, row, strict=True)
                self.equations |= {
                    own.key + label: (own, False, weights) for label, weights in pairs
                }
            suffixes.append(labels)
            rows.append(row)
            items.append(item)
            offsets += [own.fixed] * len(labels)
        self._add("", "population", names, suffixes)
        if names[0].quantity != CONTAMINANTS:
            self._add("mean_", "mean", names, suffixes)
        return np.vstack(rows), np.vstack(items), np.array(offsets)

    def _written(self, names: list[Named]) -> Any:
        """The coefficients of the terms as written."""
        coefficients, rows = self._coefficients, {}
        for own in names:
            assert own.parameter is not None
            predictor = coefficients.predictors[own.parameter]
            for column, weights in zip(predictor.fixed.names, predictor.transform, strict=True):
                row = rows[f"{own.key}: {column}"] = np.zeros(len(coefficients.every))
                places = coefficients.places(coefficients.every, own.parameter)
                row[places] = weights * coefficient_scale(own.quantity)
                self.equations[f"{own.key}: {column}"] = own, True, row
        if rows:
            self.catalogue.coordinates["term"] = list(rows)
            axes, keys = ("term", "group"), {key: key for key in rows}
            self.catalogue.add("coefficient", "population", "coefficient", axes, keys)
        return np.array(list(rows.values())).reshape(len(rows), len(coefficients.every))

    def _sds(self, names: list[Named]) -> Any:
        coefficients, identity = self._coefficients, np.eye(len(self.varying))
        self._add("sd_", "population", names, [self._person_suffixes(n.parameter) for n in names])
        return np.vstack(
            [
                np.zeros(len(identity))
                if n.parameter is None
                else identity[coefficients.places(coefficients.varying, n.parameter)]
                for n in names
            ]
        )

    def _persons(self, names: list[Named]) -> Any:
        """At each cell within people, and at the person's own values of all other variables."""
        coefficients, people = self._coefficients, self.catalogue.coordinates["person"]
        suffixes, cells = [], []
        for own in names:
            j = own.parameter
            places = coefficients.places(coefficients.every, j)
            if (predictor := coefficients.predictor(j)) is None:
                suffixes.append([""])
                cells.append((places, np.ones((len(places), len(people))), own.fixed))
                continue
            within = predictor.cells(predictor.within_people)
            between = [v for v in predictor.formula.variables if v not in predictor.within_people]
            rows = predictor.rows
            first = rows.groupby(rows["person"].to_numpy())[between].first()
            # Someone with no trials for this parameter is shown at the most common values.
            theirs = first.reindex(people).fillna(first.mode().iloc[0] if between else {})
            table = pd.merge(within, theirs, how="cross")
            weights = predictor.basis_at(table).reshape(len(within), len(people), -1)
            suffixes.append(list(within.index))
            cells += [(places, cell.T, 0.0) for cell in weights]
        self._add("person_", "person", names, suffixes)
        index = np.zeros((max(len(places) for places, _, _ in cells), len(cells)), int)
        weight = np.zeros((*index.shape, len(people)))
        for column, (places, cell, _) in enumerate(cells):
            index[: len(places), column], weight[: len(places), column] = places, cell
        return index, weight, np.array([offset for _, _, offset in cells])

    def _add_the_rest(self, structure: Structure) -> None:
        catalogue = self.catalogue
        catalogue.coordinates |= {"parameter": self.varying, "item_parameter": self.item_effects}
        catalogue.add("sd_parameter", None, "", ("parameter",), {})
        catalogue.add_correlations(
            "correlation", "parameter", structure.persons.covariance.same_block
        )
        if structure.times:
            catalogue.add("motor_sd", "population", "motor_sd", (), {"omega": "motor_sd"})
            catalogue.add("person_motor_sd", "person", "motor_sd", ("person",), {"sigma": "sigma"})
        if self.item_effects:
            catalogue.add_items("item_parameter", structure.items.covariance.same_block)

    def _transforms(self) -> Any:
        coefficients, persons, items = self._coefficients, [], [np.empty((0, 0))]
        for j, quantity in enumerate(coefficients.quantity):
            predictor, scale = coefficients.predictor(j), coefficient_scale(quantity)
            persons.append(scale * (predictor.person.transform if predictor else np.eye(1)))
            items += [scale * predictor.item.transform] if predictor else []
        return block_diag(*persons), block_diag(*items)
