"""Loops whose length differs within a batch."""

from jax.custom_batching import custom_vmap
from jaxtyping import Array, Shaped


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
