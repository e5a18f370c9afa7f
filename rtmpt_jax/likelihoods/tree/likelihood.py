"""What the likelihoods of all tree models share, whichever solver gives their densities."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from rtmpt_jax.hierarchy.link_values import LinkValues, OnGrid
from rtmpt_jax.hierarchy.population import Streams
from rtmpt_jax.hierarchy.state import Values
from rtmpt_jax.likelihoods.contaminants import log_sum
from rtmpt_jax.likelihoods.protocol import NO_TRIALS, Data, Trials
from rtmpt_jax.likelihoods.tree.paths import nodes_of, path_log_probabilities
from rtmpt_jax.parameters.people import People
from rtmpt_jax.target import Responses, Scalar
from rtmpt_jax.times.motor import MOTOR_SD, MOTOR_TAIL, MOTOR_TIME
from rtmpt_jax.times.process.exponential import PROBABILITY
from rtmpt_jax.times.process.kind import ProcessTimes
from rtmpt_jax.trees.lowering import Copy, Lowered, lower
from rtmpt_jax.trees.model import Model
from rtmpt_kernels import likelihood
from rtmpt_kernels.fusion import Tree, in_precision
from rtmpt_kernels.inversion.stages import Stages, by_unit
from rtmpt_kernels.layout import PAD, Parameters
from rtmpt_kernels.packing import Nodes, Tiles, as_nodes, pack_tiles, quadrature_nodes

Inputs = TypeVar("Inputs", Parameters, Stages)
ByCategory = Float[Array, "time member occasion"]
"""For each category of an occasion's tree."""


class Packing(NamedTuple):
    tiles: int
    width: int
    nodes: int
    """With none, the gradient sums over the trials themselves."""


class TreeLayout(NamedTuple):
    unit: Int[Array, " trial"]
    copy: Int[Array, " trial"]
    category_offset: Int[Array, " trial"]
    """From a category of the model to that of the trial's copy."""
    occasion_unit: Int[Array, " occasion"]
    occasion_copy: Int[Array, " occasion"]


class PackedResponses(NamedTuple):
    category: Int[Array, " trial"]
    """Among those of all copies."""
    tiles: Tiles
    nodes: Nodes
    tile_contaminant: Float[Array, "width tile"]
    """The log density that each trial would have as one,"""
    node_contaminant: Float[Array, "node cell"]
    """and each node."""
    horizon: People | None = None
    """These two are for the gradient's Fourier series, if it has one."""
    waves: Array | None = None


TreeData = Data[TreeLayout, PackedResponses]


