"""Fill the valleys between the humps of a posterior, so that trajectories cross them.

Where counts leave a ridge, the times often favour both of its ends, and chains seldom pass the
middle. Trajectories then move in a density that has exp(`Valleys.filling`) as a factor. An
iteration goes on with new ones until a position is kept, which happens with the reciprocal of that
factor as its probability. So the draws have the posterior's own distribution, whatever the filling.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from rtmpt_jax.target import Position, Scalar
from rtmpt_kernels.arrays import as_input

_LEAST_SHARE = 0.05  # of the draws, in each hump
_LEAST_DEPTH = 0.4  # in log density, below the lower hump
_OVERFILLING = 1.0  # a valley is deeper than it looks along one mean
_MOST_HEIGHT = 4.0
_MOST_VALLEYS = 3
_SAME_VALLEY = 0.75  # the correlation between the sides that two means put the draws on


class Valleys(NamedTuple):
    """One along each population mean. Most have no height."""

    centre: Float[Array, " mean"]
    half_width: Float[Array, " mean"]
    height: Float[Array, " mean"]

    @classmethod
    def none(cls, means: int) -> "Valleys":
        return cls(*map(as_input, (np.zeros(means), np.ones(means), np.zeros(means))))

    def _offsets(self, position: Position) -> Float[Array, " mean"]:
        return ((position[: len(self.centre)] - self.centre) / self.half_width).clip(-1, 1)

    def filling(self, position: Position) -> Scalar:
        return (self.height * (1 - self._offsets(position) ** 2) ** 2).sum()

    def slope(self, position: Position) -> Position:
        """The gradient of `filling`."""
        offsets = self._offsets(position)
        by_mean = -4 * self.height * offsets * (1 - offsets**2) / self.half_width
        return jnp.pad(by_mean, (0, len(position) - len(by_mean)))


class _Valley(NamedTuple):
    depth: float
    centre: float
    half_width: float
    height: float
    is_beyond: Bool[np.ndarray, " draw"]


def _between_humps(draws: Float[np.ndarray, " draw"]) -> _Valley:
    """The humps are the means of the two parts that explain most of the variance."""
    ordered, total = np.sort(draws), len(draws)
    below = np.arange(int(_LEAST_SHARE * total), int((1 - _LEAST_SHARE) * total))
    sums = np.cumsum(ordered)[below - 1]
    lows, highs = sums / below, (ordered.sum() - sums) / (total - below)
    cut = np.argmax(below * (total - below) * (highs - lows) ** 2)
    centre, half_width = (lows[cut] + highs[cut]) / 2, (highs[cut] - lows[cut]) / 2
    low, middle, high = (
        np.log1p((np.abs(draws - place) <= half_width / 4).sum())
        for place in (lows[cut], centre, highs[cut])
    )
    height = min((low + high) / 2 - middle + _OVERFILLING, _MOST_HEIGHT)
    return _Valley(min(low, high) - middle, centre, half_width, height, draws > centre)


def find_valleys(means: Float[np.ndarray, "draw mean"]) -> Valleys:
    """A valley shows in several means, and is filled along the one in which it is deepest."""
    candidates = [_between_humps(draws) for draws in means.T.astype(float)]
    chosen: dict[int, _Valley] = {}
    for mean, valley in sorted(enumerate(candidates), key=lambda pair: -pair[1].depth):
        if valley.depth < _LEAST_DEPTH or len(chosen) == _MOST_VALLEYS:
            break
        agreements = [np.corrcoef(valley.is_beyond, x.is_beyond)[0, 1] for x in chosen.values()]
        if (np.abs(agreements) < _SAME_VALLEY).all():
            chosen[mean] = valley
    table = np.array(Valleys.none(len(candidates)))
    for mean, valley in chosen.items():
        table[:, mean] = valley.centre, valley.half_width, valley.height
    return Valleys._make(map(as_input, table))
