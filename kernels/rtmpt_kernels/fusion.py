"""Hints that shape how XLA fuses the kernels on a CPU."""

from collections.abc import Callable
from functools import partial, reduce
from operator import add
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, DTypeLike, Float

Tree = TypeVar("Tree")

CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # one thread to a chain
    # The first pass would discard `stored`. The second splits loops over cores that other chains
    # are already using.
    "xla_disable_hlo_passes": "cse_barrier_expander,cpu-parallel-task-assigner",
}


def stored(values: Tree) -> Tree:
    """Compute once and keep. XLA would repeat a long polynomial in every loop that reads it."""
    return jax.lax.optimization_barrier(values)


def in_precision(values: Tree, dtype: DTypeLike) -> Tree:
    """With every float in this type."""
    return jax.tree.map(
        lambda x: x.astype(dtype) if jnp.issubdtype(x.dtype, jnp.floating) else x, values
    )


def total(parts: list[Array] | Array) -> Array:
    """Sum over a short leading axis by plain additions, which vectorise better than a reduction."""
    return reduce(add, list(parts))


def each(function: Callable[[Array], Tree], matrices: Float[Array, "batch row column"]) -> Tree:
    """Map a LAPACK routine over matrices.

    On a CPU a batched call may wait on the thread pool that other chains occupy, which risks a
    deadlock. So there the matrices go one at a time.
    """
    return jax.lax.platform_dependent(
        matrices, cpu=partial(jax.lax.map, function), default=jax.vmap(function)
    )


@jax.custom_vjp
def product(
    left: Float[Array, "row inner"], right: Float[Array, "inner column"]
) -> Float[Array, "row column"]:
    """``left @ right`` in full precision, with a gradient that avoids XLA's slow transposed dot."""
    return jnp.matmul(left, right, precision="highest")


product.defvjp(
    lambda left, right: (product(left, right), (left, right)),
    lambda kept, g: (product(g, stored(kept[1].T)), product(stored(kept[0].T), g)),
)
