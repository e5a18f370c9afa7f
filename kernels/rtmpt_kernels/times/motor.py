"""Laws of the motor time: normal or Student and truncated at 0, or exponential."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import softmax

from rtmpt_kernels.complex_pairs import Complex, turned
from rtmpt_kernels.fusion import materialize_on_cpu, repeated, total
from rtmpt_kernels.harmonics import Harmonics
from rtmpt_kernels.lockstep import longest
from rtmpt_kernels.mills import log_normal_cdfs
from rtmpt_kernels.times.process import Values
from rtmpt_kernels.variates import bisect, normal_below

Columns = Float[Array, "... column"]
_GREGORY = -1 / 2, 1 / 12, -1 / 24, 19 / 720, -3 / 160, 863 / 60480, -275 / 24192, 33953 / 3628800


class Function(Enum):
    DENSITY = "per second"
    CDF = "the probability of an end by then"
    SURVIVAL = "the probability of a later end"


@dataclass(frozen=True)
class MotorLaw(ABC):
    """The ``mean`` and the ``sd`` are a location and a scale, before any truncation."""

    @abstractmethod
    def log_value(self, function: Function, time: Values, mean: Values, sd: Values) -> Values:
        """At a positive time."""

    @abstractmethod
    def transform(
        self, harmonics: Harmonics, period: Columns, mean: Columns, sd: Columns
    ) -> Complex:
        """Along a new last axis."""

    def onset(self, mean: Values, sd: Values) -> Values:
        """Under 1e-12 of all times are shorter. Taking it off the mean takes it off each time."""
        return jnp.zeros_like(mean)

    def longest_step(self, mean: Values, sd: Values) -> Values:
        """Between samples, for which `transform` is exact to 1e-9."""
        return jnp.full_like(mean, jnp.inf)

    @abstractmethod
    def at_share_later(self, share: Values, mean: Values, sd: Values) -> Values:
        """The time beyond which this share of all lie."""


class ExponentialMotor(MotorLaw):
    """It has no use for an SD."""

    def log_value(self, function: Function, time: Values, mean: Values, sd: Values) -> Values:
        if function is Function.CDF:
            return jnp.log(-jnp.expm1(-time / mean))
        return -time / mean - (jnp.log(mean) if function is Function.DENSITY else 0)

    def transform(
        self, harmonics: Harmonics, period: Columns, mean: Columns, sd: Columns
    ) -> Complex:
        scaled = harmonics.at(period).times(repeated(mean, harmonics.number))
        return materialize_on_cpu(scaled.plus(1).inverse())

    def at_share_later(self, share: Values, mean: Values, sd: Values) -> Values:
        return -mean * jnp.log(share)


def _gregory_weights(samples: int, differences: int) -> Float[np.ndarray, " sample"]:
    """Those of the trapezoid rule, corrected at its start by so many forward differences."""
    weights = np.ones(samples)
    for order, factor in enumerate(_GREGORY[: differences + 1]):
        weights[: order + 1] += factor * np.polynomial.polynomial.polypow([-1, 1], order)
    return weights


class Bell(MotorLaw):
    """A symmetric law, truncated at 0."""

    variances: ClassVar[Float[np.ndarray, " normal"]]
    shares: ClassVar[Float[np.ndarray, " normal"]]
    """Of the normals that it is a mixture of."""
    far: ClassVar[float]
    """In SDs. Under 1e-12 of it lies further out."""

    @abstractmethod
    def density(self, z: Values) -> Values:
        """Before truncation, as are the next two."""

    @abstractmethod
    def log_density(self, z: Values) -> Values: ...

    @abstractmethod
    def log_cdf(self, z: Values) -> Values: ...

    def log_value(self, function: Function, time: Values, mean: Values, sd: Values) -> Values:
        z, z0 = (time - mean) / sd, -mean / sd
        log_area = self.log_cdf(-z0)
        if function is Function.DENSITY:
            return self.log_density(z) - jnp.log(sd) - log_area
        if function is Function.SURVIVAL:
            return self.log_cdf(-z) - log_area
        high, low = (self.log_cdf(jnp.where(z0 < 0, *x)) for x in ((z, -z0), (z0, -z)))
        return high + jnp.log(-jnp.expm1(jnp.minimum(low - high, -1e-17))) - log_area

    def transform(
        self, harmonics: Harmonics, period: Columns, mean: Columns, sd: Columns
    ) -> Complex:
        sampled = self._sampled(harmonics, period, mean, sd)
        if not harmonics.is_exact:
            return sampled
        is_narrow = self._resolving_step(mean, sd) < period / harmonics.samples

        def mended() -> Complex:
            whole = self._untruncated(harmonics.at(period), mean, sd)
            return jax.tree.map(partial(jnp.where, is_narrow[..., None]), whole, sampled)

        with jax.named_scope("narrow"):
            return jax.lax.cond(longest(is_narrow.any()), mended, lambda: sampled)

    def _untruncated(self, s: Complex, mean: Columns, sd: Columns) -> Complex:
        def exp(x: Complex) -> Complex:
            return turned(x.im).times(jnp.exp(x.re))

        normals = exp((s * s).times(self.variances[:, None, None] * sd[:, None] ** 2 / 2))
        spread = jax.tree.map(lambda x: jnp.tensordot(self.shares, x, 1), normals)
        return spread * exp(s.times(-mean[..., None]))

    def _sampled(
        self, harmonics: Harmonics, period: Columns, mean: Columns, sd: Columns
    ) -> Complex:
        """From samples of the density. One that is narrower than their step is widened, and the
        added variance is divided out again."""
        count, damping, samples, is_exact = harmonics
        step, frequency = period / samples, harmonics.at(period).im
        wide = jnp.maximum(sd, step)
        spacing, z0 = materialize_on_cpu(jnp.broadcast_arrays(step / wide, -mean / wide))
        place = np.arange(samples, dtype=period.dtype)
        weights = _gregory_weights(samples, 7 if is_exact else 2) * np.exp(
            -damping * place / samples
        )
        weights = weights.astype(period.dtype)
        z = repeated(z0, samples) + repeated(spacing, samples) * place
        spectrum = jnp.fft.rfft(materialize_on_cpu(weights * self.density(z)))[..., :count]
        log_height = materialize_on_cpu(jnp.log(spacing) - self.log_cdf(-z0))
        added = float(self.shares @ self.variances) * (wide * wide - sd * sd) / 2
        size = jnp.exp(repeated(log_height, count) + repeated(added, count) * frequency**2)
        return materialize_on_cpu(Complex(spectrum.real, spectrum.imag).times(size))

    def onset(self, mean: Values, sd: Values) -> Values:
        return jnp.maximum(mean - 1.01 * self.far * sd, 0)

    def longest_step(self, mean: Values, sd: Values) -> Values:
        return jnp.where(mean > self.far * sd, jnp.inf, self._resolving_step(mean, sd))

    def _resolving_step(self, mean: Values, sd: Values) -> Values:
        z0 = -mean / sd
        at_cut = jnp.exp((self.log_density(z0) - self.log_cdf(-z0)) / 8)
        return sd / (1.5 + 8 * at_cut * (1 + jnp.maximum(z0, 0)))


class Normal(Bell):
    variances = shares = np.ones(1)
    far = 7.5

    def density(self, z: Values) -> Values:
        return jnp.exp(jnp.maximum(self.log_density(z), math.log(jnp.finfo(z.dtype).tiny) / 2))

    def log_density(self, z: Values) -> Values:
        return -(z * z + math.log(2 * math.pi)) / 2

    def log_cdf(self, z: Values) -> Values:
        lower, _ = log_normal_cdfs(z)
        return lower

    def at_share_later(self, share: Values, mean: Values, sd: Values) -> Values:
        return mean - sd * normal_below(mean / sd, share)


class Student(Bell):
    """With ten degrees of freedom, as in the R package ``rtmpt``."""

    variances = np.exp(np.arange(-2.25, 6.5, 0.25))
    shares = softmax(-5 * np.log(variances) - 5 / variances)  # inverse gamma
    far = 42.0
    _PEAK = math.gamma(5.5) / math.gamma(5) / math.sqrt(10 * math.pi)

    def density(self, z: Values) -> Values:
        inverse = 1 / (1 + jnp.minimum(z * z, 1e5) / 10)
        return self._PEAK * inverse**5 * jnp.sqrt(inverse)

    def log_density(self, z: Values) -> Values:
        return math.log(self._PEAK) - 5.5 * jnp.log1p(z * z / 10)

    def log_cdf(self, z: Values) -> Values:
        """(1 + z / sqrt(10 + z^2)) / 2 is Beta(5, 5), whose CDF is a binomial sum."""
        root = jnp.sqrt(10 + z * z)
        small = 5 / (root * (root + jnp.where(z < 0, -z, z)))
        terms = [math.comb(9, 5 + j) * small**j * (1 - small) ** (4 - j) for j in range(5)]
        log_tail = 5 * jnp.log(small) + jnp.log(total(terms))
        return jnp.where(z < 0, log_tail, jnp.log1p(-jnp.exp(log_tail)))

    def at_share_later(self, share: Values, mean: Values, sd: Values) -> Values:
        goal, z0 = jnp.log(share) + self.log_cdf(mean / sd), -mean / sd
        low = jnp.broadcast_to(jnp.arcsinh(z0), goal.shape)
        x = bisect(lambda x: self.log_cdf(-jnp.sinh(x)) < goal, low, jnp.maximum(low, 0) + 5)
        return mean + sd * jnp.sinh(x)
