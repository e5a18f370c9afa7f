"""The probability of a tree model's responses, by the kernels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rtmpt_jax.hierarchy.link_values import LinkValues, OnGrid
from rtmpt_jax.hierarchy.population import Streams
from rtmpt_jax.hierarchy.state import Values
from rtmpt_jax.likelihoods.protocol import Data, Trials
from rtmpt_jax.likelihoods.tree.paths import draw_paths, kernel_parameters
from rtmpt_jax.parameters.people import People
from rtmpt_jax.target import Responses, Scalar
from rtmpt_jax.times.exponential import PROBABILITY, TIMES
from rtmpt_jax.times.normal_motor import MOTOR_SD, MOTOR_TIME
from rtmpt_jax.trees.lowering import Copy, Lowered, lower
from rtmpt_jax.trees.model import Model
from rtmpt_kernels import approximate, approximate_tiles, likelihood
from rtmpt_kernels.approximate_tiles import TileCells
from rtmpt_kernels.fusion import in_precision, materialize_on_cpu
from rtmpt_kernels.layout import PAD, Parameters
from rtmpt_kernels.packing import Nodes, Tiles, as_nodes, pack_tiles, quadrature_nodes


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


TreeData = Data[TreeLayout, PackedResponses]


@dataclass(frozen=True)
class TreeLikelihood:
    """A `Likelihood`. The kernels see a row of link values for each parameter in each of its
    cells, and a copy of a tree for each set of cells that it occurs in."""

    model: Model
    copies: tuple[Copy, ...]
    units: int
    per_trial: bool
    """Whether each trial is a unit."""
    times: bool
    packing: Packing
    by_trial: bool = False
    """Whether the gradient sums over the trials even though there are nodes."""

    streams: ClassVar[Streams] = Streams((0, 0), (0, 1), (0, 2), (0, 3), (1, 0), (1, 1), (1, 2))

    @cached_property
    def lowered(self) -> Lowered:
        return lower(self.model, self.copies)

    @property
    def precision(self) -> type[np.floating]:
        return approximate.precision(self.lowered.layout)

    @property
    def careful(self) -> "TreeLikelihood":
        return replace(self, by_trial=bool(self.packing.nodes))

    @property
    def working_bytes(self) -> int:
        layout, trials = self.lowered.layout, self.packing.tiles * self.packing.width
        by_unit = self.units * (layout.edge_time.size + layout.slot_time.size)
        return 8 * layout.orders * (20 * len(layout.slot_time) * trials + 10 * by_unit)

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

    def guess(self, key: PRNGKeyArray, data: TreeData) -> dict[str, list[People]]:
        """Share out each group's spread of times at random among the processes."""
        person, rt, membership = (
            data.schedule.person,
            data.seen.responses.rt,
            data.design.membership,
        )

        def by_person(values: Array) -> People:
            """Each person's mean, shrunk a little toward everyone's."""
            sums, counts = (
                jax.ops.segment_sum(jnp.where(rt < jnp.inf, x, 0.0), person, membership.shape[1])
                for x in (values, 1.0)
            )
            return (sums + 3 * sums.sum() / counts.sum()) / (counts + 3)

        typical = by_person(jnp.log(rt))
        spread = jnp.sqrt(by_person((jnp.log(rt) - typical[person]) ** 2)).clip(0.05, 0.6)
        motor, scale = jnp.exp(typical - spread), jnp.exp(typical) * spread
        group_scale = membership @ scale / membership.sum(1)
        guesses = {
            MOTOR_TIME.name: [motor] * len(self.model.responses),
            MOTOR_SD.name: [jnp.log(scale / 2)],
        }
        for parameter, own_key in zip((PROBABILITY, *TIMES), jax.random.split(key, 3), strict=True):
            size = len(self.model.table.keys(parameter)), len(membership)
            noise = jax.random.normal(own_key, size)
            log_rate = noise - jnp.log(group_scale / self.lowered.layout.depth)
            by_group = 0.6 * noise if parameter == PROBABILITY else log_rate
            guesses[parameter.name] = list(by_group @ membership)
        return guesses

    def inputs(self, links: LinkValues, data: TreeData) -> Parameters:
        """Where each trial is a unit, what needs no value for each has one for each person."""
        motor_sd = jnp.exp(links.stacked(MOTOR_SD)).ravel()
        rows = links.stacked(PROBABILITY), links.stacked(*TIMES), links.stacked(MOTOR_TIME)
        parameters = kernel_parameters(self.lowered, *rows, motor_sd)
        return parameters if self.per_trial else self.by_unit(parameters, data)

    def by_unit(self, parameters: Parameters, data: TreeData) -> Parameters:
        person = data.design.unit_person
        return Parameters._make(
            x if x.shape[-1] == self.units else x[..., person] for x in parameters
        )

    def log_probabilities(
        self, inputs: Parameters, data: TreeData
    ) -> Float[Array, "category unit"]:
        paths = self.by_unit(inputs, data).path_log_probability
        return likelihood.category_log_probability(self.lowered.layout, paths)

    def log_density(self, inputs: Parameters, data: TreeData) -> Trials:
        packed = data.seen.packed
        if not self.times:
            return self.log_probabilities(inputs, data)[packed.category, data.layout.unit]
        parameters = self.by_unit(inputs, data)
        values = likelihood.log_density(self.lowered.layout, parameters, packed.tiles)
        return values.ravel()[packed.tiles.place]

    def _tile_cells(self, cell: Int[Array, " tile"], data: TreeData) -> TileCells:
        category, unit = jnp.divmod(cell, self.units)
        return TileCells(category, unit, data.design.unit_person[unit], self.units)

    def log_survivals(
        self, inputs: Parameters, data: TreeData, rt: Float[Array, "time occasion"], exact: bool
    ) -> Float[Array, "time member occasion"]:
        """The log probability of each category of an occasion's tree, later than ``rt``."""
        layout = self.lowered.layout
        category = jnp.asarray(self.lowered.copy_categories)[:, data.layout.occasion_copy]
        cell = (category.clip(0) * self.units + data.layout.occasion_unit).ravel()
        times = jnp.tile(rt, len(category))
        if exact:
            real = jnp.broadcast_to((category != PAD).ravel(), times.shape)
            tiles = Tiles(times, real, cell, cell)
            values = likelihood.log_survival(layout, self.by_unit(inputs, data), tiles)
        else:
            cells = self._tile_cells(cell, data)
            values = approximate_tiles.log_survival(layout, inputs, cells, times[0])
        return jnp.where(category != PAD, values.reshape(len(rt), *category.shape), -jnp.inf)

    def log_survival(self, inputs: Parameters, data: TreeData, exact: bool) -> Array:
        (by_category,) = self.log_survivals(
            inputs, data, data.schedule.occasions.deadline[None], exact
        )
        return jax.nn.logsumexp(by_category, axis=0)

    def _slopes(
        self, inputs: Parameters, logit: OnGrid | None, data: TreeData
    ) -> tuple[Parameters, OnGrid | None]:
        """By the parameters and by the logit, from the kernels' own derivatives."""
        layout, packed = self.lowered.layout, data.seen.packed
        if self.packing.nodes and not self.by_trial:
            rival = None
            if logit is not None:
                rival = jnp.tile(logit, layout.categories) + packed.node_contaminant
            slopes, by_rival = approximate.gradient(layout, inputs, packed.nodes, None, rival)
            return slopes, None if by_rival is None else by_rival.reshape(-1, 1, self.units).sum(0)
        cells, rival = self._tile_cells(packed.tiles.cell, data), None
        trials = in_precision(as_nodes(packed.tiles), self.precision)
        if logit is not None:
            column = cells.unit if logit.size == self.units else cells.person
            rival = logit[:, column] + packed.tile_contaminant
        if self.per_trial or self.packing.tiles < layout.categories * self.units:  # few are filled
            slopes, by_rival = approximate_tiles.gradient(layout, inputs, cells, trials, rival)
        else:
            slopes, by_rival = approximate.gradient(
                layout, inputs, trials, packed.tiles.cell, rival
            )
        if logit is None or by_rival is None:
            return slopes, None
        return slopes, jax.ops.segment_sum(by_rival.sum(0), column, logit.size)[None]

    def steering(self, inputs: Parameters, logit: OnGrid | None, data: TreeData) -> Scalar:
        """The kernels give the gradient itself, so this is the linear function that has it."""
        if not self.times:
            packed, by_cell = data.seen.packed, self.log_probabilities(inputs, data).ravel()
            return (by_cell[packed.tiles.cell] * packed.nodes.weight.sum(0)).sum()
        fixed = materialize_on_cpu(stop_gradient((inputs, logit)))
        slopes = jax.tree.leaves(materialize_on_cpu(self._slopes(*fixed, data)))
        pairs = zip(slopes, jax.tree.leaves((inputs, logit)), strict=True)
        return jnp.stack([(slope * x).sum() for slope, x in pairs]).sum()

    def draw(self, key: PRNGKeyArray, inputs: Parameters, data: TreeData) -> Responses:
        parameters, layout = self.by_unit(inputs, data), data.layout
        responses, _ = draw_paths(self.lowered, key, parameters, layout.copy, layout.unit)
        return responses

    def report(
        self, reported: dict[str, Array], values: Values, data: TreeData
    ) -> dict[str, Array]:
        return reported
