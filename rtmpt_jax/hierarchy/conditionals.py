"""Gibbs blocks for a likelihood that is a product over people and slots."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rtmpt_jax.hierarchy.covariance import invert_lower, log_scale_prior
from rtmpt_jax.hierarchy.population import Design, Persons, Population, PopulationPrior
from rtmpt_kernels.fusion import stored, total
from rtmpt_kernels.layout import PAD

Slots = Float[Array, "slot person"]
Rows = Int[Array | np.ndarray, "*row"]


class Likelihood(NamedTuple):
    """Each slot holds one value for each person, which is linear in the person's coefficients."""

    terms: Callable[[Int[Array, "..."], Float[Array, "... person"]], Float[Array, "... person"]]
    """Slots and each person's values in them -> each person's log-likelihood terms."""
    support: Int[np.ndarray, "reach coefficient"]
    """The slots that each coefficient bears on,"""
    weight: Float[Array, "reach coefficient person"]
    """and how much. It is 0 for padding."""

    def _reach(self, rows: Rows) -> tuple[Array, Array]:
        known = isinstance(rows, np.ndarray)
        reach = (self.support[:, rows] != PAD).sum(0).max() if known else len(self.support)
        return jnp.asarray(self.support)[:reach, rows], self.weight[:reach, rows]

    def along(self, values: Slots, rows: Rows) -> Callable[[Array], Array]:
        """The terms as a function of changes in coefficients that share no slot."""
        slots, weight = self._reach(rows)
        real, base = (slots != PAD)[..., None], values[slots]
        return lambda change: total(jnp.where(real, self.terms(slots, base + weight * change), 0))

    def changed(self, values: Slots, rows: Rows, change: Array) -> Slots:
        slots, weight = self._reach(rows)
        return values.at[slots].add(weight * change)

    def rounds(self, count: int) -> list[Int[np.ndarray, " row"]]:
        """The first ``count`` coefficients, in sets that share no slot."""
        rounds: list[list[int]] = []
        for row in range(count):
            own = np.setdiff1d(self.support[:, row], PAD)
            free = [rows for rows in rounds if not np.isin(self.support[:, rows], own).any()]
            if free:
                free[0].append(row)
            else:
                rounds.append([row])
        return [np.array(rows) for rows in rounds]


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
    key: PRNGKeyArray, likelihood: Likelihood, design: Design, state: Population, values: Slots
) -> tuple[Population, Slots]:
    """Update one coefficient after another, in all people at once."""
    root = invert_lower(state.factor)
    precision, mean = root.T @ root, state.mean[: len(root)] @ design
    noise = _noise(key, state.person.shape)

    def update(j: Array, carry: tuple[Persons, Slots]) -> tuple[Persons, Slots]:
        person, values = carry
        gap, terms = precision[j] @ (person - mean) / precision[j, j], likelihood.along(values, j)

        def log_density(change: Array) -> Array:
            return terms(change) - precision[j, j] * (change + gap) ** 2 / 2

        change = _newton_step(noise[:, j], log_density, jnp.zeros_like(gap))
        return person.at[j].add(change), likelihood.changed(values, j, change)

    person, values = jax.lax.fori_loop(0, len(mean), update, (state.person, values))
    return state._replace(person=person), values


def carry_persons(
    key: PRNGKeyArray,
    likelihood: Likelihood,
    prior: PopulationPrior,
    design: Design,
    state: Population,
    values: Slots,
) -> Population:
    """The non-centred block: update the means, then xi, with the unscaled effects held still."""
    mean_key, scale_key = jax.random.split(key)
    mean, xi, unscaled = state.mean, state.xi, state.effects(design) / state.xi[:, None]
    mean_noise, scale_noise = _noise(mean_key, mean.shape), _noise(scale_key, xi.shape)

    def new_means(rows: Rows, old: Array, values: Slots) -> Array:
        terms, own = likelihood.along(values, rows), jax.tree.map(lambda x: x[rows], prior.mean)
        return _newton_step(
            mean_noise[:, rows],
            lambda new: terms((new - old) @ design) @ design.T + own.log_density(new),
            old,
        )

    def new_scales(rows: Rows, old: Array, values: Slots) -> Array:
        terms = likelihood.along(values, rows)
        own = jax.tree.map(lambda x: x[rows], prior.covariance)
        return _newton_step(
            scale_noise[:, rows],
            lambda new: (
                terms((new - old)[:, None] * unscaled[rows]).sum(1) + log_scale_prior(own, new)
            ),
            old,
        )

    for rows in likelihood.rounds(len(mean)):
        new = new_means(rows, mean[rows], values)
        values = likelihood.changed(values, rows, (new - mean[rows]) @ design)
        mean = mean.at[rows].set(new)
    for rows in likelihood.rounds(len(xi)):
        new = new_scales(rows, xi[rows], values)
        values = likelihood.changed(values, rows, (new - xi[rows])[:, None] * unscaled[rows])
        xi = xi.at[rows].set(new)

    # The folded prior is even in xi, and so is the rest once the sign goes into the effects.
    factor = (xi / state.xi)[:, None] * state.factor * jnp.sign(xi)
    return Population(mean, factor, jnp.abs(xi), mean[: len(xi)] @ design + xi[:, None] * unscaled)
