"""The names of what the readout computes. Each kind of model calls for them in its own order."""

import re
from collections.abc import Callable, Iterable

from rtmpt_jax.data.columns import natural_order
from rtmpt_jax.errors import InputError
from rtmpt_jax.estimands import Estimands
from rtmpt_jax.formulas.syntax import PERSON
from rtmpt_jax.hierarchy.predictors import Predictors, Terms, suffixes
from rtmpt_jax.hierarchy.readout import cells_of, estimated_sources
from rtmpt_jax.hierarchy.structure import Structure
from rtmpt_jax.parameters.declaration import Parameter

_TAKEN = ("coefficient", "parameter", "other_person")


class Labels:
    def __init__(self, predictors: Predictors, structure: Structure) -> None:
        self._predictors, self._structure = predictors, structure
        self.estimands = Estimands(
            group=predictors.groups,
            parameter=predictors.effect_labels(PERSON),
            **{
                grouping.axis: predictors.levels[grouping.name] for grouping in predictors.groupings
            },
        )
        table = predictors.table
        named = [(entry.parameter, entry.name) for entry in table.entries]
        named += [(derived.derivation.reported_as, derived.name) for derived in table.derived]
        for axis in {parameter.belongs_to for parameter, _ in named} - {PERSON}:
            names = (name for parameter, name in named if parameter.belongs_to == axis)
            self.estimands.coordinates[axis] = list(dict.fromkeys(names))

    def _add(
        self,
        parameter: Parameter,
        prefix: str,
        level: str,
        by: tuple[str, ...],
        endings: Callable[..., Iterable[str]],
    ) -> None:
        """Along the axis ``process`` or ``response``, unless formulas change the labels."""
        coordinates, word = self.estimands.coordinates, prefix.replace("_", " ")
        names: list[str] = []
        by_name: dict[str, dict[str, str]] = {}
        predictors = self._predictors
        rows = [
            (name, key, [predictors.terms[meaning]] if isinstance(meaning, str) else [])
            for _, name, key, meaning in predictors.table.of(parameter)
        ]
        for derived in predictors.table.derived_as(parameter) if prefix != "sd_" else ():
            key = parameter.key.format(derived.name)
            rows.append((derived.name, key, estimated_sources(predictors, derived)))
        for name, key, sources in rows:
            labels = list(endings(*sources)) if sources else [""]
            names += [name + ending for ending in labels]
            by_name[name] = {name + ending: word + key + ending for ending in labels if sources}
        keys = {label: key for x in natural_order(by_name) for label, key in by_name[x].items()}
        variable, axis = prefix + parameter.name, parameter.belongs_to
        is_shared_axis = axis != "person" and names == coordinates[axis]
        axes = axis if is_shared_axis else f"{variable}_name", *by
        coordinates[axes[0]] = names
        self.estimands.add(variable, level, axes, keys, of=parameter, is_sd=prefix == "sd_")

    def add_cells(self, parameter: Parameter) -> None:
        """The median person's values, and the means over people."""

        def cells(*sources: Terms) -> Iterable[str]:
            return cells_of(*sources).population.index

        self._add(parameter, "", "population", ("group",), cells)
        if not parameter.is_nuisance:
            self._add(parameter, "mean_", "mean", ("group",), cells)

    def add_sds(self, parameter: Parameter) -> None:
        self._add(parameter, "sd_", "population", (), lambda x: suffixes(x.predictor.person.names))

    def add_people(self, parameter: Parameter) -> None:
        self._add(parameter, "person_", "person", (PERSON,), lambda *x: cells_of(*x).people.index)

    def add_coefficients(self, axes: tuple[str, ...]) -> None:
        every = self._predictors.terms.values()
        if labels := [label for x in every if x.has_formula for label in x.coefficient_labels]:
            self.estimands.coordinates["term"] = labels
            listed = [x for x in self._predictors.terms_as_listed if x.has_formula]
            keys = {label: label for terms in listed for label in terms.coefficient_labels}
            self.estimands.add("coefficient", "population", axes, keys)

    def add_layers(self, item_axis: str) -> None:
        """The people's correlations, and all about the other grouping factors."""
        estimands, predictors = self.estimands, self._predictors
        estimands.add("sd_parameter", None, ("parameter",), {})
        people, *others = self._structure.layers
        estimands.add_correlations("correlation", "parameter", people.covariance.same_block)
        taken = [*_TAKEN, *(parameter.name for parameter in predictors.table.declared)]
        for grouping, layer in zip(predictors.groupings[1:], others, strict=True):
            name, effects = grouping.name, predictors.effect_labels(grouping.name)
            if name in taken or not re.fullmatch(r"\w[\w .:-]*", name):
                raise InputError(f"A grouping factor cannot be called '{name}'. Rename the column.")
            axis = item_axis if name == "item" else f"{name}_term"
            estimands.coordinates[axis] = effects
            sds = {effect: f"sd {effect} by {name}" for effect in effects}
            estimands.add(f"sd_{name}", "population", (axis,), sds, is_sd=True)
            estimands.add(f"{name}_effect", "item", (axis, grouping.axis), {x: x for x in effects})
            free = layer.covariance.same_block
            estimands.add_correlations(f"{name}_correlation", axis, free, f" by {name}")
