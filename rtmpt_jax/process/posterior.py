"""The posterior of a hierarchical RT-MPT model, in the coordinates that HMC moves in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rtmpt_jax.family import Dimensions, Pointwise, Position, Quantities, Responses, Scalar
from rtmpt_jax.hierarchy.coordinates import Coordinates
from rtmpt_jax.hierarchy.effects import Effects, Layer
from rtmpt_jax.hierarchy.population import Population, draw_given_persons
from rtmpt_jax.process import generation, likelihood, links, readout
from rtmpt_jax.process.arrays import Packing, ProcessData, State, Structure
from rtmpt_jax.process.generation import PopulationValues
from rtmpt_kernels import force
from rtmpt_kernels.fusion import in_precision, materialized, product, stored

_MOST_JOINT_ENTRIES = 100  # more of the covariance's entries are too many for a dense metric


@dataclass(frozen=True)
class ProcessPosterior:
    """A `Family` that is `Jumping`."""

    structure: Structure
    packing: Packing
    by_trial: bool = False
    """Whether the force sums over the trials even though there are nodes."""

    @cached_property
    def coordinates(self) -> Coordinates:
        structure, timed = self.structure, int(self.structure.times)
        person_sd, person_entries, person_z = structure.persons.shapes
        item_sd, item_entries, item_z = structure.items.shapes
        return Coordinates(
            mean=(len(structure.coefficients), structure.groups),
            **person_sd,
            log_omega=(timed,),
            **item_sd,
            **item_entries,
            **person_entries,
            **item_z,
            **person_z,
            log_motor_sd=(timed * structure.persons.members,),
        )

    @cached_property
    def dimensions(self) -> Dimensions:
        end, persons = self.coordinates.end, self.structure.persons
        few = persons.covariance.entries <= _MOST_JOINT_ENTRIES
        joint = end["person_entries" if few else "item_entries"]
        block = persons.size + self.structure.times
        loose, entries = end["item_z"] - joint, end["person_entries"] - joint
        return Dimensions(
            end["mean"], end["item_sd"], joint, loose, block, persons.members, entries
        )

    @property
    def layers(self) -> tuple[Layer, Layer]:
        return self.structure.persons, self.structure.items

    @property
    def careful(self) -> "ProcessPosterior":
        return replace(self, by_trial=bool(self.packing.nodes))

    @property
    def working_bytes(self) -> int:
        structure, layout = self.structure, self.structure.lowered.layout
        trials, terms = self.packing.tiles * self.packing.width, len(layout.slot_time)
        units = trials if structure.per_trial else structure.persons.members
        by_unit = units * (layout.edge_time.size + layout.slot_time.size)
        return 8 * layout.orders * (20 * terms * trials + 10 * by_unit)

    def observe(self, data: ProcessData, responses: Responses) -> ProcessData:
        observed = likelihood.observe(self.structure, self.packing, data, responses)
        return data._replace(observed=observed)

    def _unpack(self, position: Position, data: ProcessData) -> tuple[State, Scalar]:
        """The parameters, and the log prior density of the position."""
        structure, prior, parts = self.structure, data.prior, self.coordinates.split(position)
        effects, log_prior = structure.persons.unpack(prior.population.covariance, parts)
        items, log_item_prior = structure.items.unpack(prior.items, parts)
        mean = parts["mean"] * np.array(structure.units, position.dtype)[:, None]
        mean -= items.absorbed(data.plan.absorbed)[:, None]
        log_sd, log_omega = parts["log_motor_sd"], parts["log_omega"]
        excess = 2 * (log_omega.sum() - log_sd)
        log_prior += (
            log_item_prior
            + prior.population.mean.log_density(mean).sum()
            + prior.variance_df / 2 * (excess - jnp.exp(excess)).sum()
            + (2 * prior.omega_shape * log_omega - prior.omega_rate * jnp.exp(2 * log_omega)).sum()
        )
        person = materialized(
            product(mean[: structure.persons.size], data.plan.groups) + effects.values
        )
        population = Population(mean, effects.factor, effects.xi, person)
        return State(population, items, log_sd, log_omega), log_prior

    def state(self, position: Position, data: ProcessData) -> State:
        return self._unpack(position, data)[0]

    def position(self, state: State, data: ProcessData) -> Position:
        structure, population = self.structure, state.population
        effects = Effects(population.factor, population.xi, population.effects(data.plan.groups))
        mean = population.mean + state.items.absorbed(data.plan.absorbed)[:, None]
        return self.coordinates.join(
            {"mean": mean / np.array(structure.units)[:, None]}
            | {"log_omega": state.log_omega, "log_motor_sd": state.log_motor_sd}
            | structure.persons.pack(effects)
            | structure.items.pack(state.items)
        )

    def log_density(self, position: Position, data: ProcessData) -> Scalar:
        state, log_prior = self._unpack(position, data)
        given = links.inputs(self.structure, state.quantities(), data.plan)
        return log_prior + likelihood.total(self.structure, given, data)

    def _force_on(
        self,
        values: Array,
        unpack: Callable[[Array, ProcessData], tuple[State, Scalar]],
        data: ProcessData,
    ) -> Array:
        """On values that give a state and its log prior. Float32, but for deep models' kernels."""
        structure, dtype = self.structure, force.precision(self.structure.lowered.layout)
        packing = self.packing
        if self.by_trial:
            packing, data = packing._replace(nodes=0), likelihood.with_trials_as_nodes(data)
        (low, low_data), data = in_precision((values, data), np.float32), in_precision(data, dtype)

        def forward(values: Array) -> tuple[links.Inputs, Scalar]:
            state, log_prior = unpack(values, low_data)
            given = links.compact_inputs(structure, state.quantities(), low_data.plan)
            given = in_precision(given, dtype)
            return given, log_prior + likelihood.smooth_part(structure, given, data)

        (given, _), pull_back = jax.vjp(forward, low)
        by_inputs = likelihood.kernel_force(structure, packing, stored(given), data)
        return pull_back((stored(by_inputs), dtype(1)))[0].astype(values.dtype)

    def force(self, position: Position, data: ProcessData) -> Position:
        return self._force_on(position, self._unpack, data)

    def interweave(
        self, key: PRNGKeyArray, position: Position, data: ProcessData
    ) -> tuple[Position, Scalar]:
        structure, prior = self.structure, data.prior
        state, log_prior = self._unpack(position, data)
        person_key, item_key = jax.random.split(key)
        covariance = structure.persons.covariance
        state = state._replace(
            population=draw_given_persons(
                person_key, covariance, prior.population, data.plan.groups, state.population
            ),
            items=structure.items.redrawn(item_key, prior.items, state.items),
        )
        moved = self.position(state, data)
        return moved, self._unpack(moved, data)[1] - log_prior

    def people(self, position: Position, data: ProcessData) -> Float[Array, "block person"]:
        state = self.state(position, data)
        person = state.population.person
        return jnp.concatenate([person, state.log_motor_sd.reshape(-1, person.shape[1])])

    def people_force(
        self, people: Float[Array, "block person"], position: Position, data: ProcessData
    ) -> Float[Array, "block person"]:
        size = self.structure.persons.size

        def unpack(people: Array, data: ProcessData) -> tuple[State, Scalar]:
            state = self.state(position.astype(people.dtype), data)
            population = state.population._replace(person=people[:size])
            state = state._replace(population=population, log_motor_sd=people[size:].ravel())
            return state, jnp.zeros((), people.dtype)

        return self._force_on(people, unpack, data)

    def person_prior(
        self, position: Position, person: Int[Array, ""], data: ProcessData
    ) -> tuple[Float[Array, " block"], Float[Array, "block block"]]:
        layer, state = self.structure.persons, self.state(position, data)
        population, groups = state.population, data.plan.groups
        others = population.effects(groups).at[:, person].set(0)
        precision = layer.covariance.newcomer_precision(
            data.prior.population.covariance, population.xi, others
        )
        mean = population.mean[: layer.size] @ groups[:, person]
        motor = data.prior.variance_df * jnp.eye(len(state.log_omega))
        return jnp.concatenate([mean, state.log_omega]), block_diag(precision, motor)

    def move_person(
        self,
        key: PRNGKeyArray,
        position: Position,
        person: Int[Array, ""],
        change: Float[Array, " block"],
        data: ProcessData,
    ) -> tuple[Position, Scalar]:
        layer, parts = self.structure.persons, self.coordinates.split(position)
        changes = jnp.outer(change, jnp.arange(layer.members) == person)
        effects, motor = jnp.split(changes, [layer.size])
        moved, ratio = layer.replaced(key, data.prior.population.covariance, parts, effects)
        moved["log_motor_sd"] = parts["log_motor_sd"] + motor.ravel()
        return self.coordinates.join(parts | moved), ratio

    def start(self, key: PRNGKeyArray, data: ProcessData) -> Position:
        """Share out each group's spread of times at random among the processes."""
        probit_key, rate_key = jax.random.split(key)
        structure, model, design = self.structure, self.structure.model, data.plan.groups
        person, rt = data.plan.person, data.observed.responses.rt
        answered = rt < jnp.inf

        def by_person(values: Array) -> Array:
            """Each person's mean, shrunk a little toward everyone's."""
            sums, counts = (
                jax.ops.segment_sum(jnp.where(answered, x, 0.0), person, design.shape[1])
                for x in (values, 1.0)
            )
            return (sums + 3 * sums.sum() / counts.sum()) / (counts + 3)

        typical = by_person(jnp.log(rt))
        spread = jnp.sqrt(by_person((jnp.log(rt) - typical[person]) ** 2)).clip(0.05, 0.6)
        motor, scale = jnp.exp(typical - spread), jnp.exp(typical) * spread
        average = design.T / design.sum(1)
        probit = 0.6 * jax.random.normal(probit_key, (len(model.free_probabilities), len(design)))
        log_rate = jax.random.normal(rate_key, (len(model.free_times), len(design)))
        log_rate -= jnp.log(scale @ average / structure.lowered.layout.depth)
        motors = jnp.tile(motor @ average, (len(model.responses), 1))
        centres = jnp.concatenate([probit, log_rate, motors, jnp.full((1, len(design)), -3.5)])
        parameter, _, located = np.array(structure.coefficients).T
        mean = centres[parameter] * located[:, None]

        varying = structure.persons.size
        is_motor = ((np.array(structure.units) != 1) & (located == 1))[:varying]
        own_motor = motor - motor @ average @ design
        sd = jnp.where(is_motor, own_motor.std() + 0.02, 0.3 * np.array(structure.persons.units))
        effects = Effects.independent(
            sd, data.prior.population.covariance, is_motor[:, None] * own_motor
        )
        none = jnp.zeros((structure.items.size, structure.items.members))
        items = Effects.independent(0.2 * jnp.array(structure.items.units), data.prior.items, none)
        population = Population(mean, *effects[:2], mean[:varying] @ design + effects.values)
        log_sd = jnp.log(scale / 2)
        return self.position(State(population, items, log_sd, log_sd.mean()), data)

    def quantities(self, position: Position, data: ProcessData) -> Quantities:
        return self.state(position, data).quantities()

    def report(self, quantities: Quantities, data: ProcessData) -> dict[str, Array]:
        return readout.report(data.readout, quantities, data.plan.groups)

    def pointwise(self, quantities: Quantities, data: ProcessData) -> Pointwise:
        given = links.inputs(self.structure, quantities, data.plan)
        return likelihood.pointwise(self.structure, given, data)

    def plug_in(
        self, draws: Quantities, weights: Float[Array, " draw"], data: ProcessData
    ) -> Quantities:
        """As in the R package ``rtmpt``: a person's rate is the mean of the population's rate times
        the mean of their own factor on it, and their motor variance is a mean of variances."""
        structure, mean = self.structure, partial(jnp.tensordot, weights, axes=1)
        first = len(structure.model.free_probabilities)
        rates = range(first, first + structure.times * len(structure.model.free_times))
        is_rate = [
            own.is_location and own.parameter in rates
            for own in structure.coefficients[: structure.persons.size]
        ]
        expected = draws["mean"][:, : structure.persons.size] @ data.plan.groups
        rate = mean(jnp.exp(expected)) * mean(jnp.exp(draws["person"] - expected))
        centre = jax.tree.map(mean, draws)
        return centre | {
            "person": jnp.where(np.array(is_rate)[:, None], jnp.log(rate), centre["person"]),
            "motor_sd": jnp.sqrt(mean(draws["motor_sd"] ** 2)),
        }

    def draw(
        self, key: PRNGKeyArray, population: PopulationValues | None, data: ProcessData
    ) -> Quantities:
        population_key, key = jax.random.split(key)
        if population is None:
            population = generation.draw_population(self.structure, population_key, data.prior)
        return generation.draw_persons(self.structure, key, population, data.plan).quantities()

    def replicate(self, key: PRNGKeyArray, quantities: Quantities, data: ProcessData) -> Responses:
        return generation.draw_responses(self.structure, key, quantities, data)
