"""Correlated effects about zero, of people or of items, and the coordinates that HMC sees.

These are non-centred: the SDs, the covariance's entries, and standardised effects.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, PRNGKeyArray

from rtmpt_jax.family import Scalar
from rtmpt_jax.hierarchy.covariance import Covariance, CovariancePrior, Matrix, Vector

_SD_KNEE = 0.1  # an SD's coordinate is linear above about this, and logarithmic below


class Effects(NamedTuple):
    factor: Matrix
    """The Cholesky factor of their covariance."""
    xi: Vector
    values: Float[Array, "parameter member"]

    @property
    def covariance(self) -> Matrix:
        return self.factor @ self.factor.T

    def absorbed(self, weights: Float[Array, "mean parameter member"]) -> Float[Array, " mean"]:
        """The means' coordinates include this share of the effects, so need not move with them."""
        return (weights * self.values).sum((1, 2))

    @classmethod
    def drawn(cls, key: PRNGKeyArray, factor: Matrix, xi: Vector, members: int) -> "Effects":
        return cls(factor, xi, factor @ jax.random.normal(key, (len(factor), members)))

    @classmethod
    def independent(cls, sd: Vector, prior: CovariancePrior, values: Array) -> "Effects":
        return cls(jnp.diag(sd), sd * jnp.sqrt(prior.df), values)


def spread(covariance: Matrix, transform: Matrix) -> tuple[Vector, Matrix]:
    """The SDs and correlations of ``transform @ effects``."""
    matrix = transform @ covariance @ transform.T
    sd = jnp.sqrt(jnp.diag(matrix))
    return sd, matrix / jnp.outer(sd, sd)


@dataclass(frozen=True)
class Layer:
    """A layer may be empty, as that of the items is in a model without them."""

    name: str
    blocks: tuple[int, ...]
    members: int
    units: tuple[float, ...]
    """The size of one unit of position for each parameter, which gives all like scales."""

    @cached_property
    def covariance(self) -> Covariance:
        return Covariance(self.blocks)

    @property
    def size(self) -> int:
        return len(self.units)

    @property
    def _names(self) -> tuple[str, str, str]:
        return f"{self.name}_sd", f"{self.name}_entries", f"{self.name}_z"

    @property
    def shapes(self) -> tuple[dict[str, tuple[int, ...]], ...]:
        """Of its three parts of a position: the SDs, the entries and the effects."""
        shapes = (self.size,), (self.covariance.entries,), (self.size, self.members)
        return tuple({name: shape} for name, shape in zip(self._names, shapes, strict=True))

    def unpack(self, prior: CovariancePrior, parts: dict[str, Array]) -> tuple[Effects, Scalar]:
        """The effects, and the log prior density of their coordinates."""
        raw_sd, entries, z = (parts[name] for name in self._names)
        if not self.size:
            return Effects(jnp.zeros((0, 0), z.dtype), raw_sd, z), raw_sd.sum()
        raw_sd = raw_sd / _SD_KNEE
        sd = jax.nn.softplus(raw_sd) * (_SD_KNEE * np.array(self.units, z.dtype))
        factor, xi, values, columns = self.covariance.unwhiten(sd, entries, z)
        log_prior = self.covariance.log_prior(prior, sd, entries, xi, columns)
        log_prior += jax.nn.log_sigmoid(raw_sd).sum() - (z**2).sum() / 2
        return Effects(factor, xi, values), log_prior

    def pack(self, effects: Effects) -> dict[str, Array]:
        if not self.size:
            return {}
        sd, entries = self.covariance.from_factor(effects.factor, effects.xi)
        sd = sd / (np.array(self.units) * _SD_KNEE)
        raw_sd = _SD_KNEE * (sd + jnp.log(-jnp.expm1(-sd)))
        z = solve_triangular(effects.factor, effects.values, lower=True)
        return dict(zip(self._names, (raw_sd, entries, z), strict=True))

    def redrawn(self, key: PRNGKeyArray, prior: CovariancePrior, effects: Effects) -> Effects:
        """A centred Gibbs step: a new covariance, with the effects held still."""
        if not self.size:
            return effects
        drawn = self.covariance.draw_given_effects(key, prior, effects.xi, effects.values)
        return Effects(*drawn, effects.values)

    def replaced(
        self,
        key: PRNGKeyArray,
        prior: CovariancePrior,
        parts: dict[str, Array],
        change: Float[Array, "parameter member"],
    ) -> tuple[dict[str, Array], Scalar]:
        """Changed effects with a covariance drawn to suit them, and the log Hastings ratio.

        The old covariance was drawn to suit the old effects, and would veto a large change. With
        this ratio, acceptance rests on the prior in which the covariance is integrated out.
        """
        (_, xi, values), log_prior = self.unpack(prior, parts)
        factor = self.covariance.draw_factor(key, prior, xi, values + change)
        moved = self.pack(Effects(factor, xi, values + change))
        before, after = (
            self.covariance.log_marginal(prior, xi, x) for x in (values, values + change)
        )
        return moved, after - before + log_prior - self.unpack(prior, moved)[1]

    def draw_prior(self, key: PRNGKeyArray, prior: CovariancePrior) -> tuple[Matrix, Vector]:
        if not self.size:
            return jnp.zeros((0, 0)), jnp.zeros(0)
        return self.covariance.draw_prior(key, prior)
