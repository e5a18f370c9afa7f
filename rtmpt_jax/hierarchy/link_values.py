"""From coefficients and effects, through the formulas, to each parameter's values on its grid."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rtmpt_jax.hierarchy.state import Values, expected_people
from rtmpt_jax.hierarchy.structure import Design, Structure
from rtmpt_jax.parameters.declaration import Parameter
from rtmpt_jax.parameters.people import People
from rtmpt_kernels.fusion import materialize, materialize_on_cpu, product, total
from rtmpt_kernels.rows import take_rows

OnGrid = Float[Array, "row column"]


class LinkValues:
    def __init__(
        self, structure: Structure, values: Values, design: Design, ceiling: People | None = None
    ) -> None:
        """With a ``ceiling``, a parameter that must stay below it is measured from it."""
        self._structure, self._values, self._design = structure, values, design
        self._ceiling = ceiling
        expected = expected_people(structure, values.mean, design.membership)
        self._people = materialize(expected + values.effects[0])

    def _by_person(self, number: int) -> Float[Array, "term person"]:
        placed, values = self._structure.estimated[number], self._values
        if placed.law is not None:
            law = self._structure.laws[placed.law]
            return law.from_ceiling(values.laws[placed.law], self._ceiling)[None]
        people = take_rows(self._people, np.array(placed.effects[0]))
        if not placed.unvaried:
            return people
        unvaried = take_rows(values.mean, np.array(placed.unvaried))
        return jnp.concatenate([people, product(unvaried, self._design.membership)])

    def _on_grid(self, number: int, coefficients: Float[Array, "term column"]) -> OnGrid:
        weights, placed = self._design.weights[number], self._structure.estimated[number]
        if weights is None:
            return coefficients
        parts = list(weights.person * materialize_on_cpu(coefficients)[:, None])
        layers = zip(weights.others, placed.effects[1:], self._values.effects[1:], strict=True)
        for layer, rows, effects in layers:
            if layer is not None:
                pairs = zip(layer.weight, rows, strict=True)
                parts += [w * materialize_on_cpu(effects[row][layer.level]) for w, row in pairs]
        return total(parts)

    def _numbers(self, parameters: tuple[Parameter, ...]) -> list[int]:
        names = [parameter.name for parameter in parameters]
        return [i for i, x in enumerate(self._structure.estimated) if x.parameter.name in names]

    def _to_columns(self, number: int, by_person: Array) -> Array:
        if not self._structure.estimated[number].by_unit:
            return by_person
        return materialize(by_person[:, self._design.unit_person])

    def each(self, *parameters: Parameter) -> list[OnGrid]:
        """Of every estimated parameter of these kinds. Their grids must have the same columns.

        They share one gather, since its derivative takes a GPU several kernels.
        """
        numbers = self._numbers(parameters)
        tables = [self._by_person(number) for number in numbers]
        table = self._to_columns(numbers[0], jnp.concatenate(tables))
        parts = jnp.split(table, np.cumsum([len(part) for part in tables[:-1]], dtype=int))
        return list(map(self._on_grid, numbers, parts))

    def stacked(self, *parameters: Parameter) -> OnGrid:
        """`each`, one below the other. It has no rows if the model has none of them."""
        numbers = self._numbers(parameters)
        placed = [self._structure.estimated[number] for number in numbers]
        if not numbers:
            return self._people[:0]
        if any(x.has_formula or x.law is not None for x in placed):
            return materialize_on_cpu(jnp.concatenate(self.each(*parameters)))
        rows = np.array([row for x in placed for row in x.effects[0]])
        return self._to_columns(numbers[0], take_rows(self._people, rows))
