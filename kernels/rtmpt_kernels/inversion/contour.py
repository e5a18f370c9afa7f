"""A density from its Laplace transform, with a small relative error however far out it lies.

The contour crosses the real axis at the saddle point of exp(st) times the transform, so nothing
large cancels. It is a hyperbola that leans 22.5 degrees to the left: there a narrow density's
transform still falls like a Gaussian, and exp(st) falls too.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rtmpt_kernels.complex_pairs import Complex, Scaled, turned
from rtmpt_kernels.fusion import materialize_on_cpu

Transform = Callable[[Complex], Scaled]
Points = Float[Array, " point"]

_LEAN, _STEP, _NODES = math.pi / 8, 0.11, 40
_RANGE, _HALVINGS = 25.0, 14  # of the search, in the log distance from the abscissa


def _tilted_mean(transform: Transform, abscissa: Array, distance: Points) -> Points:
    """The mean time under the weight exp(-s time), with s this far beyond the abscissa."""
    step = 1e-4 * distance
    value = transform(Complex(abscissa + distance + jnp.stack([-step, step]), step))
    before, after = materialize_on_cpu(value.log_size + jnp.log(value.value.squared_size) / 2)
    return (before - after) / (2 * step)


def saddle(transform: Transform, abscissa: Array, time: Points) -> tuple[Points, Points]:
    """Its place and its width. A pole is added at the abscissa, to keep it clear of a weak one."""

    def halve(_: Array, ends: Float[Array, "2 2 point"]) -> Array:
        """Each end is a log distance, and the time whose saddle point lies there."""
        middle = ends[:, 0].mean(0)
        distance = materialize_on_cpu(jnp.exp(middle))
        mean = materialize_on_cpu(_tilted_mean(transform, abscissa, distance) + 1 / distance)
        return jnp.where(
            jnp.stack([mean > time, ~(mean > time)])[:, None], jnp.stack([middle, mean]), ends
        )

    near = -jnp.log(time) - 0.1
    ends = jnp.array([[near, 2 * time], [near + _RANGE, 0 * time]])
    (near, longer), (far, shorter) = jax.lax.fori_loop(0, _HALVINGS, halve, ends)
    distance = jnp.exp((near + far) / 2)
    variance = (longer - shorter) / (jnp.exp(far) - jnp.exp(near))
    return abscissa + distance, jnp.maximum(variance, distance**-2) ** -0.5


def log_density(transform: Transform, centre: Points, width: Points, time: Points) -> Points:
    """The centre and the width are those of `saddle`. A derivative may hold them still."""
    y = _STEP * (np.arange(_NODES)[:, None] + 0.5)
    path = math.sin(_LEAN) * (1 - np.cosh(y)), math.cos(_LEAN) * np.sinh(y)
    slope = Complex(math.cos(_LEAN) * jnp.cosh(y), math.sin(_LEAN) * jnp.sinh(y))  # over i
    s = materialize_on_cpu(Complex(centre + 2 * width * path[0], 2 * width * path[1]))
    terms = materialize_on_cpu(transform(s) * Scaled(s.re * time, turned(s.im * time) * slope))
    largest = jax.lax.stop_gradient(terms.log_size.max(0))
    summed = (jnp.exp(terms.log_size - largest) * terms.value.re).sum(0)
    # It can fail to be positive only where the density is far below the smallest float.
    return largest + jnp.log(jnp.where(summed > 0, summed, 1) * 2 * width * _STEP / math.pi)
