"""Loops whose length differs within a batch."""

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array, PyTree, Shaped


@custom_vmap
def longest(count: Shaped[Array, ""]) -> Shaped[Array, ""]:
    """The count itself, or under vmap the largest in the batch; of flags, whether any is set.

    A loop to this bound must leave a finished member as it is. In return vmap does not copy and
    select the loop's whole state at every turn.
    """
    return count


@longest.def_vmap
def _over_batch(size: int, batched: list[bool], count: Array) -> tuple[Array, bool]:
    return longest(count.max(0) if batched[0] else count), False


@custom_vmap
def batched_like(values: PyTree, other: PyTree) -> PyTree:
    """The values, which vmap then takes to differ wherever ``other`` does.

    It traces a loop twice if the loop's state starts from constants.
    """
    return values


@batched_like.def_vmap
def _broadcast(size: int, batched: list[PyTree], values: PyTree, other: PyTree) -> tuple:
    def for_each(x: Array, is_batched: bool) -> Array:
        return x if is_batched else jnp.broadcast_to(x, (size, *jnp.shape(x)))

    spread = jax.tree.map(for_each, values, batched[0])
    return batched_like(spread, other), jax.tree.map(lambda _: True, values)
