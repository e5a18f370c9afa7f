"""The log-normal. The scale is the median time beyond the shift, and the shape its log's SD."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from rtmpt_jax.times.regression.shifted import Shifted, Trials, shape_parameter
from rtmpt_kernels.mills import log_normal_cdfs


class LogNormal(Shifted):
    title = "log-normal"
    shapes = (shape_parameter(log_mean=-0.7, log_sd=0.7, spread=0.3),)

    def log_density(self, log_z: Trials, shapes: list[Trials]) -> Trials:
        (log_sd,) = shapes
        return -((log_z * jnp.exp(-log_sd)) ** 2) / 2 - log_sd - math.log(2 * math.pi) / 2

    def log_survival(self, log_z: Trials, shapes: list[Trials]) -> Trials:
        (log_sd,) = shapes
        _, upper_tail = log_normal_cdfs(log_z * jnp.exp(-log_sd))
        return upper_tail

    def draw(self, key: PRNGKeyArray, size: tuple[int, ...], shapes: list[Trials]) -> Trials:
        (log_sd,) = shapes
        return jnp.exp(log_sd) * jax.random.normal(key, size)

    def log_mean(self, shapes: list[Trials]) -> Trials:
        (log_sd,) = shapes
        return jnp.exp(2 * log_sd) / 2

    def shapes_for(self, log_sd: Trials) -> list[Trials]:
        return [jnp.log(log_sd)]
