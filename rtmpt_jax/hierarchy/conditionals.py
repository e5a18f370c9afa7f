"""Gibbs blocks for a likelihood that is a product over people and parameters."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rtmpt_jax.hierarchy.covariance import invert_lower, log_scale_prior
from rtmpt_jax.hierarchy.population import Design, Persons, Population, PopulationPrior
from rtmpt_kernels.fusion import stored

Terms = Callable[[Int[Array, "..."], Float[Array, "... person"]], Float[Array, "... person"]]
"""Parameter indices and each person's values of them -> each person's log-likelihood terms."""


def _noise(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "3 ..."]:
    return stored(jax.random.normal(key, (3, *shape)))


def _newton_step(noise: Array, log_density: Callable[[Array], Array], x: Array) -> Array:
    def expansion(x: Array) -> tuple[Array, Array, Array]:
        ones = jnp.ones_like(x)
        (value, slope), (_, bend) = jax.jvp(
            lambda y: jax.jvp(log_density, (y,), (ones,)), (x,), (ones,)
        )
        precision = jnp.maximum(jnp.abs(bend), 1e-2)
        return stored((value, x + slope / precision, precision))

    value, centre, precision = expansion(x)
    proposal = centre + noise[0] / jnp.sqrt(precision)
    new_value, new_centre, new_precision = expansion(proposal)
    back = (
        jnp.log(new_precision / precision) - new_precision * (x - new_centre) ** 2 + noise[0] ** 2
    )
    exponential = (noise[1] ** 2 + noise[2] ** 2) / 2
    return jnp.where(-exponential < new_value - value + back / 2, proposal, x)


def newton_metropolis(key: PRNGKeyArray, log_density: Callable[[Array], Array], x: Array) -> Array:
    """Update independent scalars, each proposed from its density's local Gaussian.

    For a Gaussian density that is an exact draw, and it is never rejected.
    """
    return _newton_step(_noise(key, x.shape), log_density, x)


def update_persons(
    key: PRNGKeyArray, terms: Terms, design: Design, state: Population
) -> Population:
    """Update one parameter after another, in all people at once."""
    root = invert_lower(state.factor)
    precision, mean = root.T @ root, state.mean @ design
    noise = _noise(key, state.person.shape)

    def update(j: Array, person: Persons) -> Persons:
        centre = person[j] - precision[j] @ (person - mean) / precision[j, j]

        def log_density(x: Array) -> Array:
            return terms(j, x) - precision[j, j] * (x - centre) ** 2 / 2

        return person.at[j].set(_newton_step(noise[:, j], log_density, person[j]))

    return state._replace(person=jax.lax.fori_loop(0, len(mean), update, state.person))


def carry_persons(
    key: PRNGKeyArray, terms: Terms, prior: PopulationPrior, design: Design, state: Population
) -> Population:
    """The non-centred block: update the means, then xi, with the unscaled effects held still."""
    mean_key, scale_key = jax.random.split(key)
    every = jnp.arange(len(state.xi))
    unscaled = (state.person - state.mean @ design) / state.xi[:, None]

    def by_mean(mean: Array) -> Array:
        person = mean @ design + state.xi[:, None] * unscaled
        return terms(every, person) @ design.T + prior.mean.log_density(mean)

    mean = newton_metropolis(mean_key, by_mean, state.mean)

    def by_scale(xi: Array) -> Array:
        likelihood = terms(every, mean @ design + xi[:, None] * unscaled).sum(1)
        return likelihood + log_scale_prior(prior.covariance, xi)

    # The folded prior is even in xi, and so is the rest once the sign goes into the effects.
    xi = newton_metropolis(scale_key, by_scale, state.xi)
    factor = (xi / state.xi)[:, None] * state.factor * jnp.sign(xi)
    return Population(mean, factor, jnp.abs(xi), mean @ design + xi[:, None] * unscaled)
