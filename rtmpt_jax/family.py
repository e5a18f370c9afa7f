"""What the samplers need from a kind of model. They see nothing else."""

from typing import Any, NamedTuple, Protocol

from jaxtyping import Array, Float, PRNGKeyArray

Scalar = Float[Array, ""]
Position = Float[Array, " coordinate"]
"""A point of the unconstrained posterior, with coordinates on scales of about 1 or less."""
Data = Any
"""A family's own pytree of arrays: one data set and its priors."""


class Dimensions(NamedTuple):
    """A position is its joint coordinates, then its loose ones, then a (block, persons) array."""

    means: int
    """The first joint coordinates. Modes are told apart by them."""
    joint: int
    """Few coordinates that everything else moves with; the metric is dense in them."""
    loose: int
    """Coordinates that the metric takes one at a time."""
    block: int
    """Coordinates of each person. People are independent given the rest."""
    persons: int

    @property
    def size(self) -> int:
        return self.joint + self.loose + self.block * self.persons


class Family(Protocol):
    """A model for one design. It is hashable and holds no data, so it is compiled for once."""

    def __hash__(self) -> int: ...

    @property
    def dimensions(self) -> Dimensions: ...

    def start(self, key: PRNGKeyArray, data: Data) -> Position:
        """A random starting point. Starts are dispersed enough to fall into different modes."""

    def log_density(self, position: Position, data: Data) -> Scalar:
        """The exact log posterior, up to a constant."""

    def force(self, position: Position, data: Data) -> Position:
        """The gradient of `log_density`, or any cheap approximation to it."""

    def interweave(
        self, key: PRNGKeyArray, position: Position, data: Data
    ) -> tuple[Position, Scalar]:
        """A cheap exact move between trajectories, and the change in `log_density`."""

    def quantities(self, position: Position, data: Data) -> dict[str, Array]:
        """The parameters in a form that can be averaged over draws."""

    def pointwise_log_likelihood(
        self, quantities: dict[str, Array], data: Data
    ) -> Float[Array, " trial"]:
        """In the order of the trials."""
