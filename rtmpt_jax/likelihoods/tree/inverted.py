"""Any process times under any motor time, by inverting their Laplace transforms."""

from dataclasses import dataclass, replace
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rtmpt_jax.hierarchy.link_values import LinkValues, OnGrid
from rtmpt_jax.likelihoods.tree.likelihood import (
    ByCategory,
    PackedResponses,
    TreeData,
    TreeLikelihood,
)
from rtmpt_jax.likelihoods.tree.paths import draw_stages, laws_of
from rtmpt_jax.parameters.people import People
from rtmpt_jax.target import Responses, Scalar
from rtmpt_kernels.fusion import in_precision
from rtmpt_kernels.inversion import approximate, exact, series
from rtmpt_kernels.inversion.approximate import Resolution
from rtmpt_kernels.inversion.series import Tiled
from rtmpt_kernels.inversion.stages import Laws, Stages
from rtmpt_kernels.packing import Tiles
from rtmpt_kernels.times.motor import Function

_FARTHEST = 5.0  # in a person's typical times; the gradient takes any later one for a contaminant
_USUAL_HARMONICS = 80


def harmonics_for(rt: Float[np.ndarray, " trial"], person: np.ndarray, contaminants: bool) -> int:
    """Enough for most people's fast edge, over a period that holds their slowest time."""
    by_person = pd.Series(rt)[rt < np.inf].groupby(person[rt < np.inf])
    horizon = by_person.max().clip(upper=_FARTHEST * by_person.median() if contaminants else None)
    edge = (by_person.quantile(0.2) - by_person.quantile(0.04)).median()
    wanted = 3 * horizon.quantile(0.8) / max(edge, 1e-3)
    return int(np.clip(16 * np.ceil(wanted / 16), 48, 256))


