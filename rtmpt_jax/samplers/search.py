"""Carry a dispersed start to a nearby mode.

A hierarchical posterior's highest points lie in funnels that hold no mass, so Adam climbs the
evidence lower bound of a diagonal Gaussian in place of the density. The bound is too loose to rank
modes by, and is not used for that.
"""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from rtmpt_jax.family import Data, Family
from rtmpt_jax.samplers.chain import CHUNK
from rtmpt_kernels.fusion import stored

_STEPS = 600
_Gaussian = Float[Array, "2 coordinate"]  # means and log SDs


def climb(family: Family, key: PRNGKeyArray, data: Data) -> Float[Array, "draw coordinate"]:
    """Draws from the Gaussian that was reached from one random start."""
    start_key, noise_key, draw_key = jax.random.split(key, 3)
    start = family.start(start_key, data).astype(jnp.float32)
    optimiser = optax.adam(optax.cosine_decay_schedule(0.06, _STEPS, 0.05), b2=0.95)

    def update(
        carry: tuple[_Gaussian, optax.OptState], key: PRNGKeyArray
    ) -> tuple[tuple[_Gaussian, optax.OptState], None]:
        gaussian, state = carry
        noise = stored(jax.random.normal(key, start.shape, jnp.float32) * jnp.exp(gaussian[1]))
        force = family.force(stored(gaussian[0] + noise), data)
        force = stored(jnp.nan_to_num(force).clip(-1e4, 1e4))
        change, state = optimiser.update(-jnp.stack([force, force * noise + 1]), state)
        return (optax.apply_updates(gaussian, change), state), None

    first = jnp.stack([start, jnp.full_like(start, -3.0)])
    ((mean, log_sd), _), _ = jax.lax.scan(
        update, (first, optimiser.init(first)), jax.random.split(noise_key, _STEPS)
    )
    return mean + jnp.exp(log_sd) * jax.random.normal(draw_key, (CHUNK, len(start)), jnp.float32)
