"""An exponential time. Its node is its rate."""

from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from rtmpt_kernels.complex_pairs import Complex, Scaled
from rtmpt_kernels.fusion import last_sum
from rtmpt_kernels.times.process import Node, ProcessLaw, Transforms, Values
from rtmpt_kernels.variates import uniform


class Exponential(ProcessLaw):
    instant = (1e30,)

    def transforms(self, s: Complex, node: Node) -> Transforms:
        (rate,) = node
        value = s.plus(rate).inverse().times(rate)
        return Transforms([Scaled(jnp.zeros_like(value.re), value)], [value])

    def slopes(self, node: Node, kept: Sequence[Complex], weights: Sequence[Complex]) -> Node:
        (rate,), (value,), (weight,) = node, kept, weights
        return (last_sum((weight * value.times(-1).plus(1)).re) / rate,)

    def abscissa(self, node: Node) -> Values:
        (rate,) = node
        return -rate

    def mean(self, node: Node) -> Values:
        (rate,) = node
        return 1 / rate

    def draw(self, key: PRNGKeyArray, node: Node) -> Values:
        (rate,) = node
        return -jnp.log(uniform(key, rate.shape)) / rate
