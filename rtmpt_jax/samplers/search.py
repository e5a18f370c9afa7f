"""Carry a start to a nearby mode.

A hierarchical posterior's highest points lie in funnels that hold no mass, so Adam climbs the
evidence lower bound of a diagonal Gaussian in place of the density. The bound is too loose to rank
modes by, and is not used for that.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from rtmpt_jax.samplers.chain import CHUNK, Advanced, Chain
from rtmpt_jax.target import Data, Target
from rtmpt_kernels.fusion import materialize, materialize_on_cpu

STEPS = 600
FIRST_STEP_SIZE = 0.1
_Gaussian = Float[Array, "2 *coordinate"]  # means and log SDs


def ascend(
    key: PRNGKeyArray, gradient: Callable[[Array], Array], first: _Gaussian, steps: int
) -> _Gaussian:
    """The diagonal Gaussian near ``first`` that best fits the density with this gradient."""
    optimiser = optax.adam(optax.cosine_decay_schedule(0.06, steps, 0.05), b2=0.95)

    def update(
        carry: tuple[_Gaussian, optax.OptState], key: PRNGKeyArray
    ) -> tuple[tuple[_Gaussian, optax.OptState], None]:
        gaussian, state = carry
        noise = materialize_on_cpu(
            jax.random.normal(key, first.shape[1:], jnp.float32) * jnp.exp(gaussian[1])
        )
        pull = materialize_on_cpu(
            jnp.nan_to_num(materialize(gradient(materialize(gaussian[0] + noise)))).clip(-1e4, 1e4)
        )
        change, state = optimiser.update(-jnp.stack([pull, pull * noise + 1]), state)
        return (optax.apply_updates(gaussian, change), state), None

    return jax.lax.scan(update, (first, optimiser.init(first)), jax.random.split(key, steps))[0][0]


def climb(target: Target, key: PRNGKeyArray, data: Data) -> Advanced:
    """Draws from the Gaussian that was reached from one random start, and a chain at the last."""
    start_key, noise_key, draw_key = jax.random.split(key, 3)
    start = target.start(start_key, data).astype(jnp.float32)
    first = jnp.stack([start, jnp.full_like(start, -3.0)])
    mean, log_sd = ascend(
        noise_key, lambda position: target.approximate_gradient(position, data), first, STEPS
    )
    draws = mean + jnp.exp(log_sd) * jax.random.normal(draw_key, (CHUNK, len(start)), jnp.float32)
    chain = Chain(draws[-1].astype(float), jnp.float64(-jnp.inf))
    return Advanced.always_moving(target, chain, draws, 0, FIRST_STEP_SIZE)


def representatives(differ: Bool[np.ndarray, "find find"]) -> list[int]:
    """Each find that differs from all those picked before it."""
    picked: list[int] = []
    for find, row in enumerate(differ):
        if row[picked].all():
            picked.append(find)
    return picked
