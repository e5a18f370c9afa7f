"""The samplers' pure steps, bound to one posterior, one device and one stream of keys."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rtmpt_jax.family import Data, Family
from rtmpt_jax.samplers.chain import CHUNK, Chain, Draws, Sampler, Tuning
from rtmpt_jax.samplers.device import Device, Lane, Step, cores, key_for
from rtmpt_jax.samplers.metric import METRIC_DRAWS, Metric, estimate_metric

_LONG = 100  # leapfrog steps

History = Float[Array, "draw coordinate"]


def joined(parts: Sequence[Any], axis: int = 0) -> Any:
    """Concatenate like pytrees, wherever their arrays live."""

    def join(*arrays: Any) -> Any:
        return (jnp if isinstance(arrays[0], jax.Array) else np).concatenate(arrays, axis)

    return jax.tree.map(join, *parts)


def spaced(history: History, count: int = METRIC_DRAWS) -> History:
    """A fixed number of evenly spaced draws, so that one compiled step serves any history."""
    return history[np.linspace(0, len(history) - 1, count).round().astype(int)]


def rounds(count: int, size: int) -> Iterator[list[tuple[np.ndarray, int]]]:
    """Row numbers in pieces of one size, a piece for each core, each with how many are new."""
    for first in range(0, count, size * cores()):
        starts = range(first, min(count, first + size * cores()), size)
        yield [(np.arange(start, start + size) % count, count - start) for start in starts]


def _each(
    static: tuple[Callable[..., Any], Hashable], draws: tuple[Array, ...], data: Data, *shared: Any
) -> Any:
    step, family = static
    draws = jax.tree.map(lambda x: x.astype(float) if x.dtype == jnp.float32 else x, draws)
    return jax.lax.map(lambda draw: step(family, *draw, data, *shared), draws)


@dataclass
class Engine:
    family: Family
    data: Data
    device: Device
    seed: tuple[int, ...]
    calls: int = 0
    """The seed, this count and a lane's index make the lane's key."""

    def random(self, step: Step, lanes: Sequence[Lane], effort: int = 0) -> list[Any]:
        """``step(family, key, *lane, data)`` for each lane."""
        self.calls += 1
        keyed = [
            (key_for(*self.seed, self.calls, i), *lane, self.data) for i, lane in enumerate(lanes)
        ]
        return self.device.map(step, self.family, keyed, effort)

    def pieces(
        self, step: Step, draws: Sequence[Any], *shared: Any, size: int = CHUNK, family: Any = None
    ) -> Iterator[Any]:
        """``step(family, *draw, data, *shared)`` for each row of the arrays ``draws``.

        The results come in pieces of one size, which compiles once and bounds the memory.
        """
        static = step, family or self.family
        for pieces in rounds(len(draws[0]), size):
            lanes = [(tuple(x[rows] for x in draws), self.data, *shared) for rows, _ in pieces]
            for (_, new), result in zip(pieces, self.device.map(_each, static, lanes), strict=True):
                yield jax.tree.map(lambda x, new=new: np.asarray(x)[:new], result)

    def over(self, step: Step, draws: Sequence[Any], *shared: Any, **options: Any) -> Any:
        """All of `pieces` at once."""
        return joined(list(self.pieces(step, draws, *shared, **options)))

    def keys(self, count: int) -> np.ndarray:
        self.calls += 1
        return np.random.default_rng([*self.seed, self.calls]).integers(
            2**32, size=(count, 2), dtype=np.uint32
        )

    def metrics(self, histories: Sequence[History], probes: int) -> list[Metric]:
        """A metric for each history, with the curvature averaged over ``probes`` draws."""
        lanes = [
            (
                spaced(history),
                np.float64(min(len(history), METRIC_DRAWS)),
                np.int64(METRIC_DRAWS // probes),
                self.data,
            )
            for history in histories
        ]
        return self.device.map(estimate_metric, self.family, lanes, probes)

    def advance(
        self,
        sampler: Sampler,
        chains: Sequence[Chain],
        tunings: Sequence[Tuning],
        thin: int = 1,
        adapt: float = 0.0,
    ) -> tuple[list[Chain], list[Draws], list[float]]:
        """One chunk of each chain: the chains, their draws and their step sizes."""
        settings = np.int64(thin), np.float64(adapt)
        lanes = [(*pair, *settings) for pair in zip(chains, tunings, strict=True)]
        steps = max(tuning.duration / tuning.step_size for tuning in tunings)
        results = self.random(sampler, lanes, effort=thin * (1 + int(steps // _LONG)))
        return [r[0] for r in results], [r[1] for r in results], [float(r[2]) for r in results]
