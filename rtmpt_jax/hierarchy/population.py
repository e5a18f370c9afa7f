"""Person parameters as design-matrix means plus correlated effects (Equations 5 and 6)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from rtmpt_jax.hierarchy.covariance import Covariance, CovariancePrior, Matrix, Vector

Means = Float[Array, "parameter group"]
Persons = Float[Array, "parameter person"]
Design = Float[Array, "group person"]


class MeanPrior(NamedTuple):
    """Each mean is normal, or the log of a gamma variate. The unused pair of fields is zero."""

    location: Vector
    precision: Vector
    shape: Vector
    rate: Vector

    @property
    def is_normal(self) -> Bool[Array, " parameter"]:
        return self.precision > 0

    def log_density(self, mean: Means) -> Means:
        location, precision, shape, rate = (field[:, None] for field in self)
        return shape * mean - rate * jnp.exp(mean) - precision * (mean - location) ** 2 / 2

    def draw(self, key: PRNGKeyArray, groups: int) -> Means:
        normal_key, gamma_key = jax.random.split(key)
        size = (groups, len(self.shape))
        normal = self.location + jax.random.normal(normal_key, size) / jnp.sqrt(self.precision)
        shape = jnp.where(self.is_normal, 1, self.shape)
        log_gamma = jax.random.loggamma(gamma_key, shape, size) - jnp.log(self.rate)
        return jnp.where(self.is_normal, normal, log_gamma).T


class PopulationPrior(NamedTuple):
    mean: MeanPrior
    covariance: CovariancePrior


class Population(NamedTuple):
    """The layer in its centred form, on the link scales."""

    mean: Means
    factor: Matrix
    """The Cholesky factor of the person effects' covariance."""
    xi: Vector
    person: Persons

    def standardised(self, design: Design) -> Persons:
        return solve_triangular(self.factor, self.person - self.mean @ design, lower=True)


def draw_given_persons(
    key: PRNGKeyArray,
    covariance: Covariance,
    prior: PopulationPrior,
    design: Design,
    state: Population,
) -> Population:
    """The centred Gibbs block: group means, the covariance and xi, with every person held still.

    The means are proposed as if their prior were flat, and their prior decides on acceptance.
    """
    mean_key, accept_key, covariance_key = jax.random.split(key, 3)
    size = design.sum(1)
    noise = state.factor @ jax.random.normal(mean_key, state.mean.shape)
    proposal = state.person @ design.T / size + noise / jnp.sqrt(size)
    gain = (prior.mean.log_density(proposal) - prior.mean.log_density(state.mean)).sum(0)
    mean = jnp.where(-jax.random.exponential(accept_key, gain.shape) < gain, proposal, state.mean)
    factor, xi = covariance.draw_given_effects(
        covariance_key, prior.covariance, state.xi, state.person - mean @ design
    )
    return Population(mean, factor, xi, state.person)
