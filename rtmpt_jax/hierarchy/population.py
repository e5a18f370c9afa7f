"""States made without the likelihood: drawn from a population or the prior, or near a guess."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from rtmpt_jax.hierarchy.covariance import Matrix
from rtmpt_jax.hierarchy.effects import Effects
from rtmpt_jax.hierarchy.prior import Prior
from rtmpt_jax.hierarchy.state import State
from rtmpt_jax.hierarchy.structure import Membership, Structure
from rtmpt_jax.parameters.order import Means
from rtmpt_jax.parameters.people import Numbers, People

_UNUSED = 2**31  # a split that no draw's own counter comes near
_PEOPLES_SD, _OTHERS_SD = 0.3, 0.2  # the least at a start, in typical changes


class Population(NamedTuple):
    """A `Truth`, in the bases of the formulas."""

    mean: Means
    roots: tuple[Matrix, ...]
    """Of each layer's covariance."""
    laws: tuple[Numbers, ...]


class Streams(NamedTuple):
    """The splits of a key that lead to each part's random numbers.

    They are fixed, so that a seed gives the same data sets in every release.
    """

    mean: tuple[int, ...]
    people_covariance: tuple[int, ...]
    other_covariances: tuple[int, ...]
    law_population: tuple[int, ...]
    people: tuple[int, ...]
    others: tuple[int, ...]
    law_people: tuple[int, ...]


def draw_state(
    structure: Structure,
    streams: Streams,
    key: PRNGKeyArray,
    prior: Prior,
    population: Population | None,
    ceiling: People | None,
) -> State:
    """New people and other levels, from a population or else from the prior."""

    def key_at(splits: tuple[int, ...]) -> PRNGKeyArray:
        return reduce(jax.random.fold_in, splits, key)

    layers = []
    for number, layer in enumerate(structure.layers):
        if number == 0:
            of_covariance, of_effects = streams.people_covariance, streams.people
        else:
            further = () if number == 1 else (_UNUSED + number,)
            of_covariance, of_effects = (
                streams.other_covariances + further,
                streams.others + further,
            )
        if population is None:
            root, xi = layer.covariance.draw_prior(key_at(of_covariance), prior.covariances[number])
        else:
            root, xi = population.roots[number], jnp.ones(layer.size)
        layers.append(Effects.drawn(key_at(of_effects), root, xi, layer.members))
    keys = key_at(streams.law_population), key_at(streams.law_people)
    true_laws = [None] * len(structure.laws) if population is None else population.laws
    laws = tuple(
        law.draw(keys, numbers, true, structure.people.members, ceiling)
        for law, numbers, true in zip(structure.laws, prior.laws, true_laws, strict=True)
    )
    if population is None:
        return State(prior.mean.draw(key_at(streams.mean), structure.groups), tuple(layers), laws)
    return State(population.mean, tuple(layers), laws)


def state_near(
    structure: Structure,
    guesses: Sequence[People],
    prior: Prior,
    membership: Membership,
    ceiling: People | None,
) -> State:
    """With no slopes, and each person at the guess for each estimated parameter."""
    owners, located = np.array(structure.owners), np.array(structure.located)[:, None]
    by_person = jnp.stack(guesses)
    by_group = by_person @ (membership.T / membership.sum(1))
    mean, _ = jnp.split(jnp.where(located, by_group[owners], 0), [structure.coefficients])
    deviations = jnp.where(located, (by_person - by_group @ membership)[owners], 0)
    layers = []
    for number, layer in enumerate(structure.layers):
        is_people = number == 0
        none = jnp.zeros((layer.size, layer.members))
        effects = deviations[structure.coefficients :] if is_people else none
        least = (_PEOPLES_SD if is_people else _OTHERS_SD) * np.array(layer.typical_changes)
        sd = jnp.hypot(effects.std(1), least)
        layers.append(Effects.independent(sd, prior.covariances[number], effects))
    of_laws = [x for x, at in zip(guesses, structure.estimated, strict=True) if at.law is not None]
    laws = zip(structure.laws, prior.laws, of_laws, strict=True)
    return State(mean, tuple(layers), tuple(law.near(n, guess, ceiling) for law, n, guess in laws))
