"""Operations that are spelled differently for a CPU and a GPU, to suit how XLA fuses them.

Each gives the same numbers on both, apart from rounding. A CPU wants short vectorised loops with
their results kept. A GPU wants few kernels, and few trips to memory.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, DTypeLike, Float

Tree = TypeVar("Tree")

SHORT = 32  # terms of a sum that are worth writing out

CPU_OPTIONS = {
    "xla_backend_optimization_level": 1,  # higher ones compile far longer, to gain under a tenth
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # one thread to a chain
    # The first pass would discard the barriers. The second splits loops over cores that other
    # chains are already using. The third fails on a barrier in a tiny model's loop.
    "xla_disable_hlo_passes": (
        "cse_barrier_expander,cpu-parallel-task-assigner,small-while-loop-hoisting"
    ),
}

traced_for = jax.make_user_context()
"""``with traced_for("gpu"):`` chooses the spelling. By default JAX's own backend does."""


def on_cpu() -> bool:
    return (traced_for.value or jax.default_backend()) == "cpu"


def materialize_on_cpu(values: Tree) -> Tree:
    """On a CPU, compute once and keep: XLA would repeat a long polynomial in each loop that reads
    it. On a GPU that arithmetic is cheaper than a trip to memory."""
    return jax.lax.optimization_barrier(values) if on_cpu() else values


def materialize(values: Tree) -> Tree:
    """Compute once and keep, on any device. On a GPU this ends a kernel."""
    if on_cpu():
        return materialize_on_cpu(values)
    arrays, structure = jax.tree.flatten(values)
    return jax.tree.unflatten(structure, _kernel_end.bind(*arrays))


# A barrier that also pins the layout: batch axes first, and all in row-major order. Left to choose,
# XLA spends a quarter of its kernels on transposes.
_kernel_end = Primitive("kernel_end")
_kernel_end.multiple_results = True
_kernel_end.def_impl(lambda *arrays: arrays)
_kernel_end.def_abstract_eval(lambda *arrays: arrays)


def _batch_first(arrays: Sequence[Array], axes: Sequence[int | None]) -> tuple[list, list]:
    pairs = zip(arrays, axes, strict=True)
    moved = [x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
    return _kernel_end.bind(*moved), [None if axis is None else 0 for axis in axes]


def _flat_barrier(*arrays: Array) -> list[Array]:
    flat = jax.lax.optimization_barrier([x.ravel() for x in arrays])
    return [kept.reshape(x.shape) for kept, x in zip(flat, arrays, strict=True)]


batching.primitive_batchers[_kernel_end] = _batch_first
ad.deflinear2(_kernel_end, lambda by, *_: _kernel_end.bind(*map(ad.instantiate_zeros, by)))
mlir.register_lowering(_kernel_end, mlir.lower_fun(_flat_barrier))


def materialize_together(tables: list[Float[Array, "row column"]]) -> list[Array]:
    """`materialize` as one table, which takes a GPU one kernel for all."""
    if on_cpu():
        return materialize_on_cpu(tables)
    whole = materialize(jnp.concatenate(tables))
    return jnp.split(whole, np.cumsum([len(table) for table in tables[:-1]]))


def in_precision(values: Tree, dtype: DTypeLike) -> Tree:
    """With every float in this type."""
    return jax.tree.map(
        lambda x: x.astype(dtype) if jnp.issubdtype(x.dtype, jnp.floating) else x, values
    )


def total(parts: list[Array] | Array) -> Array:
    """Sum over a short leading axis by plain additions, which vectorise better than a reduction."""
    return reduce(add, list(parts))


def sum_over(values: Tree, axis: int) -> Tree:
    """Sum arrays along a short axis, counted from the end. A GPU sums all in one kernel.

    They must broadcast together, and differ only in leading axes.
    """
    if on_cpu():
        return jax.tree.map(lambda x: total(list(jnp.unstack(x, axis=axis))), values)
    arrays, structure = jax.tree.flatten(values)
    alike, zeros = list(jnp.broadcast_arrays(*arrays)), [np.zeros((), x.dtype) for x in arrays]
    sums = jax.lax.reduce(alike, zeros, partial(jax.tree.map, add), [alike[0].ndim + axis])
    parts = [whole[(0,) * (whole.ndim + 1 - x.ndim)] for whole, x in zip(sums, arrays, strict=True)]
    return jax.tree.unflatten(structure, parts)


def concatenate(parts: list[Float[Array, " part"]]) -> Float[Array, " whole"]:
    """Concatenate vectors. A GPU pads and adds, which shares a kernel with what follows."""
    if on_cpu():
        return jnp.concatenate(parts)
    ends = np.cumsum([len(part) for part in parts])
    pairs = zip(parts, ends, strict=True)
    return total([jnp.pad(part, (end - len(part), ends[-1] - end)) for part, end in pairs])


def each(function: Callable[[Array], Tree], items: Float[Array, "item ..."]) -> Tree:
    """Map a function over a leading axis: all at once on a GPU, and in turn on a CPU.

    On a CPU that keeps the work in the cache. Besides, a batched LAPACK call may wait on the thread
    pool that other chains occupy, which risks a deadlock.
    """
    return jax.lax.map(function, items) if on_cpu() else jax.vmap(function)(items)


def matrix_vector(
    matrix: Float[Array, "row column"], vector: Float[Array, " column"]
) -> Float[Array, " row"]:
    """On a GPU the vector goes first, so that a batch of results needs no transposing."""
    return matrix @ vector if on_cpu() else vector @ matrix.T


def contract(left: Array, left_axis: int, right: Array, right_axis: int) -> Array:
    """The product of two matrices over one axis of each, in full precision.

    A CPU is slow at transposed products, so it transposes first. A GPU writes a short sum out,
    which fuses with its neighbours as a matrix product would not.
    """
    if not on_cpu() and 0 < left.shape[left_axis] <= SHORT:
        columns, rows = jnp.unstack(left, axis=left_axis), jnp.unstack(right, axis=right_axis)
        return total([column[:, None] * row for column, row in zip(columns, rows, strict=True)])
    left = materialize_on_cpu(left.T) if left_axis == 0 else left
    right = materialize_on_cpu(right.T) if right_axis == 1 else right
    return jnp.matmul(left, right, precision="highest")


@jax.custom_vjp
def product(
    left: Float[Array, "row inner"], right: Float[Array, "inner column"]
) -> Float[Array, "row column"]:
    """``left @ right``, with it and its gradient by `contract`."""
    return contract(left, 1, right, 0)


product.defvjp(
    lambda left, right: (product(left, right), (left, right)),
    lambda kept, by: (contract(by, 1, kept[1], 1), contract(kept[0], 0, by, 0)),
)


def last_sum(values: Array) -> Array:
    """Over the last axis, which it keeps. A CPU would hand a reduction to its busy thread pool."""
    if not on_cpu():
        return values.sum(-1, keepdims=True)
    rows = values.reshape(-1, values.shape[-1])
    return (rows @ np.ones(rows.shape[1], rows.dtype)).reshape(*values.shape[:-1], 1)


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def repeated(values: Array, count: int) -> Array:
    """Along a new last axis, with `last_sum` as its derivative."""
    return jnp.broadcast_to(values[..., None], (*values.shape, count))


repeated.defvjp(
    lambda values, count: (repeated(values, count), None),
    lambda count, _, by: (last_sum(by)[..., 0],),
)
