"""The Weibull of Rouder et al. (2008, Equation 1): z to the power of the shape is exponential."""

import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import PRNGKeyArray

from rtmpt_jax.times.regression.shifted import Shifted, Trials, shape_parameter
from rtmpt_kernels.fusion import materialize_on_cpu
from rtmpt_kernels.variates import uniform


class Weibull(Shifted):
    title = "Weibull"
    shapes = (shape_parameter(log_mean=0.5, log_sd=0.7, spread=0.3),)

    def log_density(self, log_z: Trials, shapes: list[Trials]) -> Trials:
        (log_shape,) = shapes
        log_hazard = materialize_on_cpu(materialize_on_cpu(jnp.exp(log_shape)) * log_z)
        return log_shape + log_hazard - materialize_on_cpu(jnp.exp(log_hazard))

    def log_survival(self, log_z: Trials, shapes: list[Trials]) -> Trials:
        (log_shape,) = shapes
        return -jnp.exp(jnp.exp(log_shape) * log_z)

    def draw(self, key: PRNGKeyArray, size: tuple[int, ...], shapes: list[Trials]) -> Trials:
        (log_shape,) = shapes
        return jnp.log(-jnp.log(uniform(key, size))) / jnp.exp(log_shape)

    def log_mean(self, shapes: list[Trials]) -> Trials:
        (log_shape,) = shapes
        return gammaln(1 + jnp.exp(-log_shape))

    def shapes_for(self, log_sd: Trials) -> list[Trials]:
        return [jnp.log(jnp.pi / 6**0.5 / log_sd)]

    def rate_power(self, shapes: list[Trials]) -> Trials:
        (log_shape,) = shapes
        return jnp.exp(log_shape)
