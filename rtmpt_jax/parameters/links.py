"""Between the link scales, on which effects add up, and probabilities and milliseconds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import jax
import numpy as np
from scipy import special

from rtmpt_jax.data.columns import MS

Values = TypeVar("Values", jax.Array, np.ndarray)


def normal_rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Hermite nodes and weights for the mean over a standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


@dataclass(frozen=True)
class Link(ABC):
    words: ClassVar[str] = ""
    """The name of its scale, unless that is the natural one."""

    @abstractmethod
    def natural(self, link: Values) -> Values:
        """In users' units."""

    @abstractmethod
    def of(self, natural: float) -> float:
        """The inverse of `natural`. It is not finite for a value out of range."""

    def of_mean(self, link: Values, variance: Values) -> Values | None:
        """The link value of the mean over normal link values, if it is reported."""
        return None

    @property
    def unit(self) -> str:
        """Of `natural` values."""
        return "ms" if vars(self).get("display_unit") == MS else ""

    @property
    def coefficient_scale(self) -> float:
        """From the link scale to that of reported coefficients, where positive means more."""
        return 1.0


class Probit(Link):
    words = "probit"

    def natural(self, link: Values) -> Values:
        return (jax.scipy.special if isinstance(link, jax.Array) else special).ndtr(link)

    def of(self, natural: float) -> float:
        return special.ndtri(natural)

    def of_mean(self, link: Values, variance: Values) -> Values:
        return link / (1 + variance) ** 0.5


class Logit(Link):
    words = "logit"

    def natural(self, link: Values) -> Values:
        return (jax.scipy.special if isinstance(link, jax.Array) else special).expit(link)

    def of(self, natural: float) -> float:
        return special.logit(natural)


@dataclass(frozen=True)
class Log(Link):
    """The natural value is ``display_unit * exp(sign * link)``."""

    words = "log"
    display_unit: float = 1.0
    sign: float = 1.0

    def natural(self, link: Values) -> Values:
        return self.display_unit * link.__array_namespace__().exp(self.sign * link)

    def of(self, natural: float) -> float:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.sign * np.log(natural / self.display_unit)

    def of_mean(self, link: Values, variance: Values) -> Values:
        return link + self.sign * variance / 2

    @property
    def coefficient_scale(self) -> float:
        return self.sign


@dataclass(frozen=True)
class Linear(Link):
    display_unit: float = 1.0
    least: float = -np.inf

    def natural(self, link: Values) -> Values:
        return self.display_unit * link

    def of(self, natural: float) -> float:
        return natural / self.display_unit if natural >= self.least else np.nan

    def of_mean(self, link: Values, variance: Values) -> Values:
        return link

    @property
    def coefficient_scale(self) -> float:
        return self.display_unit


@dataclass(frozen=True)
class Bounded(Link):
    """The natural value lies ``logistic(slope * link)`` of the way from ``low`` to ``high``."""

    words = "logistic link"
    low: float
    high: float
    slope: float = 1.0

    def natural(self, link: Values) -> Values:
        return self.low + (self.high - self.low) * Logit().natural(self.slope * link)

    def of(self, natural: float) -> float:
        return float(special.logit((natural - self.low) / (self.high - self.low)) / self.slope)

    def of_mean(self, link: Values, variance: Values) -> Values:
        xp, (nodes, weights) = link.__array_namespace__(), normal_rule(15)
        spread = link[..., None] + xp.sqrt(variance)[..., None] * nodes
        share = Logit().natural(self.slope * spread) @ weights
        return xp.log(share / (1 - share)) / self.slope


SECONDS = Linear(MS, least=0.0)
LOG_SECONDS = Log(MS)
LOG_RATE = Log(MS, sign=-1.0)
"""Of a mean time, as the log of one over it in seconds."""
