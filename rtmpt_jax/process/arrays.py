"""What the compiled code of a tree model is made for, and the arrays that it works on."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rtmpt_jax.family import Responses, Scalar
from rtmpt_jax.hierarchy.contaminants import Contaminant
from rtmpt_jax.hierarchy.covariance import CovariancePrior
from rtmpt_jax.hierarchy.effects import Effects, Layer
from rtmpt_jax.hierarchy.population import Design, Population, PopulationPrior
from rtmpt_jax.process.coefficients import Coefficient
from rtmpt_jax.trees.lowering import Copy, Lowered, lower
from rtmpt_jax.trees.model import Model
from rtmpt_kernels.packing import Nodes, Tiles, tile_width


@dataclass(frozen=True)
class Structure:
    """A model under its formulas and options.

    The kernels see a value for each *slot* and *unit*. Where formulas have only factors, trees are
    copied, a slot is a parameter in one cell of the design, and a unit is a person. Otherwise
    (``per_trial``) a slot is a parameter and a unit is a trial.
    """

    model: Model
    copies: tuple[Copy, ...]
    coefficients: tuple[Coefficient, ...]
    support: tuple[tuple[int, ...], ...]
    """The slots that each coefficient bears on."""
    units: tuple[float, ...]
    """The size of one unit of position, for each coefficient."""
    item_slots: tuple[int, ...]
    persons: Layer
    items: Layer
    groups: int
    with_formula: tuple[int, ...]
    """The parameters that have one."""
    per_trial: bool
    times: bool
    contaminants: bool
    timeouts: str | None

    @cached_property
    def lowered(self) -> Lowered:
        return lower(self.model, self.copies)

    @property
    def slots(self) -> int:
        return 1 + max(max(copy.slots) for copy in self.copies)


class Packing(NamedTuple):
    tiles: int
    width: int
    nodes: int
    """With none, the force sums over the trials themselves."""

    @classmethod
    def for_counts(
        cls, counts: Int[np.ndarray, "category person"], *, nodes: bool, spare: bool, mixture: bool
    ) -> "Packing":
        """Sizes that suit cells of about these counts. ``spare`` ones hold for any other counts."""
        typical = counts.sum() / (counts > 0).sum()
        width = tile_width(typical / 2 if spare and nodes else typical)  # spare ones pad more
        worst_case = (counts.sum() + counts.size * (width - 1)) // width
        needed = int((-(-counts // width)).sum())
        step = 2 ** max(0, needed.bit_length() - 5)  # so that like data sets share compiled code
        tiles = worst_case if spare else -(-needed // step) * step
        # The force's error grows with the norm of the counts, and falls sixfold per two nodes.
        enough = 8 + 2 * max(0, math.ceil(math.log(np.linalg.norm(counts) / 450, 6)))
        if mixture:  # its log density bends sharply where the contaminants take over
            enough += 6
            nodes = nodes and enough * counts.size < tiles * width
        return cls(int(tiles), width, nodes * int(enough if spare else min(enough, counts.max())))


class PriorArrays(NamedTuple):
    population: PopulationPrior
    items: CovariancePrior
    contaminant: Contaminant
    variance_df: Scalar
    omega_shape: Scalar
    omega_rate: Scalar


class Occasions(NamedTuple):
    """The distinct conditions that trials were given under."""

    person: Int[Array, " occasion"]
    unit: Int[Array, " occasion"]
    copy: Int[Array, " occasion"]
    deadline: Float[Array, " occasion"]
    trials: Float[Array, " occasion"]


class Plan(NamedTuple):
    """The design."""

    groups: Design
    person: Int[Array, " trial"]
    unit: Int[Array, " trial"]
    copy: Int[Array, " trial"]
    occasion: Int[Array, " trial"]
    occasions: Occasions
    unit_person: Int[Array, " unit"]
    weight: Float[Array, "reach coefficient unit"]
    """How much each coefficient bears on the slots of its support."""
    unit_item: Int[Array, " unit"]
    item_weight: Float[Array, "effect unit"]
    absorbed: Float[Array, "coefficient effect item"]
    """The part of the item effects that the coefficients could stand in for."""


class Observed(NamedTuple):
    responses: Responses
    category: Int[Array, " trial"]
    """Among those of all copies."""
    tiles: Tiles
    nodes: Nodes
    timeouts: Float[Array, " occasion"]
    contaminant: Float[Array, "width tile"]
    """The log density that each trial would have as one,"""
    node_contaminant: Float[Array, "node cell"]
    """and each node."""


class ProcessData(NamedTuple):
    prior: PriorArrays
    plan: Plan
    readout: Any
    observed: Any = None
    """`Observed`, once there are responses."""


class State(NamedTuple):
    """Every parameter, in centred form. Without times, the last two have size 0."""

    population: Population
    items: Effects
    log_motor_sd: Float[Array, " person"]
    log_omega: Float[Array, " 1"]

    def quantities(self) -> dict[str, Array]:
        population = self.population
        return {
            "mean": population.mean,
            "covariance": population.factor @ population.factor.T,
            "person": population.person,
            "item_covariance": self.items.covariance,
            "item": self.items.values,
            "omega": jnp.exp(self.log_omega),
            "motor_sd": jnp.exp(self.log_motor_sd),
        }
