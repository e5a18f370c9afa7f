"""Correlated effects about zero, of people, items or other levels, and their coordinates.

These are non-centred: the SDs, the covariance's entries, and standardised effects.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, PRNGKeyArray

from rtmpt_jax.hierarchy.covariance import (
    Covariance,
    CovariancePrior,
    Entries,
    Matrix,
    Members,
    Vector,
)
from rtmpt_jax.target import Scalar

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
        return weights.reshape(len(weights), -1) @ self.values.ravel()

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


class Coordinates(NamedTuple):
    """A layer's part of a position."""

    sd: Vector
    entries: Entries
    z: Members


@dataclass(frozen=True)
class Layer:
    """The effects of one grouping factor. Its members are the factor's levels."""

    name: str
    blocks: tuple[int, ...]
    members: int
    typical_changes: tuple[float, ...]
    """The size of one unit of position for each parameter, which gives all like scales."""

    @cached_property
    def covariance(self) -> Covariance:
        return Covariance(self.blocks)

    @property
    def size(self) -> int:
        return len(self.typical_changes)

    def unpack(self, prior: CovariancePrior, coordinates: Coordinates) -> tuple[Effects, Scalar]:
        """The effects, and the log prior density of their coordinates."""
        raw_sd, entries, z = coordinates
        sd = self.sd(raw_sd)
        factor, xi, values, columns = self.covariance.unwhiten(sd, entries, z)
        log_prior = self.covariance.log_prior(prior, sd, entries, xi, columns)
        log_prior += self.log_jacobian(raw_sd)
        log_prior -= ((z**2).sum() + z.size * math.log(2 * math.pi)) / 2
        return Effects(factor, xi, values), log_prior

    def sd(self, raw_sd: Vector) -> Vector:
        scale = _SD_KNEE * np.array(self.typical_changes, raw_sd.dtype)
        return jax.nn.softplus(raw_sd / _SD_KNEE) * scale

    def log_jacobian(self, raw_sd: Vector) -> Scalar:
        of_units = float(np.log(self.typical_changes).sum())
        return jax.nn.log_sigmoid(raw_sd / _SD_KNEE).sum() + of_units

    def pack(self, effects: Effects) -> Coordinates:
        sd, entries = self.covariance.from_factor(effects.factor, effects.xi)
        sd = sd / (np.array(self.typical_changes) * _SD_KNEE)
        raw_sd = _SD_KNEE * (sd + jnp.log(-jnp.expm1(-sd)))
        z = solve_triangular(effects.factor, effects.values, lower=True)
        return Coordinates(raw_sd, entries, z)

    def redrawn(self, key: PRNGKeyArray, prior: CovariancePrior, effects: Effects) -> Effects:
        """A centred Gibbs step: a new covariance, with the effects held still."""
        drawn = self.covariance.draw_given_effects(key, prior, *effects)
        return Effects(*drawn, effects.values)

    def replaced(
        self,
        key: PRNGKeyArray,
        prior: CovariancePrior,
        coordinates: Coordinates,
        change: Float[Array, "parameter member"],
    ) -> tuple[Coordinates, Scalar]:
        """Changed effects with a covariance drawn to suit them, and the log Hastings ratio.

        The old covariance was drawn to suit the old effects, and would veto a large change. With
        this ratio, acceptance rests on the prior in which the covariance is integrated out.
        """
        (old_factor, xi, values), log_prior = self.unpack(prior, coordinates)
        factor = self.covariance.draw_factor(key, prior, xi, values + change)
        moved = self.pack(Effects(factor, xi, values + change))
        before, after = (
            self.covariance.log_marginal(prior, xi, x) + self.covariance.log_weight(prior, root)
            for root, x in ((old_factor, values), (factor, values + change))
        )
        _, new_log_prior = self.unpack(prior, moved)
        return moved, after - before + log_prior - new_log_prior
