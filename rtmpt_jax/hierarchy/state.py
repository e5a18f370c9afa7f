"""All of a hierarchy's parameters, on their link scales (Klauer & Kellen 2018, Equations 5, 6)."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float

from rtmpt_jax.hierarchy.covariance import Matrix, Members
from rtmpt_jax.hierarchy.effects import Effects
from rtmpt_jax.hierarchy.structure import Membership, Structure
from rtmpt_jax.parameters.order import Means
from rtmpt_jax.parameters.people import PersonValues
from rtmpt_kernels.fusion import product
from rtmpt_kernels.rows import take_rows


class Values(NamedTuple):
    """All that the likelihood and the summaries depend on. It is what a fit keeps of a draw."""

    mean: Means
    effects: tuple[Members, ...]
    """About 0, for each layer."""
    covariances: tuple[Matrix, ...]
    laws: tuple[PersonValues, ...]


class State(NamedTuple):
    """The values, with what the covariances' priors add to them."""

    mean: Means
    layers: tuple[Effects, ...]
    laws: tuple[PersonValues, ...]

    @property
    def people(self) -> Effects:
        return self.layers[0]

    def with_people(self, people: Effects) -> "State":
        return self._replace(layers=(people, *self.layers[1:]))

    @property
    def values(self) -> Values:
        effects = tuple(layer.values for layer in self.layers)
        return Values(self.mean, effects, tuple(x.covariance for x in self.layers), self.laws)


def expected_people(
    structure: Structure, mean: Means, membership: Membership
) -> Float[Array, "effect person"]:
    """What each person's effects are added to."""
    return product(take_rows(mean, np.array(structure.means_of_people)), membership)
