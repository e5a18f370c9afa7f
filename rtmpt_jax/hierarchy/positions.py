"""A hierarchy's state as the flat position that HMC moves in, and the prior's density there."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rtmpt_jax.hierarchy.effects import Coordinates, Effects
from rtmpt_jax.hierarchy.prior import Prior
from rtmpt_jax.hierarchy.state import State
from rtmpt_jax.hierarchy.structure import Design, Structure
from rtmpt_jax.parameters.order import Means
from rtmpt_jax.parameters.people import People, PersonValues
from rtmpt_jax.target import Dimensions, Position, Scalar

_MOST_DENSE_ENTRIES = 100  # more of the people's covariance are too many for a dense metric


class Parts(NamedTuple):
    """Of a position."""

    mean: Means
    layers: tuple[Coordinates, ...]
    law_populations: tuple[Float[Array, " population"], ...]
    law_people: tuple[People, ...]

    def in_order(self) -> list[Array]:
        """As `Dimensions` needs them."""
        people, *others = self.layers
        population = [self.mean, people.sd, *self.law_populations, *(x.sd for x in others)]
        entries = [*(x.entries for x in others), people.entries]
        return [*population, *entries, *(x.z for x in others), people.z, *self.law_people]


@dataclass(frozen=True)
class Positions:
    structure: Structure

    @cached_property
    def shapes(self) -> Parts:
        """With zeros in place of the values."""
        structure = self.structure
        shapes = (
            np.zeros((structure.coefficients, structure.groups)),
            tuple(
                Coordinates._make(
                    map(np.zeros, (x.size, x.covariance.entries, (x.size, x.members)))
                )
                for x in structure.layers
            ),
            tuple(np.zeros(law.population_size) for law in structure.laws),
            tuple(np.zeros(structure.people.members) for _ in structure.laws),
        )
        return Parts._make(shapes)

    @cached_property
    def dimensions(self) -> Dimensions:
        mean, (people, *others), law_populations, _ = self.shapes
        sds = [people.sd, *law_populations, *(x.sd for x in others)]
        population = mean.size + sum(sd.size for sd in sds)
        left_over = people.entries.size if people.entries.size > _MOST_DENSE_ENTRIES else 0
        entries = sum(layer.entries.size for layer in self.shapes.layers)
        return Dimensions(
            means=mean.size,
            population=population,
            dense=population + entries - left_over,
            diagonal=left_over + sum(layer.z.size for layer in others),
            block=len(people.z) + len(self.structure.laws),
            persons=self.structure.people.members,
            entries=left_over,
        )

    def split(self, position: Position) -> Parts:
        order = self.shapes.in_order()
        pieces = jnp.split(position, np.cumsum([part.size for part in order[:-1]]))
        piece_of = dict(zip(map(id, order), pieces, strict=True))
        return jax.tree.map(lambda part: piece_of[id(part)].reshape(part.shape), self.shapes)

    def join(self, parts: Parts) -> Position:
        return jnp.concatenate([part.ravel() for part in parts.in_order()])

    def _absorbed(self, layers: tuple[Effects, ...], design: Design) -> Array | float:
        pairs = zip(layers[1:], design.absorbed, strict=True)
        return sum((effects.absorbed(weights)[:, None] for effects, weights in pairs), 0.0)

    def unpack(
        self, parts: Parts, prior: Prior, design: Design, ceiling: People | None
    ) -> tuple[State, Scalar]:
        """The state, and the normalised log prior density of the position."""
        structure = self.structure
        given = zip(structure.layers, prior.covariances, parts.layers, strict=True)
        unpacked = [
            layer.unpack(covariance, coordinates) for layer, covariance, coordinates in given
        ]
        layers, of_layers = zip(*unpacked, strict=True)
        changes = np.array(structure.typical_changes, parts.mean.dtype)[:, None]
        mean = parts.mean * changes - self._absorbed(layers, design)
        log_prior = sum(of_layers)
        if prior.mean.order is not None:
            mean, log_jacobian = prior.mean.order.imposed(mean)
            log_prior += log_jacobian
        log_prior += prior.mean.log_density(mean).sum()
        log_prior += structure.groups * sum(map(math.log, structure.typical_changes))
        laws: list[PersonValues] = []
        for number, law in enumerate(structure.laws):
            coordinates = parts.law_populations[number], parts.law_people[number]
            values, of_law = law.unpack(prior.laws[number], *coordinates, ceiling)
            laws.append(values)
            log_prior += of_law
        return State(mean, layers, tuple(laws)), log_prior

    def pack(self, state: State, prior: Prior, design: Design, ceiling: People | None) -> Parts:
        structure = self.structure
        free = state.mean if prior.mean.order is None else prior.mean.order.released(state.mean)
        mean = free + self._absorbed(state.layers, design)
        laws = zip(structure.laws, prior.laws, state.laws, strict=True)
        return Parts(
            mean / np.array(structure.typical_changes)[:, None],
            tuple(layer.pack(x) for layer, x in zip(structure.layers, state.layers, strict=True)),
            tuple(values.population for values in state.laws),
            tuple(law.pack(numbers, values, ceiling) for law, numbers, values in laws),
        )
