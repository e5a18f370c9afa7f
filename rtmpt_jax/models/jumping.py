"""A posterior in which one person can have separate modes, as under a tree model."""

import jax.numpy as jnp
from jax.scipy.linalg import block_diag
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rtmpt_jax.hierarchy.state import State, expected_people
from rtmpt_jax.likelihoods.protocol import Data
from rtmpt_jax.models.posterior import Posterior
from rtmpt_jax.target import Position, Scalar

Blocks = Float[Array, "block person"]


class JumpingPosterior(Posterior):
    """It is `Jumping`. Its laws must be `ScaledVariances`, whose coordinates are their values."""

    def _expected(self, state: State, data: Data) -> Float[Array, "effect person"]:
        return expected_people(self.structure, state.mean, data.design.membership)

    def people(self, position: Position, data: Data) -> Blocks:
        state = self.state(position, data)
        coefficients = self._expected(state, data) + state.people.values
        return jnp.vstack([coefficients, *(law.person for law in state.laws)])

    def people_gradient(self, people: Blocks, position: Position, data: Data) -> Blocks:
        def unpack(people: Blocks, data: Data) -> tuple[State, Scalar]:
            state = self.state(position.astype(people.dtype), data)
            coefficients, of_laws = jnp.split(people, [self.structure.people.size])
            effects = state.people._replace(values=coefficients - self._expected(state, data))
            laws = tuple(law._replace(person=x) for law, x in zip(state.laws, of_laws, strict=True))
            return state.with_people(effects)._replace(laws=laws), jnp.zeros((), people.dtype)

        return self._gradient(people, unpack, data)

    def person_prior(
        self, position: Position, person: Int[Array, ""], data: Data
    ) -> tuple[Float[Array, " block"], Float[Array, "block block"]]:
        state, covariance = self.state(position, data), self.structure.people.covariance
        others = state.people.values.at[:, person].set(0)
        precision = covariance.newcomer_precision(
            data.prior.covariances[0], state.people.xi, others
        )
        mean = [self._expected(state, data)[:, person], *(law.population for law in state.laws)]
        return jnp.concatenate(mean), block_diag(precision, *(df for df, *_ in data.prior.laws))

    def move_person(
        self,
        key: PRNGKeyArray,
        position: Position,
        person: Int[Array, ""],
        change: Float[Array, " block"],
        data: Data,
    ) -> tuple[Position, Scalar]:
        layer, parts = self.structure.people, self.positions.split(position)
        changes = jnp.outer(change, jnp.arange(layer.members) == person)
        of_effects, of_laws = jnp.split(changes, [layer.size])
        people, *others = parts.layers
        moved, ratio = layer.replaced(key, data.prior.covariances[0], people, of_effects)
        law_people = tuple(old + more for old, more in zip(parts.law_people, of_laws, strict=True))
        parts = parts._replace(layers=(moved, *others), law_people=law_people)
        return self.positions.join(parts), ratio
