"""A linear map that makes a hierarchical posterior roughly a standard normal.

The map is block triangular. The dense coordinates share one block. Each person gets one from the
average curvature, and follows the dense coordinates by regression, which centres each effect as far
as the person's data call for. Curvature comes from differences of the gradient, so a few draws do.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from rtmpt_jax.target import Data, Position, Scalar, Target
from rtmpt_kernels.fusion import (
    concatenate,
    each,
    materialize,
    materialize_on_cpu,
    matrix_vector,
    total,
)

METRIC_DRAWS = 320
_DIFFERENCE = 0.01
_LEAST_CURVATURE = 0.5  # half that of a standard normal prior
_MOST_DISAGREEMENT = 4.0


class Metric(NamedTuple):
    centre: Position
    dense: Float[Array, "dense+block*person dense"]
    """How the dense coordinates move, and then how the people follow them."""
    diagonal: Float[Array, " diagonal"]
    blocks: Float[Array, "block block person"]
    """Symmetric."""
    log_volume: Scalar

    def _parts(self, vector: Position) -> list[Array]:
        size = self.dense.shape[1]
        return jnp.split(vector, [size, size + len(self.diagonal)])

    def _within_people(self, vector: Float[Array, " block*person"]) -> Array:
        rows = zip(self.blocks, vector.reshape(self.blocks.shape[1:]), strict=True)
        return materialize_on_cpu(total([block * row for block, row in rows])).ravel()

    def unwhiten(self, whitened: Position) -> Position:
        """A displacement in whitened coordinates, as a displacement of the position."""
        head, diagonal, person = self._parts(whitened)
        head, following = jnp.split(matrix_vector(self.dense, head), [len(head)])
        return jnp.concatenate(
            [head, self.diagonal * diagonal, following + self._within_people(person)]
        )

    def pull_back(self, gradient: Position) -> Position:
        """The transpose of `unwhiten`."""
        head, diagonal, person = self._parts(gradient)
        head = concatenate([head, person]) @ self.dense
        return concatenate([head, self.diagonal * diagonal, self._within_people(person)])

    def whiten(self, displacement: Position) -> Position:
        """The inverse of `unwhiten`."""
        head, diagonal, person = self._parts(displacement)
        square, following = jnp.split(self.dense.astype(displacement.dtype), [len(head)])
        head = jnp.linalg.solve(square, head)
        blocks = each(jnp.linalg.inv, self.blocks.T.astype(displacement.dtype)).T
        person = self._replace(blocks=blocks)._within_people(person - following @ head)
        return jnp.concatenate([head, diagonal / self.diagonal, person])


def _probe(
    target: Target, draws: Float[Array, "draw coordinate"], probes: Int[Array, ""], data: Data
) -> tuple[Float[Array, "draw coordinate"], Float[Array, "direction coordinate"]]:
    """The gradient at each draw, and rows of the negative Hessian averaged over some of them.

    There is a row for each dense coordinate, and one for each block coordinate moved in all people
    at once.
    """
    sizes = target.dimensions
    rows = sizes.dense + sizes.block
    row_of = jnp.concatenate(
        [
            jnp.arange(sizes.dense),
            jnp.full(sizes.diagonal, -1),
            jnp.repeat(sizes.dense + jnp.arange(sizes.block), sizes.persons),
        ]
    )

    directions = row_of == jnp.arange(rows)[:, None]
    plain_turns = -(-len(draws) // rows)

    def gradient(position: Position) -> Position:
        value = materialize(target.approximate_gradient(materialize(position), data))
        return jnp.where(jnp.isfinite(value), value, 0)

    def turn(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        """Of ``rows`` gradients: at the draws first, then about each probe, so it compiles once."""
        gradients, sums = carry
        probe, places = number - plain_turns, number * rows + jnp.arange(rows)
        place, step = probe * (len(draws) // probes), _DIFFERENCE * (1 - 2 * (probe % 2))
        found = each(
            gradient, jnp.where(probe < 0, draws[places], draws[place] + step * directions)
        )
        sums += jnp.where(probe < 0, 0, (gradients[place] - found) / step)
        return gradients.at[places].set(found, mode="drop"), sums

    start = jnp.zeros_like(draws), jnp.zeros((rows, sizes.size))
    with jax.named_scope("probes"):
        gradients, sums = jax.lax.fori_loop(0, plain_turns + probes, turn, start)
    return gradients, sums / probes


def _compose(vectors: Array, values: Array) -> Array:
    return (vectors * values[..., None, :]) @ jnp.swapaxes(vectors, -1, -2)


def estimate_metric(
    target: Target,
    draws: Float[Array, "draw coordinate"],
    distinct: Scalar,
    probes: Int[Array, ""],
    data: Data,
) -> tuple[Metric, Scalar]:
    """A metric, and the largest posterior SD that it leaves among the dense coordinates.

    Of the ``draws``, ``distinct`` differ, and the curvature is measured at ``probes``.
    """
    sizes = target.dimensions
    dense, diagonal, block, persons = sizes.dense, sizes.diagonal, sizes.block, sizes.persons
    draws = draws.astype(float)
    gradients, curvature = _probe(target, draws, probes, data)
    by_person = curvature[:, dense + diagonal :].reshape(-1, block, persons)

    values, vectors = each(jnp.linalg.eigh, by_person[dense:].T)
    values = jnp.maximum(values, _LEAST_CURVATURE)
    follow = -jnp.einsum("pij,gjp->ipg", _compose(vectors, 1 / values), by_person[:dense])
    follow = follow.reshape(-1, dense)

    # A diagonal coordinate gets the geometric mean of two variances: that of its draws, which is
    # the posterior's width, and one over that of its gradient, which is small where it is stiff.
    stiffness = (gradients[:, dense : dense + diagonal] ** 2).mean(0) + 0.1
    spread = jnp.maximum(draws[:, dense : dense + diagonal].var(0), 1 / stiffness)
    diagonal_scale = (spread / stiffness) ** 0.25
    # A covariance's entries stiffen in places, the more so the further the two disagree, and would
    # set the step size for all. They can afford short steps, since interweaving redraws them.
    cautious = stiffness**-0.5 * jnp.minimum(spread * stiffness, _MOST_DISAGREEMENT) ** -0.25
    diagonal_scale = jnp.where(jnp.arange(diagonal) < sizes.entries, cautious, diagonal_scale)

    def shrunk(rows: Array) -> Array:
        matrix, weight = rows.T @ rows / len(rows), dense / (dense + distinct)
        return (1 - weight) * matrix + weight * jnp.diag(jnp.diag(matrix) + 1e-10)

    root = jnp.linalg.cholesky(
        shrunk(gradients[:, :dense] + gradients[:, dense + diagonal :] @ follow)
    )
    centre = draws.mean(0)
    ratio, axes = jnp.linalg.eigh(root.T @ shrunk((draws - centre)[:, :dense]) @ root)
    stretch = jnp.maximum(ratio, 1) ** 0.25
    square = jax.scipy.linalg.solve_triangular(root.T, axes * stretch)
    log_volume = jnp.log(stretch / jnp.diag(root)).sum() + jnp.log(diagonal_scale).sum()
    metric = Metric(
        centre=centre,
        dense=jnp.concatenate([square, follow @ square]).astype(jnp.float32),
        diagonal=diagonal_scale.astype(jnp.float32),
        blocks=_compose(vectors, values**-0.5).T.astype(jnp.float32),
        log_volume=log_volume - jnp.log(values).sum() / 2,
    )
    return metric, stretch.max()
