"""A linear map that makes a hierarchical posterior roughly round.

The map is block triangular. Joint coordinates get a dense block. Each person gets a block from the
average curvature, and follows the joint coordinates by regression, which centres each effect as far
as the person's data call for. Curvature comes from differences of the force, so a few draws do.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from rtmpt_jax.family import Data, Family, Position, Scalar
from rtmpt_kernels.fusion import concatenate, each, materialized, matrix_vector, stored, total

METRIC_DRAWS = 320
_DIFFERENCE = 0.01
_LEAST_CURVATURE = 0.5  # half that of a standard normal prior
_MOST_DISAGREEMENT = 4.0


class Metric(NamedTuple):
    centre: Position
    joint: Float[Array, "joint+block*person joint"]
    """How the joint coordinates move, and then how the people follow them."""
    loose: Float[Array, " loose"]
    blocks: Float[Array, "block block person"]
    """Symmetric."""
    log_volume: Scalar

    def _parts(self, vector: Position) -> list[Array]:
        size = self.joint.shape[1]
        return jnp.split(vector, [size, size + len(self.loose)])

    def _within_people(self, vector: Float[Array, " block*person"]) -> Array:
        rows = zip(self.blocks, vector.reshape(self.blocks.shape[1:]), strict=True)
        return stored(total([block * row for block, row in rows])).ravel()

    def colour(self, white: Position) -> Position:
        """A displacement in round coordinates, as a displacement of the position."""
        head, loose, person = self._parts(white)
        head, following = jnp.split(matrix_vector(self.joint, head), [len(head)])
        return jnp.concatenate([head, self.loose * loose, following + self._within_people(person)])

    def pull_back(self, force: Position) -> Position:
        """The transpose of `colour`."""
        head, loose, person = self._parts(force)
        head = concatenate([head, person]) @ self.joint
        return concatenate([head, self.loose * loose, self._within_people(person)])

    def whiten(self, displacement: Position) -> Position:
        """The inverse of `colour`."""
        head, loose, person = self._parts(displacement)
        dense, following = jnp.split(self.joint.astype(displacement.dtype), [len(head)])
        head = jnp.linalg.solve(dense, head)
        blocks = each(jnp.linalg.inv, self.blocks.T.astype(displacement.dtype)).T
        person = self._replace(blocks=blocks)._within_people(person - following @ head)
        return jnp.concatenate([head, loose / self.loose, person])


def _probe(
    family: Family, draws: Float[Array, "draw coordinate"], probes: Int[Array, ""], data: Data
) -> tuple[Float[Array, "draw coordinate"], Float[Array, "direction coordinate"]]:
    """The force at each draw, and rows of the negative Hessian averaged over some of them.

    There is a row for each joint coordinate, and one for each block coordinate moved in all people
    at once.
    """
    sizes = family.dimensions
    rows = sizes.joint + sizes.block
    row_of = jnp.concatenate(
        [
            jnp.arange(sizes.joint),
            jnp.full(sizes.loose, -1),
            jnp.repeat(sizes.joint + jnp.arange(sizes.block), sizes.persons),
        ]
    )

    directions = row_of == jnp.arange(rows)[:, None]
    plain_turns = -(-len(draws) // rows)

    def force(position: Position) -> Position:
        value = materialized(family.force(materialized(position), data))
        return jnp.where(jnp.isfinite(value), value, 0)

    def turn(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        """Of ``rows`` forces: at the draws first, then about each probe, so it compiles once."""
        forces, sums = carry
        probe, own = number - plain_turns, number * rows + jnp.arange(rows)
        place, step = probe * (len(draws) // probes), _DIFFERENCE * (1 - 2 * (probe % 2))
        found = each(force, jnp.where(probe < 0, draws[own], draws[place] + step * directions))
        sums += jnp.where(probe < 0, 0, (forces[place] - found) / step)
        return forces.at[own].set(found, mode="drop"), sums

    start = jnp.zeros_like(draws), jnp.zeros((rows, sizes.size))
    with jax.named_scope("probes"):
        forces, sums = jax.lax.fori_loop(0, plain_turns + probes, turn, start)
    return forces, sums / probes


def _compose(vectors: Array, values: Array) -> Array:
    return (vectors * values[..., None, :]) @ jnp.swapaxes(vectors, -1, -2)


def estimate_metric(
    family: Family,
    draws: Float[Array, "draw coordinate"],
    distinct: Scalar,
    probes: Int[Array, ""],
    data: Data,
) -> tuple[Metric, Scalar]:
    """A metric, and the largest posterior SD that it leaves among the joint coordinates.

    Of the ``draws``, ``distinct`` differ, and the curvature is measured at ``probes``.
    """
    _, _, joint, loose, block, persons, entries = family.dimensions
    draws = draws.astype(float)
    forces, curvature = _probe(family, draws, probes, data)
    by_person = curvature[:, joint + loose :].reshape(-1, block, persons)

    values, vectors = each(jnp.linalg.eigh, by_person[joint:].T)
    values = jnp.maximum(values, _LEAST_CURVATURE)
    follow = -jnp.einsum("pij,gjp->ipg", _compose(vectors, 1 / values), by_person[:joint])
    follow = follow.reshape(-1, joint)

    # Elsewhere the variance is the geometric mean of the draws' and of the inverse of the force's:
    # the first says how far there is to go, the second how small a step must be.
    stiffness = (forces[:, joint : joint + loose] ** 2).mean(0) + 0.1
    spread = jnp.maximum(draws[:, joint : joint + loose].var(0), 1 / stiffness)
    loose_scale = (spread / stiffness) ** 0.25
    # A covariance's entries stiffen in places, the more so the further the two disagree, and would
    # set the step size for all. They can afford short steps, since interweaving redraws them.
    timid = stiffness**-0.5 * jnp.minimum(spread * stiffness, _MOST_DISAGREEMENT) ** -0.25
    loose_scale = jnp.where(jnp.arange(loose) < entries, timid, loose_scale)

    def shrunk(rows: Array) -> Array:
        matrix, weight = rows.T @ rows / len(rows), joint / (joint + distinct)
        return (1 - weight) * matrix + weight * jnp.diag(jnp.diag(matrix) + 1e-10)

    root = jnp.linalg.cholesky(shrunk(forces[:, :joint] + forces[:, joint + loose :] @ follow))
    centre = draws.mean(0)
    ratio, axes = jnp.linalg.eigh(root.T @ shrunk((draws - centre)[:, :joint]) @ root)
    stretch = jnp.maximum(ratio, 1) ** 0.25
    dense = jax.scipy.linalg.solve_triangular(root.T, axes * stretch)
    log_volume = jnp.log(stretch / jnp.diag(root)).sum() + jnp.log(loose_scale).sum()
    metric = Metric(
        centre=centre,
        joint=jnp.concatenate([dense, follow @ dense]).astype(jnp.float32),
        loose=loose_scale.astype(jnp.float32),
        blocks=_compose(vectors, values**-0.5).T.astype(jnp.float32),
        log_volume=log_volume - jnp.log(values).sum() / 2,
    )
    return metric, stretch.max()
