"""What a kind of likelihood provides, and the arrays that all kinds share."""

from collections.abc import Mapping
from typing import ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from rtmpt_jax.hierarchy.link_values import LinkValues, OnGrid
from rtmpt_jax.hierarchy.population import Streams
from rtmpt_jax.hierarchy.prior import Prior
from rtmpt_jax.hierarchy.readout import Readout
from rtmpt_jax.hierarchy.state import Values
from rtmpt_jax.hierarchy.structure import Design, Grid
from rtmpt_jax.likelihoods.contaminants import Contaminant
from rtmpt_jax.parameters.people import People
from rtmpt_jax.target import Responses, Scalar
from rtmpt_kernels.arrays import as_input

Trials = Float[Array, " trial"]
NO_TRIALS = as_input(np.zeros(0, int))
Layout = TypeVar("Layout")
"""A likelihood's own arrays about the design."""
Packed = TypeVar("Packed")
"""The responses, as it computes with them."""
Inputs = TypeVar("Inputs")
"""The parameters, as it computes with them."""


class Occasions(NamedTuple):
    """Sets of trials that have the same parameters and the same deadline."""

    deadline: Float[Array, " occasion"]
    trials: Float[Array, " occasion"]
    logit_place: Int[Array, " occasion"]
    """In the flattened grid of the contaminants' logit."""
    choices: Int[Array, " occasion"]
    """How many categories its trials could end in."""


class Untimed(NamedTuple):
    """Which responses are recorded without a time."""

    category: Bool[Array, " category"]
    trial: Bool[Array, " trial"]
    """Whatever its category."""


class Schedule(NamedTuple):
    """What is known of each trial before its response."""

    person: Int[Array, " trial"]
    occasion: Int[Array, " trial"]
    occasions: Occasions
    first_category: Int[Array, " trial"]
    contaminant: Contaminant
    untimed: Untimed | None = None


class Observed(NamedTuple, Generic[Packed]):
    responses: Responses
    packed: Packed
    ceiling: People | None
    timeouts: Float[Array, " occasion"]
    """This and the next two are empty where the model does not need them."""
    as_contaminant: Trials
    """The log density that each trial would have as one."""
    answered: Float[Array, " place"]
    """How many timed responses there are at each place of the contaminants' logit."""
    untimed: Float[Array, "member occasion"] | None
    """How many responses without a time there are in each category of an occasion's tree."""


class Data(NamedTuple, Generic[Layout, Packed]):
    prior: Prior
    design: Design
    readout: Readout
    schedule: Schedule
    layout: Layout
    observed: Observed[Packed] | None = None

    @property
    def seen(self) -> Observed[Packed]:
        """`observed`, where there must be responses."""
        assert self.observed is not None
        return self.observed

    @property
    def ceiling(self) -> People | None:
        return None if self.observed is None else self.observed.ceiling


class Likelihood(Protocol[Layout, Packed, Inputs]):
    """Of the task's own responses. It is hashable, and holds no data."""

    streams: ClassVar[Streams]

    @property
    def working_bytes(self) -> int: ...

    @property
    def precision(self) -> type[np.floating]:
        """That of the approximate gradient."""

    @property
    def careful(self) -> Self:
        """With the most accurate gradient that it has."""

    def pack(
        self, data: Data[Layout, Packed], responses: Responses
    ) -> tuple[Packed, People | None]:
        """Also any ceiling that the responses put on each person's shift."""

    def without_trials(self, data: Data[Layout, Packed]) -> Data[Layout, Packed]:
        """With `NO_TRIALS` for each of its own arrays that runs along the trials."""

    def guess(self, key: PRNGKeyArray, data: Data[Layout, Packed]) -> Mapping[str, list[People]]:
        """By kind of parameter, dispersed link values for each estimated one."""

    def inputs(self, links: LinkValues, data: Data[Layout, Packed]) -> Inputs: ...

    def log_density(
        self, inputs: Inputs, logit: OnGrid | None, data: Data[Layout, Packed]
    ) -> Trials:
        """Per second, and exact once any contaminant is added. A time-out's value is not read."""

    def summed(self, inputs: Inputs, logit: OnGrid | None, data: Data[Layout, Packed]) -> Scalar:
        """The log density of all timed responses, to each of which a contaminant adds its own
        times exp(``logit``)."""

    def log_survival(
        self, inputs: Inputs, data: Data[Layout, Packed], exact: bool
    ) -> Float[Array, " occasion"]:
        """Of no response by the deadline. JAX can differentiate the one that is not ``exact``."""

    def steering(self, inputs: Inputs, logit: OnGrid | None, data: Data[Layout, Packed]) -> Scalar:
        """Its gradient is nearly that of `summed`. Its value may mean nothing."""

    def draw(self, key: PRNGKeyArray, inputs: Inputs, data: Data[Layout, Packed]) -> Responses: ...

    def report(
        self, reported: dict[str, Array], values: Values, data: Data[Layout, Packed]
    ) -> dict[str, Array]:
        """The hierarchy's report, with anything that only this kind of model has."""


@runtime_checkable
class Categorical(Protocol):
    """A likelihood whose responses have categories. Members are those of an occasion's tree."""

    @property
    def members(self) -> int: ...

    def chances(self, inputs: PyTree, data: Data) -> Float[Array, "member occasion"]: ...

    def late_chances(
        self, inputs: PyTree, data: Data, exact: bool
    ) -> Float[Array, "member occasion"]:
        """Of ending in each category after the deadline."""

    def is_untimed(self, data: Data) -> Bool[Array, "member occasion"]: ...


class Arrangement(NamedTuple):
    """How a likelihood lays a design out."""

    likelihood: Likelihood
    layout: tuple
    grids: dict[str, Grid]
    """By the key of each estimated parameter."""
    unit: Int[np.ndarray, " trial"]
    occasion: Int[np.ndarray, " trial"]
    occasions: int
    first_category: Int[np.ndarray, " trial"]
    choices: Int[np.ndarray, " trial"]
