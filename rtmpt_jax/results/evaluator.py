"""Compute something at each of many draws, on all cores and in bounded memory."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rtmpt_jax.devices.calls import Call, Step
from rtmpt_jax.devices.choice import open_cores
from rtmpt_jax.devices.cores import Cores, cores
from rtmpt_jax.models.bound import BoundModel, observed_data
from rtmpt_jax.progress import note_share
from rtmpt_jax.samplers.chain import CHUNK
from rtmpt_jax.target import Data, Target


def rounds(count: int, size: int) -> Iterator[list[tuple[np.ndarray, int]]]:
    """Row numbers in pieces of one size, a piece for each core, each with how many are new."""
    for first in range(0, count, size * cores()):
        starts = range(first, min(count, first + size * cores()), size)
        yield [(np.arange(start, start + size) % count, count - start) for start in starts]
        note_share(starts[-1] / count)


def _each(static: tuple[Step, Hashable], draws: Sequence[Any], data: Data, *shared: Any) -> Any:
    step, target = static
    draws = jax.tree.map(lambda x: x.astype(float) if x.dtype == jnp.float32 else x, draws)
    return jax.lax.map(lambda draw: step(target, *draw, data, *shared), draws)


@dataclass
class Evaluator:
    target: Target
    data: Data
    cpu: Cores

    def without_trials(self) -> "Evaluator":
        """For steps that can do with `Target.without_trials`."""
        return replace(self, data=self.target.without_trials(self.data))

    def pieces(
        self, step: Step, draws: Sequence[Any], *shared: Any, size: int = CHUNK, target: Any = None
    ) -> Iterator[Any]:
        """``step(target, *draw, data, *shared)`` for each row of the pytrees ``draws``.

        The results come in pieces of one size, which compiles once.
        """
        static = step, target or self.target
        for pieces in rounds(len(jax.tree.leaves(draws)[0]), size):
            calls = [
                Call(_each, static, (jax.tree.map(itemgetter(rows), draws), self.data, *shared))
                for rows, _ in pieces
            ]
            for (_, new), result in zip(pieces, self.cpu.answer(calls), strict=True):
                yield jax.tree.map(itemgetter(slice(new)), result)

    def over(self, step: Step, draws: Sequence[Any], *shared: Any, **options: Any) -> Any:
        """All of `pieces` at once."""
        pieces = self.pieces(step, draws, *shared, **options)
        return jax.tree.map(lambda *parts: np.concatenate(parts), *pieces)


@contextmanager
def evaluator_for(bound: BoundModel) -> Iterator[Evaluator]:
    with open_cores() as cpu:
        yield Evaluator(bound.target, observed_data(bound, cpu), cpu)
