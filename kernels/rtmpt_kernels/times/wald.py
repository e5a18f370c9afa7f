"""The time that a diffusion takes to reach one threshold. Its node is that and the drift."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from rtmpt_kernels.complex_pairs import Complex, Scaled, turned
from rtmpt_kernels.fusion import last_sum, materialize_on_cpu
from rtmpt_kernels.times.process import Node, ProcessLaw, Transforms, Values


def draw_log_standard(key: PRNGKeyArray, size: tuple[int, ...], log_shape: Values) -> Values:
    """The log of a time over its mean. The shape is threshold times drift.

    A chi-squared variate has two roots, z and 1 / z (Michael, Schucany & Haas 1976).
    """
    normal_key, root_key = jax.random.split(key)
    normal = jnp.abs(jax.random.normal(normal_key, size))
    larger = 2 * jnp.arcsinh(normal * jnp.exp(-log_shape / 2) / 2)
    return jnp.where(jax.random.bernoulli(root_key, jax.nn.sigmoid(larger)), -larger, larger)


class Wald(ProcessLaw):
    instant = 0.0, 1e6

    def transforms(self, s: Complex, node: Node) -> Transforms:
        """exp(threshold (drift - g)), with g the root of drift^2 + 2s."""
        threshold, drift = node
        g = materialize_on_cpu(s.times(2).plus(drift * drift).sqrt())
        beyond_drift = (2 * s.re + g.im * g.im) / (g.re + drift)  # g.re - drift, which would cancel
        value = Scaled(-threshold * beyond_drift, materialize_on_cpu(turned(-threshold * g.im)))
        return Transforms([value], [g, Complex(beyond_drift, g.im)])

    def slopes(self, node: Node, kept: Sequence[Complex], weights: Sequence[Complex]) -> Node:
        (threshold, _), (g, excess), (weight,) = node, kept, weights
        weighted = materialize_on_cpu(weight * excess)
        return -last_sum(weighted.re), threshold * last_sum((weighted * g.inverse()).re)

    def abscissa(self, node: Node) -> Values:
        _, drift = node
        return -drift * drift / 2

    def mean(self, node: Node) -> Values:
        threshold, drift = node
        return threshold / drift

    def draw(self, key: PRNGKeyArray, node: Node) -> Values:
        threshold, drift = node
        log_z = draw_log_standard(key, drift.shape, jnp.log(threshold * drift))
        return threshold / drift * jnp.exp(log_z)
