"""The Wald, or inverse Gaussian: the time that a diffusion takes to reach one threshold.

The scale is the mean time beyond the shift, or threshold over drift. The shape is threshold times
drift, which is one over the squared coefficient of variation.
"""

import math

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from rtmpt_jax.times.regression.shifted import Shifted, Trials, shape_parameter
from rtmpt_kernels.fusion import materialize_on_cpu
from rtmpt_kernels.mills import log_normal_cdfs, mills_ratio
from rtmpt_kernels.times.wald import draw_log_standard

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_FARTHEST = 30.0  # in log z; the density is 0 long before, and float32 would overflow beyond


class Wald(Shifted):
    title = "Wald"
    shapes = (shape_parameter(log_mean=1.2, log_sd=1.2, spread=0.6),)

    def log_density(self, log_z: Trials, shapes: list[Trials]) -> Trials:
        (log_shape,) = shapes
        z = materialize_on_cpu(jnp.exp(log_z.clip(-_FARTHEST, _FARTHEST)))
        distance = materialize_on_cpu(jnp.exp(log_shape)) * (z - 1) * (1 - 1 / z)
        return (log_shape - log_z - distance) / 2 - _LOG_ROOT_TWO_PI

    def log_survival(self, log_z: Trials, shapes: list[Trials]) -> Trials:
        """Phi(-a) - exp(2 shape) Phi(-b), by Mills ratios, in which the exponential cancels."""
        (log_shape,) = shapes
        half, root = log_z.clip(-_FARTHEST, _FARTHEST) / 2, 2 * jnp.exp(log_shape / 2)
        a, b = root * jnp.sinh(half), root * jnp.cosh(half)
        late, early = jnp.maximum(a, 0), jnp.minimum(a, 0)
        _, log_first = log_normal_cdfs(a)
        inverse_mills = jnp.where(
            a > 0,
            1 / mills_ratio(late),
            jnp.exp(-(early**2) / 2 - _LOG_ROOT_TWO_PI - jnp.where(a > 0, 0, log_first)),
        )
        share = jnp.minimum(mills_ratio(b) * inverse_mills, 1 - jnp.finfo(a.dtype).eps)
        return log_first + jnp.log1p(-share)

    def draw(self, key: PRNGKeyArray, size: tuple[int, ...], shapes: list[Trials]) -> Trials:
        (log_shape,) = shapes
        return draw_log_standard(key, size, log_shape)

    def log_mean(self, shapes: list[Trials]) -> float:
        return 0.0

    def shapes_for(self, log_sd: Trials) -> list[Trials]:
        return [-jnp.log(jnp.expm1(log_sd**2))]
