"""Do a few trials again by a slower method, so that no other trial pays for them."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from rtmpt_kernels.fusion import on_cpu
from rtmpt_kernels.lockstep import longest


def repaired(
    values: Float[Array, " place"],
    hard: Bool[Array, " place"],
    value_at: Callable[[Int[Array, ""]], Float[Array, ""]],
    batch: int,
) -> Float[Array, " place"]:
    """With new values at the hard places, computed ``batch`` at a time."""

    def repair_batch(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        values, hard = carry
        places = jnp.searchsorted(
            jnp.cumsum(hard, dtype=jnp.int32),
            1 + jnp.arange(batch),
            method="scan" if on_cpu() else "compare_all",
        )
        values = values.at[places].set(jax.vmap(value_at)(places), mode="drop")
        return values, hard.at[places].set(False, mode="drop")

    with jax.named_scope("repair"):
        batches = longest(-(-hard.sum(dtype=jnp.int32) // batch))
        values, _ = jax.lax.fori_loop(0, batches, repair_batch, (values, hard))
    return values
