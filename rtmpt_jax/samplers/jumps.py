"""Jumps between the separate modes of one person.

Someone's slow responses may be put down to one process or to another, with nothing in between. No
trajectory crosses that gap, and the population barely shows it. So wherever two starts or chains
disagree about a person, some iterations offer to map one view of that person onto the other.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc.proposal import safe_energy_diff, static_binomial_sampling
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rtmpt_jax.family import Data, Jumping, Position, Scalar

MOST_JUMPS = 16
_URGENT = 13
_LEAST_WAIT = 6  # iterations between two offers of one jump, on average

Views = Float[np.ndarray, "history 2 block person"]  # means and SDs


class Jumps(NamedTuple):
    """The first ``used`` are real."""

    used: Int[Array, ""]
    person: Int[Array, " jump"]
    centre: Float[Array, "jump side block"]
    scale: Float[Array, "jump side block"]


def view(
    family: Jumping, draws: Float[Array, "draw coordinate"], data: Data
) -> Float[Array, "2 block person"]:
    people = jax.lax.map(lambda draw: family.people(draw.astype(float), data), draws)
    return jnp.stack([people.mean(0), people.std(0)])


def _disagreements(views: Views, apart: float) -> list[tuple[float, int, np.ndarray, np.ndarray]]:
    """The gap, person, centres and scales of each pair of distinct views of one person."""
    mean, sd = views[:, 0], views[:, 1] + 1e-6
    difference = mean[:, None] - mean
    shared = np.median(difference, axis=-1, keepdims=True)  # that is about the population
    gap = np.minimum(np.abs(difference), np.abs(difference - shared)) / (sd[:, None] + sd)
    widest, found = gap.max(2), []
    for person in np.flatnonzero((widest > apart).any((0, 1))):
        distinct: list[int] = []
        for own in range(len(views)):
            if (widest[own, distinct, person] > apart).all():
                for other in distinct:
                    # Moving the rest by their noise would be vetoed wherever people hardly differ.
                    moves = gap[own, other, :, person] > apart
                    pairs = (x[[own, other], :, person] for x in (mean, sd))
                    centre, scale = (np.where(moves, pair, pair.mean(0)) for pair in pairs)
                    found.append((widest[own, other, person], int(person), centre, scale))
                distinct.append(own)
    return found


def between(views: Views, apart: float, known: Jumps | None, urgent: bool = False) -> Jumps:
    """For the widest disagreements, and then the ``known`` jumps.

    Views disagree if some parameter's means lie ``apart`` times the sum of its SDs apart.
    ``urgent`` ones have kept a run from converging, and fill most of the table, the widest most.
    """
    found = sorted(_disagreements(views, apart), key=lambda row: -row[0])
    if urgent and found:
        ends = np.cumsum([gap**2 for gap, *_ in found])
        picks = np.searchsorted(ends / ends[-1], (np.arange(_URGENT) + 0.5) / _URGENT)
        found = [found[pick] for pick in picks]
    rows: list[Any] = [row[1:] for row in found]
    if known is not None:
        rows += list(zip(*known[1:], strict=True))[: int(known.used)]
    blank = np.ones((2, views.shape[2]))
    padded = [*rows, *[(np.int64(0), blank, blank)] * MOST_JUMPS][:MOST_JUMPS]
    parts: Any = np.int64(min(len(rows), MOST_JUMPS)), *map(np.array, zip(*padded, strict=True))
    return Jumps(*parts)


def _propose(
    family: Jumping, key: PRNGKeyArray, position: Position, jump: tuple[Array, ...], data: Data
) -> tuple[Position, Scalar]:
    """A proposal, and what Metropolis-Hastings adds to its gain in log density.

    It leads from the nearer side to the other, so it must end nearer to that one to be reversible.
    """
    person, centre, scale = jump

    def side(values: Float[Array, " block"]) -> Int[Array, ""]:
        return jnp.argmin((((values - centre) / scale.sum(0)) ** 2).sum(1))

    people = family.people(position, data)
    here = side(people[:, person])
    stretch = scale[1 - here] / scale[here]
    moved = centre[1 - here] + stretch * (people[:, person] - centre[here])
    proposal, correction = family.with_people(key, position, people.at[:, person].set(moved), data)
    sound = (side(moved) != here) & jnp.isfinite(correction)
    correction = jnp.where(sound, correction + jnp.log(stretch).sum(), -jnp.inf)
    return jnp.where(sound, proposal, position), correction


def attempt(
    family: Jumping,
    key: PRNGKeyArray,
    position: Position,
    log_density: Scalar,
    jumps: Jumps,
    data: Data,
) -> tuple[Position, Scalar]:
    """Perhaps offer one of the jumps, and perhaps take it. Each offer costs one exact density."""
    pick_key, key, accept_key = jax.random.split(key, 3)
    pick = jax.random.randint(pick_key, (), 0, jnp.maximum(jumps.used, _LEAST_WAIT))

    def offer() -> tuple[Position, Scalar]:
        jump = tuple(jnp.asarray(x)[pick] for x in jumps[1:])
        moved, correction = _propose(family, key, position, jump, data)
        new = moved, family.log_density(moved, data)
        surplus = safe_energy_diff(-log_density, -correction - new[1])
        return static_binomial_sampling(accept_key, surplus, (position, log_density), new)[0]

    return jax.lax.cond(pick < jumps.used, offer, lambda: (position, log_density))