@dataclass(frozen=True)
class TreeLikelihood(ABC, Generic[Inputs]):
    """The kernels see a row of link values for each parameter in each of its cells, and a copy of
    a tree for each set of cells that it occurs in."""

    model: Model
    copies: tuple[Copy, ...]
    units: int
    per_trial: bool
    """Whether each trial is a unit."""
    times: bool
    packing: Packing
    is_careful: bool = False

    streams: ClassVar[Streams] = Streams((0, 0), (0, 1), (0, 2), (0, 3), (1, 0), (1, 1), (1, 2))

    @cached_property
    def lowered(self) -> Lowered:
        return lower(self.model, self.copies)

    @property
    @abstractmethod
    def precision(self) -> type[np.floating]: ...

    @abstractmethod
    def _tiled_log_density(
        self, inputs: Inputs, logit: OnGrid | None, data: TreeData
    ) -> Float[Array, "width tile"]: ...

    @abstractmethod
    def survivals(
        self, inputs: Inputs, data: TreeData, rt: Float[Array, "time occasion"]
    ) -> ByCategory:
        """The probability of ending there later than ``rt``, with a small absolute error."""

    def pack(self, data: TreeData, responses: Responses) -> tuple[PackedResponses, None]:
        lowered, packing, units = self.lowered, self.packing, self.units
        category = responses.category + data.layout.category_offset
        cell, cells = category * units + data.layout.unit, lowered.layout.categories * units
        if self.per_trial:
            answered = responses.rt < jnp.inf
            rt = jnp.where(answered, responses.rt, 1)
            tiles = Tiles(rt[None], answered[None], cell, jnp.arange(len(cell)))
        else:
            tiles = pack_tiles(cell, responses.rt, cells, packing.width, packing.tiles)
        nodes = quadrature_nodes(tiles, cells, packing.nodes) if packing.nodes else as_nodes(tiles)
        log_choices = jnp.asarray(np.log(lowered.choices[lowered.category_copy]))

        def as_contaminant(rt: Array, cell: Array) -> Array:
            return data.schedule.contaminant.log_density(rt) - log_choices[cell // units]

        packed = PackedResponses(
            category,
            tiles,
            in_precision(nodes, self.precision),
            as_contaminant(tiles.rt, tiles.cell),
            as_contaminant(nodes.rt, jnp.arange(cells) if packing.nodes else tiles.cell),
        )
        return packed, None

    def without_trials(self, data: TreeData) -> TreeData:
        layout = data.layout._replace(unit=NO_TRIALS, copy=NO_TRIALS, category_offset=NO_TRIALS)
        packed = data.seen.packed
        packed = packed._replace(category=NO_TRIALS, tiles=packed.tiles._replace(place=NO_TRIALS))
        return data._replace(layout=layout, observed=data.seen._replace(packed=packed))

    def log_density(self, inputs: Inputs, logit: OnGrid | None, data: TreeData) -> Trials:
        return self._tiled_log_density(inputs, logit, data).ravel()[data.seen.packed.tiles.place]

    def summed(self, inputs: Inputs, logit: OnGrid | None, data: TreeData) -> Scalar:
        values = self._tiled_log_density(inputs, logit, data)
        if logit is not None:
            values = log_sum(values, self._at_tiles(logit, data))
        return jnp.where(data.seen.packed.tiles.real, values, 0).sum()

    def _tile_people(self, tiles: Tiles, data: TreeData) -> Int[Array, " tile"]:
        return data.design.unit_person[tiles.cell % self.units]

    def _person_means(
        self, values: Float[Array, "width tile"], tiles: Tiles, data: TreeData
    ) -> People:
        """Over each person's timed responses, and shrunk a little toward everyone's."""
        person, people = self._tile_people(tiles, data), data.design.membership.shape[1]
        sums, counts = (
            jax.ops.segment_sum(jnp.where(tiles.real, x, 0.0).sum(0), person, people)
            for x in (values, 1.0)
        )
        return (sums + 3 * sums.sum() / counts.sum()) / (counts + 3)

    def guess(self, key: PRNGKeyArray, data: TreeData) -> dict[str, list[People]]:
        """Share out each group's spread of times at random among the processes."""
        tiles, membership = data.seen.packed.tiles, data.design.membership
        typical = self._person_means(jnp.log(tiles.rt), tiles, data)
        deviations = jnp.log(tiles.rt) - typical[self._tile_people(tiles, data)]
        variance = self._person_means(deviations**2, tiles, data)
        spread = jnp.sqrt(variance).clip(0.05, 0.6)
        motor, scale = jnp.exp(typical - spread), jnp.exp(typical) * spread
        share, log_shape, scatter = scale, math.log(3), 1.0
        if self.model.motor.is_exponential:  # the processes must then make up the fastest times
            share, motor, log_shape, scatter = 1.5 * motor, jnp.log(scale), math.log(15), 0.3
        log_share = jnp.log(membership @ share / membership.sum(1) / self.lowered.layout.depth)
        guesses = {
            MOTOR_TIME.name: [motor] * len(self.model.responses),
            MOTOR_TAIL.name: [jnp.log(scale / 2)],
            MOTOR_SD.name: [jnp.log(scale / 2)],
        }
        kind: ProcessTimes = self.model.kind
        table = self.model.table
        keys = jax.random.split(key, 1 + len(kind.parameters))
        for number, parameter in enumerate((PROBABILITY, *kind.parameters)):
            noise = jax.random.normal(keys[number], (len(table.keys(parameter)), len(membership)))
            probit = 0.6 * noise
            of_times = kind.guess(probit, log_share - scatter * noise, log_shape)
            link = probit if parameter == PROBABILITY else of_times[number - 1]
            guesses[parameter.name] = list(link @ membership)
        return guesses

    def stages(self, links: LinkValues, data: TreeData) -> Stages:
        """Where each trial is a unit, what needs no value for each has one for each person."""
        model, probit = self.model, links.stacked(PROBABILITY)
        nodes = nodes_of(self.lowered, model.kind.rows_for_kernels(links.stacked))
        if self.lowered.nodes_decide and probit.shape[1] != nodes[0].shape[1]:
            probit, nodes = self.by_unit((probit, nodes), data)
        mean, log_sd, log_tail = map(links.stacked, (model.motor.mean, MOTOR_SD, MOTOR_TAIL))
        return Stages(
            nodes,
            path_log_probabilities(self.lowered, probit, nodes),
            jnp.exp(mean) if model.motor.is_exponential else mean,
            jnp.exp(log_sd).ravel() if len(log_sd) else jnp.ones_like(mean[0]),
            jnp.exp(-log_tail).ravel() if len(log_tail) else None,
        )

    @staticmethod
    def by_unit(values: Tree, data: TreeData) -> Tree:
        return jax.tree.map(lambda x: by_unit(x, data.design.unit_person), values)

    def log_probabilities(self, inputs: Inputs, data: TreeData) -> Float[Array, "category unit"]:
        paths = self.by_unit(inputs.path_log_probability, data)
        return likelihood.category_log_probability(self.lowered.layout, paths)

    @property
    def members(self) -> int:
        return len(self.lowered.copy_categories)

    def _members(self, data: TreeData) -> Int[Array, "member occasion"]:
        return jnp.asarray(self.lowered.copy_categories)[:, data.layout.occasion_copy]

    def chances(self, inputs: Inputs, data: TreeData) -> Float[Array, "member occasion"]:
        category, chance = self._members(data), jnp.exp(self.log_probabilities(inputs, data))
        return jnp.where(category != PAD, chance[category, data.layout.occasion_unit], 0)

    def is_untimed(self, data: TreeData) -> Bool[Array, "member occasion"]:
        category, untimed = self._members(data), data.schedule.untimed
        assert untimed is not None
        return (category != PAD) & untimed.category[self.lowered.category_source][category]

    def _occasion_tiles(self, data: TreeData, rt: Float[Array, "time occasion"]) -> Tiles:
        """A tile for each member of each occasion's tree, with the members along the slow axis."""
        category = self._members(data)
        cell = (category.clip(0) * self.units + data.layout.occasion_unit).ravel()
        times = jnp.tile(rt, len(category))
        return Tiles(times, jnp.broadcast_to((category != PAD).ravel(), times.shape), cell, cell)

    def _by_category(self, values: Array, tiles: Tiles, padding: float) -> ByCategory:
        return jnp.where(tiles.real, values, padding).reshape(len(values), self.members, -1)

    def _tile_columns(self, logit: OnGrid, data: TreeData) -> Int[Array, " tile"]:
        """Each tile's place in the grid of the contaminants' logit."""
        unit = data.seen.packed.tiles.cell % self.units
        return unit if logit.size == self.units else data.design.unit_person[unit]

    def _at_tiles(self, logit: OnGrid, data: TreeData) -> Float[Array, "width tile"]:
        """The log of what a contaminant adds to each trial's density."""
        return logit[:, self._tile_columns(logit, data)] + data.seen.packed.tile_contaminant

    def _at_nodes(self, logit: OnGrid, data: TreeData) -> Float[Array, "node cell"]:
        """The same for each node."""
        return jnp.tile(logit, self.lowered.layout.categories) + data.seen.packed.node_contaminant

    def report(
        self, reported: dict[str, Array], values: Values, data: TreeData
    ) -> dict[str, Array]:
        return reported
