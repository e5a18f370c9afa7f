"""Inequalities among the population's means, as a cut through their prior."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from rtmpt_jax.target import Scalar

Means = Float[Array, "coefficient group"]
_KNEE = 0.1  # a gap's coordinate is linear above about this, and logarithmic below
_ROUNDING = 1e-6


class Order(NamedTuple):
    """In each group, some gaps must be positive. They are linear in the means, and independent."""

    weights: Float[Array, "gap coefficient"]
    offset: Float[Array, "gap 1"]
    inverse: Float[Array, "coefficient gap"]
    """A change of the means that widens one gap by 1, and leaves the others."""
    log_mass: Scalar
    """The share of the uncut prior in which they are positive."""
    is_cut: Bool[Array, " combination"]
    """Those of the prior's independent variates that the gaps depend on,"""
    draws: Float[Array, "draw combination"]
    """and many draws of them from the cut prior."""

    def _gaps(self, mean: Means) -> Float[Array, "gap group"]:
        return self.weights @ mean + self.offset

    def log_factor(self, mean: Means) -> Float[Array, " group"]:
        """From the uncut prior's density to the cut one's."""
        return jnp.where((self._gaps(mean) > -_ROUNDING).all(0), -self.log_mass, -jnp.inf)

    def imposed(self, free: Means) -> tuple[Means, Scalar]:
        """Means in order from any coordinates, and the log Jacobian."""
        raw = self._gaps(free) / _KNEE
        mean = free + self.inverse @ (_KNEE * jax.nn.softplus(-raw))
        return mean, jax.nn.log_sigmoid(raw).sum()

    def released(self, mean: Means) -> Means:
        """The inverse of `imposed`. A gap that is not positive, as at a start, becomes small."""
        gaps = self._gaps(mean)
        positive = jnp.where(gaps > 0, gaps, _KNEE)
        raw = positive + _KNEE * jnp.log(-jnp.expm1(-positive / _KNEE))
        return mean + self.inverse @ (raw - gaps)
