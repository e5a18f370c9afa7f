"""Gibbs blocks of the hierarchy. The centred one needs no likelihood, and serves HMC too."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rtmpt_jax.hierarchy.covariance import Members, invert_lower, log_scale_prior
from rtmpt_jax.hierarchy.effects import Effects
from rtmpt_jax.hierarchy.prior import Prior
from rtmpt_jax.hierarchy.state import State
from rtmpt_jax.hierarchy.structure import Membership, Structure
from rtmpt_kernels.fusion import materialize_on_cpu, total
from rtmpt_kernels.layout import PAD
from rtmpt_kernels.rows import add_rows

Rows = Float[Array, "row person"]
"""Link values."""
Coefficients = Int[Array | np.ndarray, "*coefficient"]

_OVERRELAXATION = 0.85  # a proposal goes this share of its old distance beyond the centre


class Factorised(NamedTuple):
    """A likelihood that is a product over people and rows of link values."""

    terms: Callable[[Int[Array, "..."], Float[Array, "... person"]], Float[Array, "... person"]]
    """Rows and each person's values in them -> each person's log-likelihood terms."""
    support: Int[np.ndarray, "row coefficient"]
    """The rows that each coefficient bears on,"""
    weight: Float[Array, "row coefficient person"]
    """and how much. It is 0 for padding."""

    def _support(self, chosen: Coefficients) -> tuple[Array, Array]:
        known = isinstance(chosen, np.ndarray)
        count = (self.support[:, chosen] != PAD).sum(0).max() if known else len(self.support)
        return jnp.asarray(self.support)[:count, chosen], self.weight[:count, chosen]

    def along(self, values: Rows, chosen: Coefficients) -> Callable[[Array], Array]:
        """The terms as a function of changes in coefficients that share no row."""
        rows, weight = self._support(chosen)
        real, base = (rows != PAD)[..., None], values[rows]
        return lambda change: total(jnp.where(real, self.terms(rows, base + weight * change), 0))

    def changed(self, values: Rows, chosen: Coefficients, change: Array) -> Rows:
        rows, weight = self._support(chosen)
        return values.at[rows].add(weight * change)

    def rounds(self, coefficients: Int[np.ndarray, " coefficient"]) -> list[np.ndarray]:
        """Places among these coefficients, in sets that share no row."""
        support = self.support[:, coefficients]
        rounds: list[list[int]] = []
        for place, column in enumerate(support.T):
            rows = np.setdiff1d(column, PAD)
            free = [places for places in rounds if not np.isin(support[:, places], rows).any()]
            if free:
                free[0].append(place)
            else:
                rounds.append([place])
        return [np.array(places) for places in rounds]


def _noise(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "3 ..."]:
    return materialize_on_cpu(jax.random.normal(key, (3, *shape)))


def _newton_step(noise: Array, log_density: Callable[[Array], Array], x: Array) -> Array:
    def expansion(x: Array) -> tuple[Array, Array, Array]:
        ones = jnp.ones_like(x)
        (value, slope), (_, bend) = jax.jvp(
            lambda y: jax.jvp(log_density, (y,), (ones,)), (x,), (ones,)
        )
        precision = jnp.maximum(jnp.abs(bend), 1e-2)
        centre = x + (1 + _OVERRELAXATION) * slope / precision
        return materialize_on_cpu((value, centre, precision / (1 - _OVERRELAXATION**2)))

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

    Proposals are overrelaxed (Adler 1981). For a Gaussian density they are never rejected.
    """
    return _newton_step(_noise(key, x.shape), log_density, x)


