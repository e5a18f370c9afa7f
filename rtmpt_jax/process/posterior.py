"""The posterior of a hierarchical RT-MPT model, in the coordinates that HMC moves in."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rtmpt_jax.family import Dimensions, Position, Scalar
from rtmpt_jax.hierarchy.covariance import Covariance
from rtmpt_jax.hierarchy.population import Design, Persons, Population, draw_given_persons
from rtmpt_jax.process.priors import PriorArrays
from rtmpt_jax.trees.lowering import Lowered, lower
from rtmpt_jax.trees.model import Model
from rtmpt_kernels import force, likelihood
from rtmpt_kernels.fusion import product, stored
from rtmpt_kernels.layout import Parameters
from rtmpt_kernels.mills import log_normal_cdfs
from rtmpt_kernels.packing import Nodes, Tiles, pack_tiles, quadrature_nodes

_MOTOR_UNIT = 0.2  # seconds to a unit of position, which gives all coordinates like scales
_SD_KNEE = 0.1  # an SD's coordinate is linear above about this, and logarithmic below
_MOST_JOINT_ENTRIES = 100  # more of the covariance's entries are too many for a dense metric


class Shape(NamedTuple):
    """The sizes that compiled code depends on."""

    persons: int
    groups: int
    tiles: int
    width: int
    nodes: int

    @classmethod
    def for_counts(
        cls,
        counts: Int[np.ndarray, "category person"],
        groups: int,
        *,
        wide: bool = False,
        spare_tiles: bool = False,
    ) -> "Shape":
        """Sizes that suit cells of about these counts.

        ``wide`` allows for extreme times, which each use up a quadrature node. With ``spare_tiles``
        they hold for any other counts with the same total.
        """
        typical = counts.sum() / (counts > 0).sum()
        width = 16 if typical >= 48 else 8 if typical >= 10 else 4
        worst_case = (counts.sum() + counts.size * (width - 1)) // width
        tiles = worst_case if spare_tiles else (-(-counts // width)).sum()
        # The force's error grows with the norm of the counts, and falls sixfold per two nodes.
        nodes = 8 + 2 * max(0, math.ceil(math.log(np.linalg.norm(counts) / 450, 6)))
        nodes = nodes if spare_tiles else min(nodes + 4 * wide, counts.max())
        return cls(counts.shape[1], groups, int(tiles), width, int(nodes))


class Observed(NamedTuple):
    person: Int[Array, " trial"]
    category: Int[Array, " trial"]
    rt: Float[Array, " trial"]


class ProcessData(NamedTuple):
    prior: PriorArrays
    design: Design
    trials: Observed
    tiles: Tiles
    nodes: Nodes


class State(NamedTuple):
    """Every parameter, in centred form. The order of parameters is `Model.parameters`."""

    population: Population
    log_motor_sd: Float[Array, " person"]
    log_omega: Scalar


@dataclass(frozen=True)
class ProcessPosterior:
    """A `Family`. A position holds, in order: the means, the SDs, log omega, the covariance's
    entries, the standardised person effects, and each person's log motor SD."""

    model: Model
    shape: Shape

    @cached_property
    def lowered(self) -> Lowered:
        return lower(self.model)

    @cached_property
    def covariance(self) -> Covariance:
        motor = len(self.model.responses)
        return Covariance((len(self.model.parameters) - motor, motor))

    @cached_property
    def unit(self) -> Float[np.ndarray, " parameter"]:
        return np.repeat([1, _MOTOR_UNIT], self.covariance.blocks)

    @cached_property
    def dimensions(self) -> Dimensions:
        size, entries = self.covariance.size, self.covariance.entries
        means = size * self.shape.groups
        population = means + size + 1
        joint = population + (entries if entries <= _MOST_JOINT_ENTRIES else 0)
        return Dimensions(means, joint, population + entries - joint, size + 1, self.shape.persons)

    def split(self, values: Float[Array, "parameter ..."]) -> list[Array]:
        """Probits, log rates and motor means."""
        return jnp.split(values, [len(self.model.free_probabilities), self.covariance.blocks[0]])

    def prepare(self, prior: PriorArrays, design: Design, trials: Observed) -> ProcessData:
        shape = self.shape
        cells = len(self.model.categories) * shape.persons
        cell = trials.category * shape.persons + trials.person
        tiles = pack_tiles(cell, trials.rt, cells, shape.width, shape.tiles)
        return ProcessData(
            prior, design, trials, tiles, quadrature_nodes(tiles, cells, shape.nodes)
        )

    def kernel_parameters(self, person: Persons, log_motor_sd: Array) -> Parameters:
        probit, log_rate, motor = self.split(person)
        lowered, dtype = self.lowered, person.dtype
        outcomes = jnp.concatenate(log_normal_cdfs(probit))
        return Parameters(
            rate=jnp.exp(log_rate) if len(log_rate) else jnp.ones_like(motor[:1]),
            path_log_probability=product(lowered.outcome_counts.astype(dtype), outcomes)
            + lowered.log_constant.astype(dtype)[:, None],
            motor_mean=motor[lowered.category_response],
            motor_sd=jnp.exp(log_motor_sd),
        )

    def _unpack(self, position: Position, data: ProcessData) -> tuple[State, Scalar]:
        """The parameters, and the log prior density of the position."""
        size, prior = self.covariance.size, data.prior
        unit = self.unit.astype(position.dtype)
        ends = np.cumsum([self.dimensions.means, size, 1, self.covariance.entries])
        mean, raw_sd, (log_omega,), entries, person = jnp.split(position, ends)
        mean, raw_sd = mean.reshape(size, -1) * unit[:, None], raw_sd / _SD_KNEE
        sd = jax.nn.softplus(raw_sd) * _SD_KNEE * unit
        factor, xi = self.covariance.factor(sd, entries)
        z, (log_sd,) = jnp.split(person.reshape(size + 1, -1), [size])
        excess = 2 * (log_omega - log_sd)
        log_prior = (
            prior.population.mean.log_density(mean).sum()
            + self.covariance.log_prior(prior.population.covariance, sd, entries, xi)
            + jax.nn.log_sigmoid(raw_sd).sum()
            - (z**2).sum() / 2
            + prior.variance_df / 2 * (excess - jnp.exp(excess)).sum()
            + 2 * prior.omega_shape * log_omega
            - prior.omega_rate * jnp.exp(2 * log_omega)
        )
        population = Population(
            mean, factor, xi, stored(product(mean, data.design) + product(factor, z))
        )
        return State(population, log_sd, log_omega), log_prior

    def state(self, position: Position, data: ProcessData) -> State:
        return self._unpack(position, data)[0]

    def position(self, state: State, data: ProcessData) -> Position:
        population = state.population
        sd, entries = self.covariance.from_factor(population.factor, population.xi)
        sd = sd / (self.unit * _SD_KNEE)
        raw_sd = _SD_KNEE * (sd + jnp.log(-jnp.expm1(-sd)))
        mean = population.mean / self.unit[:, None]
        z = population.standardised(data.design)
        parts = (mean, raw_sd, state.log_omega, entries, z, state.log_motor_sd)
        return jnp.concatenate([part.ravel() for part in parts])

    def log_prior(self, position: Position, data: ProcessData) -> Scalar:
        return self._unpack(position, data)[1]

    def log_density(self, position: Position, data: ProcessData) -> Scalar:
        state, log_prior = self._unpack(position, data)
        parameters = self.kernel_parameters(state.population.person, state.log_motor_sd)
        return log_prior + likelihood.log_density(self.lowered.layout, parameters, data.tiles).sum()

    def force(self, position: Position, data: ProcessData) -> Position:
        dtype = force.precision(self.lowered.layout)
        prior, design, nodes, low = jax.tree.map(
            lambda x: x.astype(dtype), (data.prior, data.design, data.nodes, position)
        )

        def forward(position: Position) -> tuple[Parameters, Scalar]:
            state, log_prior = self._unpack(position, data._replace(prior=prior, design=design))
            return self.kernel_parameters(state.population.person, state.log_motor_sd), log_prior

        (parameters, _), pull_back = jax.vjp(forward, low)
        (gradient,) = pull_back(
            (stored(force.gradient(self.lowered.layout, stored(parameters), nodes)), dtype(1))
        )
        return gradient.astype(position.dtype)

    def interweave(
        self, key: PRNGKeyArray, position: Position, data: ProcessData
    ) -> tuple[Position, Scalar]:
        state, log_prior = self._unpack(position, data)
        population = draw_given_persons(
            key, self.covariance, data.prior.population, data.design, state.population
        )
        moved = self.position(state._replace(population=population), data)
        return moved, self.log_prior(moved, data) - log_prior

    def start(self, key: PRNGKeyArray, data: ProcessData) -> Position:
        """Share out each group's spread of times at random among the processes."""
        probit_key, rate_key = jax.random.split(key)
        trials, persons, design = data.trials, self.shape.persons, data.design

        def by_person(values: Array) -> Array:
            """Each person's mean, shrunk a little toward everyone's."""
            sums = jax.ops.segment_sum(values, trials.person, persons) + 3 * values.mean()
            return sums / (jnp.bincount(trials.person, length=persons) + 3)

        log_rt = jnp.log(trials.rt)
        typical = by_person(log_rt)
        spread = jnp.sqrt(by_person((log_rt - typical[trials.person]) ** 2)).clip(0.05, 0.6)
        motor, scale = jnp.exp(typical - spread), jnp.exp(typical) * spread
        average = design.T / design.sum(1)
        counts = [len(self.model.free_probabilities), len(self.model.free_times)]
        probit = 0.6 * jax.random.normal(probit_key, (counts[0], len(design)))
        log_rate = jax.random.normal(rate_key, (counts[1], len(design))) - jnp.log(
            scale @ average / self.lowered.layout.depth
        )
        motors = jnp.tile(motor, (len(self.model.responses), 1))
        mean = jnp.concatenate([probit, log_rate, motors @ average])
        sd = jnp.where(self.unit == 1, 0.3, (motor - motor @ average @ design).std() + 0.02)
        person = jnp.concatenate([(mean @ design)[: sum(counts)], motors])
        xi = sd * jnp.sqrt(data.prior.population.covariance.df)
        log_sd = jnp.log(scale / 2)
        return self.position(
            State(Population(mean, jnp.diag(sd), xi, person), log_sd, log_sd.mean()), data
        )

    def quantities(self, position: Position, data: ProcessData) -> dict[str, Array]:
        state = self.state(position, data)
        population = state.population
        sd = jnp.linalg.norm(population.factor, axis=1)
        root = population.factor / sd[:, None]
        return {
            "mean": population.mean,
            "sd": sd,
            "correlation": root @ root.T,
            "omega": jnp.exp(state.log_omega),
            "person": population.person,
            "motor_sd": jnp.exp(state.log_motor_sd),
        }

    def pointwise_log_likelihood(
        self, quantities: dict[str, Array], data: ProcessData
    ) -> Float[Array, " trial"]:
        parameters = self.kernel_parameters(quantities["person"], jnp.log(quantities["motor_sd"]))
        values = likelihood.log_density(self.lowered.layout, parameters, data.tiles)
        return values.ravel()[data.tiles.place]
