"""What samplers and studies need from a kind of model. They see nothing else."""

from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

Scalar = Float[Array, ""]
Position = Float[Array, " coordinate"]
"""A point of the unconstrained posterior, with coordinates on scales of about 1 or less."""
Data: TypeAlias = PyTree
"""A target's own NamedTuple of arrays: a design and its priors, and in the field ``observed`` all
that depends on the responses."""
ParameterValues: TypeAlias = PyTree
"""All parameters, on their link scales."""


class Dimensions(NamedTuple):
    """A position is its dense coordinates, its diagonal ones, and then a (block, persons) array."""

    means: int
    """The first dense coordinates. Modes are told apart by them."""
    population: int
    """The means and the SDs."""
    dense: int
    """Few coordinates that everything else moves with; the metric is dense in them."""
    diagonal: int
    """Coordinates that the metric takes one at a time."""
    block: int
    """Coordinates of each person. People are independent given the rest."""
    persons: int
    entries: int = 0
    """The first diagonal coordinates: those of a covariance too large to be among the dense."""

    @property
    def size(self) -> int:
        return self.dense + self.diagonal + self.block * self.persons


class Responses(NamedTuple):
    category: Int[Array, " trial"]
    """Its place among the model's categories. For a time-out, any category of the trial's tree."""
    rt: Float[Array, " trial"]
    """In seconds. It is infinite for a time-out, and NaN for a response without a time."""


class Proposal(NamedTuple):
    position: Position
    correction: Scalar
    """What Metropolis-Hastings adds to its gain in log density."""


class Pointwise(NamedTuple):
    log_likelihood: Float[Array, " trial"]
    contaminant: Float[Array, " trial"]
    """The probability that the trial is one."""


class Target(Protocol):
    """A model for one design. It is hashable and holds no data, so it is compiled for once."""

    def __hash__(self) -> int: ...

    @property
    def dimensions(self) -> Dimensions: ...

    @property
    def working_bytes(self) -> int:
        """A generous guess at the memory that one chain computes in."""

    @property
    def careful(self) -> "Target":
        """The same model, for the same data, with the most accurate gradient that it has."""

    def observe(self, data: Data, responses: Responses) -> Data:
        """The data with these responses to its design."""

    def without_trials(self, data: Data) -> Data:
        """Enough for all but `pointwise`, `replicate` and Gibbs sampling. Its shapes seldom change
        when a few trials do, so the steps that take it need not compile again."""

    def start(self, key: PRNGKeyArray, data: Data) -> Position:
        """A random starting point. Starts are dispersed enough to fall into different modes."""

    def log_density(self, position: Position, data: Data) -> Scalar:
        """The exact log of the normalised prior times the likelihood."""

    def approximate_gradient(self, position: Position, data: Data) -> Position:
        """The gradient of `log_density`, or any cheap approximation to it."""

    def interweave(
        self, key: PRNGKeyArray, position: Position, data: Data
    ) -> tuple[Position, Scalar]:
        """A cheap exact move between trajectories, and the change in `log_density`."""

    def parameters(self, position: Position, data: Data) -> ParameterValues: ...

    def report(self, parameters: ParameterValues, data: Data) -> dict[str, Array]:
        """The variables of the model's `Estimands`, in users' units."""

    def pointwise(self, parameters: ParameterValues, data: Data) -> Pointwise: ...

    def plug_in(
        self, draws: ParameterValues, weights: Float[Array, " draw"], data: Data
    ) -> ParameterValues:
        """The weighted posterior mean of these draws, on the scales on which DIC takes it."""

    def draw(self, key: PRNGKeyArray, population: PyTree, data: Data) -> ParameterValues:
        """New people and items from a population, or from the prior if that is None."""

    def replicate(
        self, key: PRNGKeyArray, parameters: ParameterValues, data: Data
    ) -> Responses: ...


@runtime_checkable
class Jumping(Target, Protocol):
    """A target in which one person can have separate modes."""

    def people(self, position: Position, data: Data) -> Float[Array, "block person"]:
        """Each person's own parameters, which mean the same whatever the population's."""

    def people_gradient(
        self, people: Float[Array, "block person"], position: Position, data: Data
    ) -> Float[Array, "block person"]:
        """The likelihood's approximate gradient by these people. The position supplies the rest."""

    def person_prior(
        self, position: Position, person: Int[Array, ""], data: Data
    ) -> tuple[Float[Array, " block"], Float[Array, "block block"]]:
        """The mean and precision of a Gaussian working prior. `move_person` must keep them."""

    def move_person(
        self,
        key: PRNGKeyArray,
        position: Position,
        person: Int[Array, ""],
        change: Float[Array, " block"],
        data: Data,
    ) -> tuple[Position, Scalar]:
        """A proposal with this change, and the log Hastings ratio of all else that it changes."""
