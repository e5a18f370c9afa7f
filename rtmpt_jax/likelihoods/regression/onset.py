"""The time beyond a shift that may pass over trials.

The density's kink at the shift would stall HMC at each trial. So the onset is rounded: the variate
is a softplus, `_WIDTH` wide, of the time beyond the shift. That still gives a density, and from
20 ms on it is the plain Weibull's within 1%.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from rtmpt_kernels.fusion import materialize_on_cpu

Times = Float[Array, "*trial"]
_WIDTH = 0.004  # seconds
_FAR = 30.0  # widths from the shift; beyond, an exponential would only slow a CPU by underflowing


def _parts(x: Times) -> tuple[Times, Times, Times]:
    u = x / _WIDTH
    tail = materialize_on_cpu(jnp.exp(-jnp.minimum(jnp.abs(u), _FAR)))
    return u, tail, materialize_on_cpu(jnp.maximum(u, 0) + jnp.log1p(tail))


@jax.custom_jvp
def rounded(x: Times) -> tuple[Times, Times]:
    """The logs of the softplus of the time beyond the shift, and of its slope."""
    u, _, soft = _parts(x)
    return jnp.where(u < -_FAR, u, jnp.log(soft)) + math.log(_WIDTH), u - soft


@rounded.defjvp
def _rounded_jvp(
    primals: tuple[Times], tangents: tuple[Times]
) -> tuple[tuple[Times, Times], tuple[Times, Times]]:
    """It shares the value's one exponential."""
    (u, tail, soft), change = _parts(*primals), tangents[0] / _WIDTH
    slope = jnp.where(u < 0, tail, 1) / (1 + tail)
    return rounded(*primals), (slope / soft * change, (1 - slope) * change)


def unrounded(variate: Times) -> Times:
    """The time beyond the shift whose softplus this is."""
    return variate + _WIDTH * jnp.log(-jnp.expm1(-variate / _WIDTH))
