"""What samplers and studies need from a kind of model. They see nothing else."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

from jaxtyping import Array, Float, Int, PRNGKeyArray

Scalar = Float[Array, ""]
Position = Float[Array, " coordinate"]
"""A point of the unconstrained posterior, with coordinates on scales of about 1 or less."""
Data = Any
"""A family's own NamedTuple of arrays: a design and its priors, and in the field ``observed`` all
that depends on the responses."""
Quantities = dict[str, Array]
"""All parameters, on their link scales."""


class Dimensions(NamedTuple):
    """A position is its joint coordinates, then its loose ones, then a (block, persons) array."""

    means: int
    """The first joint coordinates. Modes are told apart by them."""
    population: int
    """The means and the SDs."""
    joint: int
    """Few coordinates that everything else moves with; the metric is dense in them."""
    loose: int
    """Coordinates that the metric takes one at a time."""
    block: int
    """Coordinates of each person. People are independent given the rest."""
    persons: int
    entries: int = 0
    """The first loose coordinates: those of a covariance too large to count among the joint."""

    @property
    def size(self) -> int:
        return self.joint + self.loose + self.block * self.persons


class Responses(NamedTuple):
    category: Int[Array, " trial"]
    """Its place among the model's categories. For a time-out, any category of the trial's tree."""
    rt: Float[Array, " trial"]
    """In seconds, and infinite for a time-out."""


class Pointwise(NamedTuple):
    log_likelihood: Float[Array, " trial"]
    contaminant: Float[Array, " trial"]
    """The probability that the trial is one."""


class Family(Protocol):
    """A model for one design. It is hashable and holds no data, so it is compiled for once."""

    def __hash__(self) -> int: ...

    @property
    def dimensions(self) -> Dimensions: ...

    @property
    def working_bytes(self) -> int:
        """A generous guess at the memory that one chain computes in."""

    @property
    def careful(self) -> "Family":
        """The same model, for the same data, with the most accurate force that it has."""

    def observe(self, data: Data, responses: Responses) -> Data:
        """The data with these responses to its design."""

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

    def quantities(self, position: Position, data: Data) -> Quantities: ...

    def report(self, quantities: Quantities, data: Data) -> dict[str, Array]:
        """The variables of the problem's catalogue, in users' units."""

    def pointwise(self, quantities: Quantities, data: Data) -> Pointwise: ...

    def plug_in(self, draws: Quantities, weights: Float[Array, " draw"], data: Data) -> Quantities:
        """The weighted posterior mean of these draws, on the scales on which DIC takes it."""

    def draw(self, key: PRNGKeyArray, population: Any, data: Data) -> Quantities:
        """New people and items from a population, or from the prior if that is None."""

    def replicate(self, key: PRNGKeyArray, quantities: Quantities, data: Data) -> Responses: ...


@runtime_checkable
class Jumping(Family, Protocol):
    """A family in which one person can have separate modes."""

    def people(self, position: Position, data: Data) -> Float[Array, "block person"]:
        """Each person's own parameters, which mean the same whatever the population's."""

    def people_force(
        self, people: Float[Array, "block person"], position: Position, data: Data
    ) -> Float[Array, "block person"]:
        """The likelihood's part of the force on these people. The position supplies the rest."""

    def person_prior(
        self, position: Position, person: Int[Array, ""], data: Data
    ) -> tuple[Float[Array, " block"], Float[Array, "block block"]]:
        """The mean and precision of a Gaussian stand-in. `move_person` must not change them."""

    def move_person(
        self,
        key: PRNGKeyArray,
        position: Position,
        person: Int[Array, ""],
        change: Float[Array, " block"],
        data: Data,
    ) -> tuple[Position, Scalar]:
        """A proposal with this change, and the log Hastings ratio of all else that it changes."""