def given_effects(
    structure: Structure, key: PRNGKeyArray, prior: Prior, membership: Membership, state: State
) -> State:
    """The centred block: the people's means, and all covariances, with every level held still.

    The means are proposed as if their prior were flat, and their prior decides on acceptance.
    """
    mean_key, accept_key, *keys = jax.random.split(key, 2 + len(state.layers))
    means, people, size = np.array(structure.means_of_people), state.people, membership.sum(1)
    noise = people.factor @ jax.random.normal(mean_key, (len(means), len(size)))
    change = people.values @ membership.T / size + noise / jnp.sqrt(size)
    change = jnp.where((means != PAD)[:, None], change, 0)
    proposal = state.mean + add_rows(change, means, structure.coefficients)
    gain = (prior.mean.log_density(proposal) - prior.mean.log_density(state.mean)).sum(0)
    accepted = -jax.random.exponential(accept_key, gain.shape) < gain
    people = people._replace(values=people.values - jnp.where(accepted, change, 0) @ membership)
    layers = zip(
        structure.layers, keys, prior.covariances, state.with_people(people).layers, strict=True
    )
    return state._replace(
        mean=jnp.where(accepted, proposal, state.mean),
        layers=tuple(
            layer.redrawn(k, covariance, effects) for layer, k, covariance, effects in layers
        ),
    )


def update_people(
    structure: Structure, key: PRNGKeyArray, likelihood: Factorised, state: State, values: Rows
) -> State:
    """Update one effect after another, in all people at once."""
    people, means = state.people, jnp.array(structure.means_of_people)
    root = invert_lower(people.factor)
    precision, noise = root.T @ root, _noise(key, people.values.shape)

    def update(j: Array, carry: tuple[Members, Rows]) -> tuple[Members, Rows]:
        effects, values = carry
        gap, terms = precision[j] @ effects / precision[j, j], likelihood.along(values, means[j])

        def log_density(change: Array) -> Array:
            return terms(change) - precision[j, j] * (change + gap) ** 2 / 2

        change = _newton_step(noise[:, j], log_density, jnp.zeros_like(gap))
        return effects.at[j].add(change), likelihood.changed(values, means[j], change)

    effects, _ = jax.lax.fori_loop(0, len(means), update, (people.values, values))
    return state.with_people(people._replace(values=effects))


def carry_people(
    structure: Structure,
    key: PRNGKeyArray,
    likelihood: Factorised,
    prior: Prior,
    membership: Membership,
    state: State,
    values: Rows,
) -> State:
    """The non-centred block: update the means, then xi, with the unscaled effects held still."""
    mean_key, scale_key = jax.random.split(key)
    people, means = state.people, np.array(structure.means_of_people)
    mean, xi, unscaled = state.mean, people.xi, people.values / people.xi[:, None]
    mean_noise, scale_noise = _noise(mean_key, mean.shape), _noise(scale_key, xi.shape)
    is_independent = prior.mean.is_independent

    def new_means(chosen: np.ndarray, mean: Array, values: Rows) -> Array:
        terms, old = likelihood.along(values, chosen), mean[chosen]

        def log_density(new: Array) -> Array:
            if is_independent:
                log_prior = prior.mean._replace(
                    densities=prior.mean.densities[:, chosen]
                ).log_density(new)
            else:
                log_prior = prior.mean.log_density(mean.at[chosen].set(new)).sum(0)
            return terms((new - old) @ membership) @ membership.T + log_prior

        return _newton_step(mean_noise[:, chosen], log_density, old)

    def new_scales(chosen: np.ndarray, old: Array, values: Rows) -> Array:
        terms = likelihood.along(values, means[chosen])

        def log_density(new: Array) -> Array:
            log_prior = log_scale_prior(prior.covariances[0], new, chosen)
            return terms((new - old)[:, None] * unscaled[chosen]).sum(1) + log_prior

        return _newton_step(scale_noise[:, chosen], log_density, old)

    every = np.arange(len(mean))
    for chosen in likelihood.rounds(every) if is_independent else every[:, None]:
        new = new_means(chosen, mean, values)
        values = likelihood.changed(values, chosen, (new - mean[chosen]) @ membership)
        mean = mean.at[chosen].set(new)
    for chosen in likelihood.rounds(means):
        new = new_scales(chosen, xi[chosen], values)
        values = likelihood.changed(
            values, means[chosen], (new - xi[chosen])[:, None] * unscaled[chosen]
        )
        xi = xi.at[chosen].set(new)

    # The folded prior is even in xi, and so is the rest once the sign goes into the effects.
    factor = (xi / people.xi)[:, None] * people.factor * jnp.sign(xi)
    return state.with_people(Effects(factor, jnp.abs(xi), xi[:, None] * unscaled))._replace(
        mean=mean
    )