@dataclass(frozen=True)
class Inverted(TreeLikelihood[Stages]):
    """A `Likelihood`. Its careful gradient has a longer series, in float64."""

    harmonics: int = _USUAL_HARMONICS
    contaminants: bool = False

    @cached_property
    def laws(self) -> Laws:
        return laws_of(self.model, self.lowered)

    @property
    def precision(self) -> type[np.floating]:
        return np.float64 if self.is_careful else np.float32

    @property
    def careful(self) -> "Inverted":
        return replace(self, is_careful=True)

    @property
    def _resolution(self) -> Resolution:
        count = self.harmonics
        return Resolution.fine(2 * count + 32) if self.is_careful else Resolution.rough(count)

    @property
    def working_bytes(self) -> int:
        lowered, (count, _, samples, _) = self.lowered, series.HARMONICS
        rows = 8 * lowered.node_rows.shape[1] + 8 * lowered.layout.categories
        motors = 3 * samples * (lowered.rows - lowered.first_motor)
        trials = self.packing.tiles * self.packing.width
        points = self.packing.nodes * lowered.layout.categories * self.units or trials
        return 8 * (
            self.units * (count * rows + motors) + 30 * trials + 4 * self.harmonics * points
        )

    def _horizon(self, data: TreeData, tiles: Tiles) -> People:
        """It takes in a deadline, unless that lies far beyond all responses."""
        schedule, people = data.schedule, data.design.membership.shape[1]
        typical = jnp.exp(self._person_means(jnp.log(tiles.rt), tiles, data))
        by_tile = jnp.where(tiles.real, tiles.rt, 0).max(0)
        slowest = jax.ops.segment_max(by_tile, self._tile_people(tiles, data), people)
        deadline = schedule.occasions.deadline[schedule.occasion]
        deadline = jnp.where(deadline < jnp.inf, deadline, 0)
        latest = jax.ops.segment_max(deadline, schedule.person, people)
        slowest = slowest.clip(typical, _FARTHEST * typical if self.contaminants else None)
        return 1.0001 * jnp.maximum(slowest, jnp.minimum(latest, 2 * slowest))

    def _waves(self, rt: Tiled, cell: Array | None, horizon: People, data: TreeData) -> Array:
        by_cell = jnp.tile(horizon[data.design.unit_person], self.lowered.layout.categories)
        by_tile = by_cell if cell is None else by_cell[cell]
        return approximate.waves_at(self._resolution, *in_precision((rt, by_tile), self.precision))

    def _node_cells(self, packed: PackedResponses) -> Int[Array, " tile"] | None:
        return None if self.packing.nodes else packed.tiles.cell

    def pack(self, data: TreeData, responses: Responses) -> tuple[PackedResponses, None]:
        packed, _ = super().pack(data, responses)
        horizon = self._horizon(data, packed.tiles)
        waves = self._waves(packed.nodes.rt, self._node_cells(packed), horizon, data)
        return packed._replace(horizon=horizon, waves=waves), None

    def inputs(self, links: LinkValues, data: TreeData) -> Stages:
        return self.stages(links, data)

    @staticmethod
    def _columns(data: TreeData) -> tuple[Int[Array, " unit"], int]:
        return data.design.unit_person, data.design.membership.shape[1]

    def _tiled_log_density(self, inputs: Stages, logit: OnGrid | None, data: TreeData) -> Tiled:
        tiles = data.seen.packed.tiles
        rival = 0.0 if logit is None else jnp.exp(self._at_tiles(logit, data))
        return exact.log_values(
            self.laws, Function.DENSITY, inputs, *self._columns(data), tiles, lambda _: rival
        )

    def survivals(self, inputs: Stages, data: TreeData, rt: Array) -> ByCategory:
        tiles = self._occasion_tiles(data, rt)
        values, _ = series.summed(
            self.laws, Function.SURVIVAL, inputs, *self._columns(data), tiles, lambda _: 100.0
        )
        return self._by_category(values, tiles, 0)

    def _roughly(
        self, function: Function, inputs: Stages, rt: Tiled, cell: Array | None, data: TreeData
    ) -> Tiled:
        horizon, waves = data.seen.packed.horizon, data.seen.packed.waves
        assert horizon is not None
        if waves is None or self.is_careful or function is not Function.DENSITY:
            waves = self._waves(rt, cell, horizon, data)
        columns = data.design.unit_person, horizon
        return approximate.values(
            self.laws, function, inputs, self._resolution, *columns, cell, rt, waves
        )

    def late_chances(self, inputs: Stages, data: TreeData, exact: bool) -> Array:
        tiles = self._occasion_tiles(data, data.schedule.occasions.deadline[None])
        if exact:
            return jnp.exp(self._exact_log_survivals(inputs, tiles, data)[0])
        values = self._roughly(Function.SURVIVAL, inputs, tiles.rt, tiles.cell, data)
        return self._by_category(values, tiles, 0)[0]

    def log_survival(self, inputs: Stages, data: TreeData, exact: bool) -> Array:
        if exact:
            tiles = self._occasion_tiles(data, data.schedule.occasions.deadline[None])
            return jax.nn.logsumexp(self._exact_log_survivals(inputs, tiles, data), axis=(0, 1))
        summed = self.late_chances(inputs, data, exact).sum(0)
        return jnp.log(approximate.above_noise(summed, self._resolution))

    def _exact_log_survivals(self, inputs: Stages, tiles: Tiles, data: TreeData) -> ByCategory:
        def beside(values: Tiled) -> Tiled:
            """The other categories. Without a time-out, only the complement of them all is used."""
            summed = self._by_category(values, tiles, 0).sum(1)
            used = jnp.where(data.seen.timeouts > 0, summed, 0.01)
            return jnp.tile(used, self.members)

        values = exact.log_values(
            self.laws, Function.SURVIVAL, inputs, *self._columns(data), tiles, beside
        )
        return self._by_category(values, tiles, -jnp.inf)

    def steering(self, inputs: Stages, logit: OnGrid | None, data: TreeData) -> Scalar:
        packed = data.seen.packed
        nodes, cell = packed.nodes, self._node_cells(packed)
        density = self._roughly(Function.DENSITY, inputs, nodes.rt, cell, data)
        if logit is None:
            chance = jnp.exp(self.log_probabilities(inputs, data)).ravel()
            density = approximate.above_noise(
                density, self._resolution, chance if cell is None else chance[cell]
            )
        else:
            rival = self._at_nodes(logit, data) if cell is None else self._at_tiles(logit, data)
            density = jnp.maximum(density, 0) + jnp.exp(rival)
        return (nodes.weight * jnp.log(density)).sum()

    def draw(self, key: PRNGKeyArray, inputs: Stages, data: TreeData) -> Responses:
        stages, layout = self.by_unit(inputs, data), data.layout
        return draw_stages(self.lowered, self.laws, key, stages, layout.copy, layout.unit)
