"""Jumps between the separate modes of one person.

Someone's slow responses may be put down to one process or to another, with nothing in between. No
trajectory crosses that gap, and the population barely shows it. So some iterations offer to map
one of these modes onto the other.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from rtmpt_jax.target import Data, Jumping, Position, Proposal, Scalar
from rtmpt_kernels.fusion import each

CYCLE = 4  # iterations; each jump adds one offer to them, until every iteration has one


class Jumps(NamedTuple):
    """The first ``used`` are real. Each side is one of the person's modes."""

    used: Int[Array, ""]
    person: Int[Array, " jump"]
    centre: Float[Array, "jump side block"]
    scale: Float[Array, "jump side block"]
    slope: Float[Array, "jump side block"]
    """Of the person's log-likelihood about the centre, as is the negative curvature."""
    curvature: Float[Array, "jump side block"]


def side(centre: Float[Array, "side block"], scale: Array, values: Float[Array, " block"]) -> Array:
    """The one that these values of the person are nearer to."""
    return jnp.argmin((((values - centre) / scale.sum(0)) ** 2).sum(1))


def _gaussians(
    target: Jumping, position: Position, jump: tuple[Array, ...], data: Data
) -> tuple[Float[Array, "side block"], Float[Array, "side block block"]]:
    """Each side's likelihood times the prior that the others imply: means, roots of precisions."""
    person, centre, _, slope, curvature = jump
    expected, precision = target.person_prior(position, person, data)
    roots = each(jnp.linalg.cholesky, precision + jax.vmap(jnp.diag)(curvature))
    pulls = slope + (expected - centre) @ precision
    return centre + jnp.stack([cho_solve((roots[i], True), pulls[i]) for i in (0, 1)]), roots


def _propose(
    target: Jumping, key: PRNGKeyArray, position: Position, jump: tuple[Array, ...], data: Data
) -> Proposal:
    """The person is mapped from one side's Gaussian to the other's. Moving only what the sides
    disagree on would break the correlations that the others have settled on.

    It leads from the nearer side to the other, so it must end nearer to that one to be reversible.
    """
    person, centre, scale, *_ = jump
    current = target.people(position, data)[:, person]
    (means, roots), here = _gaussians(target, position, jump, data), side(centre, scale, current)
    moved = means[1 - here] + solve_triangular(
        roots[1 - here].T, (current - means[here]) @ roots[here]
    )
    stretch = jnp.diag(roots[here]) / jnp.diag(roots[1 - here])
    proposal, correction = target.move_person(key, position, person, moved - current, data)
    sound = (side(centre, scale, moved) != here) & jnp.isfinite(correction)
    correction = jnp.where(sound, correction + jnp.log(stretch).sum(), -jnp.inf)
    return Proposal(jnp.where(sound, proposal, position), correction)


def log_mass(
    target: Jumping,
    key: PRNGKeyArray,
    position: Position,
    jump: tuple[Array, ...],
    which: Int[Array, ""],
    data: Data,
) -> Scalar:
    """Laplace's estimate for one side, given the other people, up to a constant that both share."""
    person, centre, scale, *_ = jump
    means, roots = _gaussians(target, position, jump, data)
    change = means[which] - target.people(position, data)[:, person]
    moved, correction = target.move_person(key, position, person, change, data)
    estimate = target.log_density(moved, data) + correction - jnp.log(jnp.diag(roots[which])).sum()
    return jnp.where(side(centre, scale, means[which]) == which, estimate, -jnp.inf)


def is_due(jumps: Jumps, iteration: Int[Array, ""]) -> Bool[Array, ""]:
    """Offers fall on the same iterations in all chains, so that a batch can skip the others."""
    return iteration % CYCLE < jumps.used


def offer(
    target: Jumping,
    key: PRNGKeyArray,
    position: Position,
    jumps: Jumps,
    due: Bool[Array, ""],
    data: Data,
) -> Proposal:
    """One of the jumps. Unless it is due, it cannot be accepted."""
    pick_key, key = jax.random.split(key)
    pick = (jax.random.uniform(pick_key) * jumps.used).astype(int)
    jump = tuple(jnp.asarray(x)[pick] for x in jumps[1:])
    moved, correction = _propose(target, key, position, jump, data)
    return Proposal(jnp.where(due, moved, position), jnp.where(due, correction, -jnp.inf))
