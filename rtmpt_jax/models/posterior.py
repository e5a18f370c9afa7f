"""The posterior of any likelihood under the hierarchy, as the samplers see it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from rtmpt_jax.hierarchy import conditionals, readout
from rtmpt_jax.hierarchy.link_values import LinkValues
from rtmpt_jax.hierarchy.population import Population, draw_state, state_near
from rtmpt_jax.hierarchy.positions import Positions
from rtmpt_jax.hierarchy.state import State, Values, expected_people
from rtmpt_jax.hierarchy.structure import Structure
from rtmpt_jax.likelihoods.contaminants import CONTAMINANTS
from rtmpt_jax.likelihoods.observation import Inputs, Observation
from rtmpt_jax.likelihoods.protocol import Data
from rtmpt_jax.target import Dimensions, Pointwise, Position, Responses, Scalar
from rtmpt_kernels.fusion import in_precision

_FIRST_LOGIT = -3.5  # of the rate of contaminants


@dataclass(frozen=True)
class Posterior:
    """A `Target`."""

    structure: Structure
    observation: Observation

    @cached_property
    def _hash(self) -> int:
        """Steps are looked up by it at every call."""
        return hash((self.structure, self.observation))

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def positions(self) -> Positions:
        return Positions(self.structure)

    @property
    def dimensions(self) -> Dimensions:
        return self.positions.dimensions

    @property
    def working_bytes(self) -> int:
        return self.observation.likelihood.working_bytes

    @cached_property
    def careful(self) -> Self:
        likelihood = self.observation.likelihood.careful
        return replace(self, observation=replace(self.observation, likelihood=likelihood))

    def observe(self, data: Data, responses: Responses) -> Data:
        return data._replace(observed=self.observation.observe(data, responses))

    def without_trials(self, data: Data) -> Data:
        return self.observation.without_trials(data)

    def unpack(self, position: Position, data: Data) -> tuple[State, Scalar]:
        """The state, and the normalised log prior density of the position."""
        parts = self.positions.split(position)
        return self.positions.unpack(parts, data.prior, data.design, data.ceiling)

    def state(self, position: Position, data: Data) -> State:
        state, _ = self.unpack(position, data)
        return state

    def position(self, state: State, data: Data) -> Position:
        parts = self.positions.pack(state, data.prior, data.design, data.ceiling)
        return self.positions.join(parts)

    def parameters(self, position: Position, data: Data) -> Values:
        return self.state(position, data).values

    def inputs(self, values: Values, data: Data) -> Inputs:
        links = LinkValues(self.structure, values, data.design, data.ceiling)
        return self.observation.inputs(links, data)

    def pointwise(self, parameters: Values, data: Data) -> Pointwise:
        return self.observation.pointwise(self.inputs(parameters, data), data)

    def person_log_likelihood(self, parameters: Values, data: Data) -> Float[Array, " person"]:
        by_trial = self.pointwise(parameters, data).log_likelihood
        return jax.ops.segment_sum(by_trial, data.schedule.person, self.structure.people.members)

    def log_density(self, position: Position, data: Data) -> Scalar:
        state, log_prior = self.unpack(position, data)
        return log_prior + self.observation.summed(
            self.inputs(state.values, data), data, exact=True
        )

    def _gradient(
        self, point: Array, unpack: Callable[[Array, Data], tuple[State, Scalar]], data: Data
    ) -> Array:
        """At a point that gives a state and its log prior. The hierarchy's part is in float32."""
        precision = self.observation.likelihood.precision
        low_data, data = in_precision(data, np.float32), in_precision(data, precision)

        def steering(point: Array) -> Scalar:
            state, log_prior = unpack(point, low_data)
            inputs = in_precision(self.inputs(state.values, low_data), precision)
            return log_prior + self.observation.summed(inputs, data, exact=False)

        return jax.grad(steering)(point.astype(np.float32)).astype(point.dtype)

    def approximate_gradient(self, position: Position, data: Data) -> Position:
        return self._gradient(position, self.unpack, data)

    def interweave(
        self, key: PRNGKeyArray, position: Position, data: Data
    ) -> tuple[Position, Scalar]:
        (state, log_prior), positions = self.unpack(position, data), self.positions
        state = conditionals.given_effects(
            self.structure, key, data.prior, data.design.membership, state
        )
        parts = positions.pack(state, data.prior, data.design, data.ceiling)
        # These have not changed, and a shift close to its ceiling would not survive the way back.
        moved = positions.join(parts._replace(law_people=positions.split(position).law_people))
        _, new_log_prior = self.unpack(moved, data)
        return moved, new_log_prior - log_prior

    def start(self, key: PRNGKeyArray, data: Data) -> Position:
        structure = self.structure
        by_kind = {CONTAMINANTS.name: [jnp.full(structure.people.members, _FIRST_LOGIT)]}
        by_kind |= self.observation.likelihood.guess(key, data)
        guesses = [guess for parameter in structure.declared for guess in by_kind[parameter.name]]
        state = state_near(structure, guesses, data.prior, data.design.membership, data.ceiling)
        return self.position(state, data)

    def report(self, parameters: Values, data: Data) -> dict[str, Array]:
        reported = readout.report(self.structure, data.readout, parameters, data.design.membership)
        return self.observation.likelihood.report(reported, parameters, data)

    def plug_in(self, draws: Values, weights: Float[Array, " draw"], data: Data) -> Values:
        """As in the R package ``rtmpt``: a person's rate is the mean of the population's rate times
        the mean of their own factor on it, and their motor variance is a mean of variances."""
        structure, mean = self.structure, partial(jnp.tensordot, weights, axes=1)
        centre: Values = jax.tree.map(mean, draws)

        def excess(link: Array, power: np.ndarray | float) -> Array:
            """Of the declared kind of mean, over the mean on the link scale."""
            return jnp.log(mean(jnp.exp(power * (link - mean(link))))) / np.where(power, power, 1)

        powers = np.array([placed.parameter.plug_in_power for placed in structure.estimated])
        of_levels = np.where(structure.located, powers[list(structure.owners)], 0)
        power = of_levels[structure.coefficients :, None]
        expected = jax.vmap(partial(expected_people, structure), (0, None))(
            draws.mean, data.design.membership
        )
        people = centre.effects[0] + excess(expected, power) + excess(draws.effects[0], power)
        laws = list(centre.laws)
        for placed in structure.estimated:
            if placed.law is not None and placed.parameter.plug_in_power:
                extra = excess(draws.laws[placed.law].person, placed.parameter.plug_in_power)
                laws[placed.law] = laws[placed.law]._replace(person=laws[placed.law].person + extra)
        return centre._replace(effects=(people, *centre.effects[1:]), laws=tuple(laws))

    def draw_state(self, key: PRNGKeyArray, population: Population | None, data: Data) -> State:
        streams = self.observation.likelihood.streams
        return draw_state(self.structure, streams, key, data.prior, population, data.ceiling)

    def draw(self, key: PRNGKeyArray, population: Population | None, data: Data) -> Values:
        return self.draw_state(key, population, data).values

    def replicate(self, key: PRNGKeyArray, parameters: Values, data: Data) -> Responses:
        design = data._replace(observed=None)
        return self.observation.replicate(key, self.inputs(parameters, design), design)
