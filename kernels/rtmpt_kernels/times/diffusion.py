"""A Wiener process between two boundaries, of which the upper one is the plus outcome.

Its node is the threshold, which is the distance between them, the drift, and the start as a share
of the threshold. The minus outcome is the plus outcome of the mirrored node.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from rtmpt_kernels.complex_pairs import Complex, Scaled, turned
from rtmpt_kernels.fusion import last_sum, materialize_on_cpu, total
from rtmpt_kernels.mills import log_normal_cdfs
from rtmpt_kernels.times.process import Node, ProcessLaw, Transforms, Values
from rtmpt_kernels.variates import bisect, uniform

_NEAR_ZERO = 0.2  # below this, series take the place of ratios that tend to 0 / 0
_EARLY = 0.25  # in squared thresholds; four terms of either series are then good to 1e-10


def mirrored(node: Node) -> Node:
    threshold, drift, start = node
    return threshold, -drift, 1 - start


def _log_sinh_over(x: Values) -> Values:
    """log(sinh(x) / x)."""
    far, square = jnp.maximum(jnp.abs(x), _NEAR_ZERO), x * x
    series = square * (1 / 6 - square * (1 / 180 - square * (1 / 2835 - square / 37800)))
    return jnp.where(far > _NEAR_ZERO, far + jnp.log(-jnp.expm1(-2 * far) / (2 * far)), series)


def _langevin_over(x: Values) -> Values:
    """(coth(x) - 1 / x) / x."""
    far, square = jnp.maximum(jnp.abs(x), _NEAR_ZERO), x * x
    series = 1 / 3 - square * (1 / 45 - square * (2 / 945 - square / 4725))
    return jnp.where(far > _NEAR_ZERO, (1 / jnp.tanh(far) - 1 / far) / far, series)


def _log_transform_at_zero(node: Node) -> Values:
    """Of the ratio of sinhs in `Diffusion.transforms`."""
    threshold, drift, start = node
    pull = threshold * drift
    return jnp.log(start) + _log_sinh_over(pull * start) - _log_sinh_over(pull)


def _logs_at_zero(node: Node) -> list[Values]:
    return [_log_transform_at_zero(x) for x in (mirrored(node), node)]


def log_probability(node: Node) -> Values:
    """Of the plus outcome."""
    threshold, drift, start = node
    return threshold * drift * (1 - start) + _log_transform_at_zero(node)


def mean_time(node: Node) -> Values:
    """Given the plus outcome."""
    threshold, drift, start = node
    pull = threshold * drift
    return threshold**2 * (_langevin_over(pull) - start**2 * _langevin_over(pull * start))


def _cdf(time: Values, pull: Values, gap: Values) -> Values:
    """Given the plus outcome of a threshold of 1, whose start lies ``gap`` below it.

    Early it sums over the mirror images of the start, and late over the modes of decay.
    """
    log_chance = log_probability((jnp.ones_like(pull), pull, 1 - gap))
    root, images, modes = jnp.sqrt(time), [], []
    for sign, distance in ((1, gap), (-1, 2 - gap), (1, 2 + gap), (-1, 4 - gap)):
        for side in (1, -1):
            log_tail, _ = log_normal_cdfs(side * pull * root - distance / root)
            images.append(sign * jnp.exp(pull * (gap - side * distance) + log_tail - log_chance))
    for k in (math.pi * n for n in range(1, 5)):
        rate = (pull * pull + k * k) / 2
        modes.append(k * turned(k * gap).im / rate * jnp.exp(pull * gap - rate * time - log_chance))
    return jnp.where(time < _EARLY, total(images), 1 - total(modes))


def _one_less_square(loss: Values, phase: Complex) -> Complex:
    """1 - (1 + loss) phase^2, without cancellation where the distance to a boundary is short."""
    size = 2 * (1 + loss) * phase.im
    return Complex(size * phase.im - loss, -size * phase.re)


class Diffusion(ProcessLaw):
    outcomes = 2
    instant = 1e-4, 0.0, 1 - 1e-9

    def transforms(self, s: Complex, node: Node) -> Transforms:
        """With g the root of drift^2 + 2s, the plus outcome's is proportional to
        sinh(threshold start g) / sinh(threshold g)."""
        threshold, drift, start = node
        g = materialize_on_cpu(s.times(2).plus(drift * drift).sqrt())
        distances = threshold * start, threshold * (1 - start)  # to the minus and plus boundaries
        phases = materialize_on_cpu([turned(-distance * g.im) for distance in distances])
        losses = materialize_on_cpu([jnp.expm1(-2 * distance * g.re) for distance in distances])
        rests = materialize_on_cpu(list(map(_one_less_square, losses, phases)))
        shared = materialize_on_cpu((rests[0] + rests[1] * rests[0].times(-1).plus(1)).inverse())
        at_zero = materialize_on_cpu(_logs_at_zero(node))
        outcomes = [
            Scaled(
                -distances[side] * g.re - at_zero[side],
                phases[side] * rests[1 - side] * shared,
            )
            for side in (0, 1)
        ]
        return Transforms(outcomes, [g, shared, *rests])

    def slopes(self, node: Node, kept: Sequence[Complex], weights: Sequence[Complex]) -> Node:
        (threshold, drift, start), (g, shared, *rests) = node, kept
        of_whole = (weights[0] + weights[1]) * shared.times(2).plus(-1)  # that is coth(threshold g)
        below, above = materialize_on_cpu(
            [
                weight * (rest.inverse().times(2).plus(-1)) + of_whole.times(-1)
                for rest, weight in zip(rests, weights[::-1], strict=True)
            ]
        )
        by_g = below.times(start) + above.times(1 - start)
        by_below, by_above, by_square = (
            last_sum(x.re) for x in (below * g, above * g, by_g * g.inverse())
        )
        _, pull_back = jax.vjp(_logs_at_zero, node)
        ((by_threshold, by_drift, by_start),) = pull_back([-last_sum(x.re) for x in weights])
        return (
            by_threshold + start * by_below + (1 - start) * by_above,
            by_drift + threshold * drift * by_square,
            by_start + threshold * (by_below - by_above),
        )

    def abscissa(self, node: Node) -> Values:
        threshold, drift, _ = node
        return -(drift * drift + (math.pi / threshold) ** 2) / 2

    def oriented(self, node: Node, is_last: Array) -> Node:
        return tuple(jnp.where(is_last, *pair) for pair in zip(node, mirrored(node), strict=True))

    def mean(self, node: Node) -> Values:
        return mean_time(node)

    def draw(self, key: PRNGKeyArray, node: Node) -> Values:
        """By inverting the CDF. Given the outcome, the drift's sign makes no difference."""
        threshold, drift, start = node
        pull, gap = materialize_on_cpu((jnp.abs(threshold * drift), 1 - start))
        share = uniform(key, drift.shape)
        low = jnp.log(gap * gap / (50 + 4 * pull * gap))
        log_time = bisect(lambda x: _cdf(jnp.exp(x), pull, gap) > share, low, math.log(6))
        return threshold**2 * jnp.exp(log_time)
