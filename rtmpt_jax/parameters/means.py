"""The priors that a parameter can declare for its population mean, on its link scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy import stats
from scipy.special import gammaincinv

from rtmpt_jax.errors import InputError
from rtmpt_jax.parameters.links import Link
from rtmpt_jax.parameters.order import Means, Order
from rtmpt_jax.parameters.settings import Lookup, Setting
from rtmpt_kernels.arrays import as_input

_FLAT_HALF_WIDTH = gammaincinv(0.25, 0.95) ** 0.25  # exp(-x^4) has 95% of its mass within this


class Density(NamedTuple):
    """One mean is normal, flat-topped, or the log of a gamma variate. Unused fields are zero."""

    log_constant: float
    location: float = 0.0
    precision: float = 0.0
    shape: float = 0.0
    rate: float = 0.0
    quartic: float = 0.0
    """A flat-topped log density is minus this times the fourth power of the distance."""

    @classmethod
    def normal(cls, mean: float, sd: float) -> "Density":
        return cls(-math.log(sd * math.sqrt(2 * math.pi)), mean, sd**-2)

    @classmethod
    def log_gamma(cls, shape: float, rate: float) -> "Density":
        return cls(shape * math.log(rate) - math.lgamma(shape), shape=shape, rate=rate)

    @classmethod
    def flat_topped(cls, low: float, high: float) -> "Density":
        """With 95% of its mass between these."""
        scale = (high - low) / 2 / _FLAT_HALF_WIDTH
        return cls(-math.log(2 * math.gamma(1.25) * scale), (low + high) / 2, quartic=scale**-4)

    def draws(self, generator: np.random.Generator, count: int) -> Float[np.ndarray, " draw"]:
        """On the host, for the many that a cut through the prior rejects."""
        if self.shape:
            return stats.loggamma(self.shape, -math.log(self.rate)).rvs(count, generator)
        if self.quartic:
            return stats.gennorm(4, self.location, self.quartic**-0.25).rvs(count, generator)
        return generator.normal(self.location, self.precision**-0.5, count)


class MeanPrior(NamedTuple):
    """Independent densities on the coefficients or, with a ``basis``, on combinations of them."""

    densities: Float[Array, "field coefficient"]
    basis: Float[Array, "combination coefficient"] | None
    """Its determinant is 1 or -1."""
    inverse: Float[Array, "coefficient combination"] | None
    order: Order | None = None

    @property
    def is_independent(self) -> bool:
        return self.basis is None and self.order is None

    @classmethod
    def of(cls, densities: Sequence[Density], basis: np.ndarray | None = None) -> "MeanPrior":
        fields = as_input(np.transpose(densities))
        if basis is None:
            return cls(fields, None, None)
        return cls(fields, as_input(basis), as_input(np.linalg.inv(basis)))

    def log_density(self, mean: Means) -> Float[Array, "combination group"]:
        log_constant, location, precision, shape, rate, quartic = self.densities[..., None]
        x = mean if self.basis is None else self.basis @ mean
        square = (x - location) ** 2
        gamma = shape * x - rate * jnp.exp(jnp.where(rate > 0, x, 0))
        uncut = log_constant + gamma - square * (precision / 2 + quartic * square)
        return uncut if self.order is None else uncut.at[0].add(self.order.log_factor(mean))

    def draw(self, key: PRNGKeyArray, groups: int) -> Means:
        _, location, precision, shape, rate, quartic = self.densities
        normal_key, gamma_key = jax.random.split(key)
        size, is_gamma, is_flat = (groups, len(shape)), shape > 0, quartic > 0
        z = jax.random.normal(normal_key, size)
        shape = jnp.select([is_gamma, is_flat], [shape, 0.25], 1)
        log_gamma = jax.random.loggamma(gamma_key, shape, size)
        flat = jnp.sign(z) * (jnp.exp(log_gamma) / quartic) ** 0.25
        about_location = location + jnp.where(is_flat, flat, z / jnp.sqrt(precision))
        x = jnp.where(is_gamma, log_gamma - jnp.log(rate), about_location).T
        if self.order is not None:
            pool, pick_key = jnp.asarray(self.order.draws), jax.random.fold_in(key, 2)
            picked = pool[jax.random.randint(pick_key, (groups,), 0, len(pool))]
            x = jnp.where(self.order.is_cut[:, None], picked.T, x)
        return x if self.inverse is None else self.inverse @ x


@dataclass(frozen=True)
class Normal:
    mean: Setting
    sd: Setting
    mean_link: Link | None = None
    """If the mean is given in users' units."""

    def _parameters(self, value: Lookup) -> tuple[float, float]:
        mean = value(self.mean)
        link = self.mean_link.of(mean) if self.mean_link else mean
        if not math.isfinite(link):
            raise InputError(f"The prior setting {self.mean.name} cannot be {mean:g}.")
        return link, value(self.sd)

    def density(self, value: Lookup) -> Density:
        return Density.normal(*self._parameters(value))

    def words(self, value: Lookup) -> str:
        mean, sd = self._parameters(value)
        centre = f"the link of {value(self.mean):.3g}" if self.mean_link else f"{mean:.3g}"
        return f"Normal({centre}, {sd:.3g})"


@dataclass(frozen=True)
class RangeOrGamma:
    """For the log rate of a time: flat-topped over a range of times, or else a gamma on the rate.

    It is the gamma if either of its settings is given. The other is then the paper's.
    """

    low: Setting
    high: Setting
    shape: Setting
    rate: Setting

    def density(self, value: Lookup) -> Density:
        low, high = value(self.low), value(self.high)
        if not 0 < low < high:
            raise InputError(
                f"The prior's {self.low.name} must lie between 0 and {self.high.name}. They are in "
                f"seconds, and by default {self.low.default} and {self.high.default}."
            )
        gamma = np.array([value(self.shape), value(self.rate)])
        if np.isnan(gamma).all():
            return Density.flat_topped(-math.log(high), -math.log(low))
        if (low, high) != (self.low.default, self.high.default):
            raise InputError(
                f"A time has two priors: {self.low.name} or {self.high.name}, and "
                f"{self.shape.name}, {self.rate.name} or the preset 'paper'. Give only one."
            )
        paper = np.array([self.shape.paper, self.rate.paper])
        return Density.log_gamma(*np.where(np.isnan(gamma), paper, gamma))

    def words(self, value: Lookup) -> str:
        density = self.density(value)
        if density.shape:
            return f"Gamma({density.shape:.3g}, {density.rate:.3g}) on their rates"
        return (
            "generalised normal of power 4 on their logs, with 95% of its mass from "
            f"{value(self.low):.3g} to {value(self.high):.3g}"
        )
