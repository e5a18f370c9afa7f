"""Person parameters as design-matrix means plus correlated effects (Equations 5 and 6)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from rtmpt_jax.hierarchy.covariance import Covariance, CovariancePrior, Matrix, Vector

Means = Float[Array, "coefficient group"]
Persons = Float[Array, "coefficient person"]
Design = Float[Array, "group person"]


class MeanPrior(NamedTuple):
    """Each mean is normal, flat-topped, or the log of a gamma variate. Unused fields are zero."""

    location: Vector
    precision: Vector
    shape: Vector
    rate: Vector
    quartic: Vector
    """A flat-topped log density is minus this times the fourth power of the distance."""

    def log_density(self, mean: Means) -> Means:
        location, precision, shape, rate, quartic = (field[:, None] for field in self)
        square = (mean - location) ** 2
        return shape * mean - rate * jnp.exp(mean) - square * (precision / 2 + quartic * square)

    def draw(self, key: PRNGKeyArray, groups: int) -> Means:
        normal_key, gamma_key = jax.random.split(key)
        size, is_gamma, is_flat = (groups, len(self.shape)), self.shape > 0, self.quartic > 0
        z = jax.random.normal(normal_key, size)
        shape = jnp.select([is_gamma, is_flat], [self.shape, 0.25], 1)
        log_gamma = jax.random.loggamma(gamma_key, shape, size)
        flat = jnp.sign(z) * (jnp.exp(log_gamma) / self.quartic) ** 0.25
        about_location = self.location + jnp.where(is_flat, flat, z / jnp.sqrt(self.precision))
        return jnp.where(is_gamma, log_gamma - jnp.log(self.rate), about_location).T


class PopulationPrior(NamedTuple):
    mean: MeanPrior
    covariance: CovariancePrior


class Population(NamedTuple):
    """The layer in its centred form, on the link scales.

    The first coefficients vary across people. Any further ones are the same for a whole group.
    """

    mean: Means
    factor: Matrix
    """The Cholesky factor of the person effects' covariance."""
    xi: Vector
    person: Persons

    def effects(self, design: Design) -> Persons:
        return self.person - self.mean[: len(self.person)] @ design

    def coefficients(self, design: Design) -> Persons:
        return jnp.concatenate([self.person, self.mean[len(self.person) :] @ design])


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
    size, varying = design.sum(1), len(state.person)
    noise = state.factor @ jax.random.normal(mean_key, (varying, len(design)))
    proposal = state.mean.at[:varying].set(state.person @ design.T / size + noise / jnp.sqrt(size))
    gain = (prior.mean.log_density(proposal) - prior.mean.log_density(state.mean)).sum(0)
    mean = jnp.where(-jax.random.exponential(accept_key, gain.shape) < gain, proposal, state.mean)
    state = state._replace(mean=mean)
    factor, xi = covariance.draw_given_effects(
        covariance_key, prior.covariance, state.xi, state.effects(design)
    )
    return state._replace(factor=factor, xi=xi)
