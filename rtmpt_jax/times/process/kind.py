"""What a kind of process time says for itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float

from rtmpt_jax.parameters.declaration import Parameter
from rtmpt_jax.parameters.settings import Setting
from rtmpt_jax.parameters.table import ParameterTable
from rtmpt_kernels.times.process import ProcessLaw

Rows = Float[Array, "row column"]


@dataclass(frozen=True)
class ProcessTimes(ABC):
    words: ClassVar[str]
    """For the methods of a paper."""
    law: ClassVar[ProcessLaw]
    parameters: ClassVar[tuple[Parameter, ...]]
    """Those that set the times."""
    usual_motor: ClassVar[str]
    settings: ClassVar[tuple[Setting, ...]] = ()
    """Any that its parameters do not name, or that have another value in its paper."""

    @abstractmethod
    def table(self, plain: ParameterTable) -> ParameterTable:
        """From the probabilities and mean times, as they stand under their restrictions."""

    @abstractmethod
    def node_keys(self, process: str, plus: bool) -> tuple[str, ...]:
        """Of the parameters of an edge's node, in the order of the `law`."""

    def spelled_out(self, text: str) -> list[str]:
        """A restriction or the left of a formula, once for each parameter that it stands for."""
        return [text]

    def rows_for_kernels(self, links: Callable[..., Rows]) -> Rows:
        """``links`` gives the link values of any of the `parameters`, one below the other."""
        rows = [parameter.link.natural(links(parameter)) for parameter in self.parameters]
        return jnp.concatenate([part for part in rows if len(part)] or rows)

    @abstractmethod
    def guess(self, probit: Rows, log_time: Rows, log_shape: float) -> Sequence[Rows]:
        """The `parameters`' link values that give about this probability and mean time.

        The shape is one over the time's squared coefficient of variation.
        """
