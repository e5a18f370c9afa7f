"""Trials arranged by cell, with shapes that depend on the design and not on the responses."""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from rtmpt_kernels.fusion import each

Indices = TypeVar("Indices", jax.Array, np.ndarray)


class Tiles(NamedTuple):
    """Trials in fixed-width tiles of one cell each. Cell ``category * units + unit``."""

    rt: Float[Array, "width tile"]
    real: Bool[Array, "width tile"]
    cell: Int[Array, " tile"]
    place: Int[Array, " trial"]
    """Where each trial lies in the flattened ``rt``."""


class Nodes(NamedTuple):
    """A few weighted times that stand for all of a cell's trials in a smooth sum over them."""

    rt: Float[Array, "node cell"]
    weight: Float[Array, "node cell"]


def tile_width(typical_count: float) -> int:
    """Wide tiles vectorise better, and narrow ones waste less on padding."""
    return 16 if typical_count >= 48 else 8 if typical_count >= 10 else 4


def rounded_up(count: int, bits: int) -> int:
    """To this many leading binary digits, so that like data sets share compiled code."""
    step = 2 ** max(0, count.bit_length() - bits)
    return -(-count // step) * step


def seats(cell: Indices, place: Indices, count: Indices, width: int) -> tuple[Indices, Indices]:
    """The row and the tile of trials sorted by cell, given their places and each cell's count."""
    needed = -(-count // width)
    rank = place - (count.cumsum() - count)[cell]
    return rank % width, (needed.cumsum() - needed)[cell] + rank // width


def pack_tiles(
    cell: Int[Array, " trial"], rt: Float[Array, " trial"], cells: int, width: int, tiles: int
) -> Tiles:
    """Fill ``tiles`` tiles. The order of the trials makes no difference to the result.

    An infinite time keeps its place, but counts as padding.
    """
    order = jnp.lexsort((rt, cell))
    row, tile = seats(cell[order], jnp.arange(len(rt)), jnp.bincount(cell, length=cells), width)
    place = row * tiles + tile
    times = jnp.full(width * tiles, jnp.inf).at[place].set(rt[order]).reshape(width, tiles)
    return Tiles(
        rt=jnp.where(times < jnp.inf, times, 1),
        real=times < jnp.inf,
        cell=jnp.zeros(tiles, jnp.int32).at[tile].set(cell[order].astype(jnp.int32)),
        place=jnp.zeros_like(place).at[order].set(place),
    )


def as_nodes(tiles: Tiles) -> Nodes:
    """Each trial for itself, with a column for each tile."""
    return Nodes(tiles.rt, tiles.real.astype(float))


def quadrature_nodes(tiles: Tiles, cells: int, nodes: int) -> Nodes:
    """The Gauss rule of each cell's empirical distribution (Golub & Welsch, by Lanczos).

    With n nodes it sums polynomials of degree below 2n in a log of time exactly, and a cell with at
    most n distinct times keeps those times. The log's origin lies just under the cell's fastest
    time, which puts nodes where a density bends most.
    """

    def by_cell(values: Float[Array, "width tile"]) -> Float[Array, " cell"]:
        return jax.ops.segment_sum(jnp.where(tiles.real, values, 0).sum(0), tiles.cell, cells)

    count = by_cell(jnp.ones_like(tiles.rt))
    fastest = jax.ops.segment_min(
        jnp.where(tiles.real, tiles.rt, jnp.inf).min(0), tiles.cell, cells
    )
    fastest = jnp.where(count > 0, fastest, 1)
    excess = by_cell(tiles.rt - fastest[tiles.cell]) / jnp.maximum(count, 1)
    origin = fastest - jnp.where(excess > 0, excess / 3, 1)
    y = jnp.log(jnp.where(tiles.real, tiles.rt - origin[tiles.cell], 1))

    def lanczos(
        carry: tuple[Array, Array, Array], _: None
    ) -> tuple[tuple[Array, Array, Array], tuple[Array, Array]]:
        vector, previous, link = carry
        centre = by_cell(y * vector**2)
        rest = (y - centre[tiles.cell]) * vector - link[tiles.cell] * previous
        link = jnp.sqrt(by_cell(rest**2))
        link = jnp.where(link > 1e-6, link, 0)  # the cell has no more distinct times
        following = rest / jnp.where(link > 0, link, jnp.inf)[tiles.cell]
        return (following, vector, link), (centre, link)

    start = tiles.real / jnp.sqrt(jnp.maximum(count, 1))[tiles.cell]
    _, (centre, link) = jax.lax.scan(lanczos, (start, 0 * start, 0 * count), length=nodes)
    jacobi = jax.vmap(lambda c, b: jnp.diag(c) + jnp.diag(b[:-1], 1) + jnp.diag(b[:-1], -1), 1)
    values, vectors = each(jnp.linalg.eigh, jacobi(centre, link))
    weight = count * vectors[:, 0].T ** 2
    return Nodes(jnp.where(weight > 1e-9, origin + jnp.exp(values.T), fastest), weight)
