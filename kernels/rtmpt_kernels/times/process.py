"""What the solvers need from a law of process times."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from jaxtyping import Array, Bool, Float, PRNGKeyArray

from rtmpt_kernels.complex_pairs import Complex, Scaled

Values = Float[Array, "*node"]
Node = tuple[Values, ...]
"""A law's parameters. They broadcast with each other and with all other arguments."""


class Transforms(NamedTuple):
    outcomes: list[Scaled]
    """For each, the mean of exp(-s time)."""
    kept: list[Complex]
    """For `ProcessLaw.slopes`."""


@dataclass(frozen=True)
class ProcessLaw(ABC):
    """The time of a node, given its outcome."""

    outcomes: ClassVar[int] = 1
    """It is 2 if one node gives the times of both the minus and the plus outcome."""
    instant: ClassVar[tuple[float, ...]]
    """A node whose last outcome takes no time."""

    @abstractmethod
    def transforms(self, s: Complex, node: Node) -> Transforms:
        """``s`` lies in the upper half plane."""

    @abstractmethod
    def slopes(self, node: Node, kept: Sequence[Complex], weights: Sequence[Complex]) -> Node:
        """By the node, of the real part of the weighted sum of the outcomes' log transforms.

        The sum also runs along the last axis, on which the node has one value. JAX's own derivative
        would take twice as long, since it cannot use that the transforms are analytic.
        """

    @abstractmethod
    def abscissa(self, node: Node) -> Values:
        """The transforms' only singularities lie on the real axis, at or below this."""

    def oriented(self, node: Node, is_last: Bool[Array, "*node"]) -> Node:
        """A node whose last outcome is this one's last, or else its first."""
        return node

    @abstractmethod
    def mean(self, node: Node) -> Values:
        """Of the last outcome, as is a draw."""

    @abstractmethod
    def draw(self, key: PRNGKeyArray, node: Node) -> Values: ...
