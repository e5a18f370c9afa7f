"""Move rows about by index arrays that are known when compiling, with gathers alone.

A scatter would take a GPU three kernels, and add in no fixed order.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from rtmpt_kernels.fusion import SHORT, total
from rtmpt_kernels.layout import PAD, padded

Index = Int[np.ndarray, "..."]


def rows_at(values: Array, index: Index) -> Array:
    """``values[index]``, and 0 where the index is `PAD`."""
    real = (index != PAD).reshape(*index.shape, *[1] * (values.ndim - 1))
    if not real.any():
        return jnp.zeros((*index.shape, *values.shape[1:]), values.dtype)
    values = jnp.asarray(values)
    rows = values.at[index.clip(0)].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return rows if real.all() else jnp.where(real, rows, 0)


def add_rows(values: Array, index: Index, count: int) -> Array:
    """The transpose of `rows_at`: add each row to its place among ``count``."""
    flat = values.reshape(index.size, *values.shape[index.ndim :])
    if not count:
        return flat[:0]
    sources = padded([np.flatnonzero(index == place).tolist() for place in range(count)])
    if len(sources) > SHORT:
        return rows_at(flat, sources).sum(0)
    return total([rows_at(flat, row) for row in sources])


def take_rows(values: Array, index: Index) -> Array:
    """`rows_at`, with `add_rows` as its derivative. Rows that follow each other are sliced."""
    if index.ndim == 1 and len(index) and index[0] != PAD and (np.diff(index) == 1).all():
        return values[index[0] : index[-1] + 1]
    take, count = jax.custom_vjp(partial(rows_at, index=index)), len(values)
    take.defvjp(
        lambda values: (rows_at(values, index), None), lambda _, by: (add_rows(by, index, count),)
    )
    return take(values)
