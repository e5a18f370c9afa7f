"""Results that stay on a GPU between steps.

All results of one shape are rows of one `Pool`, so any set of fits is gathered into a batch by one
small program. A row is free again once Python drops the last reference to it.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from rtmpt_jax.devices.programs import Programs

Index = tuple[Int[np.ndarray, "..."], ...]
Held = Any
"""A pytree of NumPy arrays, or a `Resident` that stands for one. Steps take either."""


def _gather(_: None, arrays: Any, index: Index) -> Any:
    return jax.tree.map(lambda x: x.at[index].get(mode="promise_in_bounds"), arrays)


def _scatter(_: None, arrays: Any, rows: Int[np.ndarray, " row"], batch: Any) -> Any:
    """Rows past the end are the batch's padding."""
    return jax.tree.map(lambda x, new: x.at[rows].set(new, mode="drop"), arrays, batch)


def _enlarged(size: int, arrays: Any) -> Any:
    return jax.tree.map(
        lambda x: jnp.zeros_like(x, shape=(size, *x.shape[1:])).at[: len(x)].set(x), arrays
    )


class Pool:
    def __init__(self, programs: Programs) -> None:
        self.programs = programs
        self.arrays: Any = None
        self.size = 0
        self.free: list[int] = []

    def put(self, batch: Any, count: int, expected: int) -> list["Resident"]:
        """Keep a batch's first ``count`` rows, and make room for the ``expected`` ones in all."""
        width = jax.tree.leaves(batch)[0].shape[0]
        if len(self.free) < count:
            needed = max(width, self.size - len(self.free) + expected)
            size = 1 << (needed - 1).bit_length()  # few sizes, so few programs
            no_rows = jax.tree.map(lambda x: np.zeros((0, *x.shape[1:]), x.dtype), batch)
            self.arrays = self.programs.run(_enlarged, size, self.arrays if self.size else no_rows)
            self.free += range(self.size, size)
            self.size = size
        rows = np.full(width, self.size, np.int32)
        rows[:count] = [self.free.pop() for _ in range(count)]
        self.arrays = self.programs.run(_scatter, None, self.arrays, rows, batch, in_place=True)
        return [Resident(self, (row,), _Lease(self, int(row))) for row in rows[:count]]

    def gather(self, residents: Sequence["Resident"]) -> Any:
        """As one batch. They must have the same `Resident.kind`."""
        index = tuple(map(np.array, zip(*(one.index for one in residents), strict=True)))
        return self.programs.run(_gather, None, self.arrays, index)


class _Lease:
    def __init__(self, pool: Pool, row: int) -> None:
        self.pool, self.row = pool, row

    def __del__(self) -> None:
        self.pool.free.append(self.row)


class Resident:
    """Stands for ``pool.arrays[index]``."""

    def __init__(self, pool: Pool, index: tuple[Any, ...], leases: object) -> None:
        self.pool, self.index, self._leases = pool, index, leases
        self.kind: Hashable = pool, *(part.shape for part in index)


def fetch(values: Any) -> Any:
    """The pytree with each `Resident` in it brought to the host."""

    def fetched(leaf: Any) -> Any:
        if not isinstance(leaf, Resident):
            return leaf
        batch = leaf.pool.programs.download(leaf.pool.gather([leaf]))
        return jax.tree.map(lambda x: x[0], batch)

    return jax.tree.map(fetched, values)


def pick(sources: Sequence[Held], source: Int[np.ndarray, "..."], *index: np.ndarray) -> Held:
    """``stack(sources)[source, *index]``, without leaving the device.

    The sources are whole results of one shape, and all index arrays have the same number of axes.
    """
    if all(isinstance(one, Resident) for one in sources):
        rows = np.array([one.index[0] for one in sources])
        return Resident(sources[0].pool, (rows[source], *index), sources)
    return jax.tree.map(lambda *parts: np.stack(parts)[source, *index], *fetch(list(sources)))
