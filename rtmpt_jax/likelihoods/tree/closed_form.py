"""Exponential process times under any motor time but Student's, and counts without times."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rtmpt_jax.hierarchy.link_values import LinkValues, OnGrid
from rtmpt_jax.likelihoods.tree.likelihood import ByCategory, TreeData, TreeLikelihood
from rtmpt_jax.likelihoods.tree.paths import (
    closed_form_parameters,
    draw_paths,
    path_log_probabilities,
)
from rtmpt_jax.target import Responses, Scalar
from rtmpt_jax.times.process.exponential import PROBABILITY
from rtmpt_kernels import approximate, approximate_tiles, likelihood
from rtmpt_kernels.approximate_tiles import TileCells
from rtmpt_kernels.fusion import in_precision, materialize_on_cpu
from rtmpt_kernels.layout import Parameters
from rtmpt_kernels.packing import as_nodes


class ClosedForm(TreeLikelihood[Parameters]):
    """A `Likelihood`. Its careful gradient sums over the trials, even if there are nodes."""

    @property
    def precision(self) -> type[np.floating]:
        return approximate.precision(self.lowered.layout)

    @property
    def careful(self) -> "ClosedForm":
        return replace(self, is_careful=bool(self.packing.nodes))

    @property
    def working_bytes(self) -> int:
        layout, trials = self.lowered.layout, self.packing.tiles * self.packing.width
        by_unit = self.units * (layout.edge_time.size + layout.slot_time.size)
        return 8 * layout.orders * (20 * len(layout.slot_time) * trials + 10 * by_unit)

    def inputs(self, links: LinkValues, data: TreeData) -> Parameters:
        """Without times, ones take the place of all but the probabilities."""
        if not self.times:
            paths = path_log_probabilities(self.lowered, links.stacked(PROBABILITY), ())
            rate, mean = (
                jnp.ones((rows, paths.shape[1]), paths.dtype)
                for rows in (1, self.lowered.layout.categories)
            )
            return Parameters(rate, paths, mean, mean[0])
        stages = self.stages(links, data)
        if not self.per_trial or self.model.motor_times != "normal":
            stages = self.by_unit(stages, data)
        return closed_form_parameters(self.lowered, stages, self.model.motor.is_exponential)

    def _tiled_log_density(
        self, inputs: Parameters, logit: OnGrid | None, data: TreeData
    ) -> Float[Array, "width tile"]:
        tiles = data.seen.packed.tiles
        if not self.times:
            by_tile = self.log_probabilities(inputs, data).ravel()[tiles.cell]
            return jnp.broadcast_to(by_tile, tiles.rt.shape)
        return likelihood.log_density(self.lowered.layout, self.by_unit(inputs, data), tiles)

    def _tile_cells(self, cell: Int[Array, " tile"], data: TreeData) -> TileCells:
        category, unit = jnp.divmod(cell, self.units)
        return TileCells(category, unit, data.design.unit_person[unit], self.units)

    def _log_survivals(
        self, inputs: Parameters, data: TreeData, rt: Float[Array, "time occasion"], exact: bool
    ) -> ByCategory:
        layout, tiles = self.lowered.layout, self._occasion_tiles(data, rt)
        if exact:
            values = likelihood.log_survival(layout, self.by_unit(inputs, data), tiles)
        else:
            cells = self._tile_cells(tiles.cell, data)
            values = approximate_tiles.log_survival(layout, inputs, cells, tiles.rt[0])
        return self._by_category(values.reshape(tiles.rt.shape), tiles, -jnp.inf)

    def survivals(self, inputs: Parameters, data: TreeData, rt: Array) -> ByCategory:
        return jnp.exp(self._log_survivals(inputs, data, rt, exact=True))

    def log_survival(self, inputs: Parameters, data: TreeData, exact: bool) -> Array:
        deadline = data.schedule.occasions.deadline[None]
        (by_category,) = self._log_survivals(inputs, data, deadline, exact)
        return jax.nn.logsumexp(by_category, axis=0)

    def late_chances(self, inputs: Parameters, data: TreeData, exact: bool) -> Array:
        deadline = data.schedule.occasions.deadline[None]
        return jnp.exp(self._log_survivals(inputs, data, deadline, exact)[0])

    def _slopes(
        self, inputs: Parameters, logit: OnGrid | None, data: TreeData
    ) -> tuple[Parameters, OnGrid | None]:
        """By the parameters and by the logit, from the kernels' own derivatives."""
        layout, packed = self.lowered.layout, data.seen.packed
        if self.packing.nodes and not self.is_careful:
            rival = None if logit is None else self._at_nodes(logit, data)
            slopes, by_rival = approximate.gradient(layout, inputs, packed.nodes, None, rival)
            return slopes, None if by_rival is None else by_rival.reshape(-1, 1, self.units).sum(0)
        cells = self._tile_cells(packed.tiles.cell, data)
        rival = None if logit is None else self._at_tiles(logit, data)
        trials = in_precision(as_nodes(packed.tiles), self.precision)
        if self.per_trial or self.packing.tiles < layout.categories * self.units:  # few are filled
            slopes, by_rival = approximate_tiles.gradient(layout, inputs, cells, trials, rival)
        else:
            slopes, by_rival = approximate.gradient(
                layout, inputs, trials, packed.tiles.cell, rival
            )
        if logit is None or by_rival is None:
            return slopes, None
        column = self._tile_columns(logit, data)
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
