"""The integrals in one mode of a posterior, from its draws.

Each chain's draws are weighed against densities that were fitted to the other chains. Fitted to
the same draws, those would flatter them, and lower the evidence by a nat or more.
"""

from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from rtmpt_jax.hierarchy.state import Values
from rtmpt_jax.integration.bridge import Copula, bridge
from rtmpt_jax.integration.factors import Blocks, Factors, Point
from rtmpt_jax.integration.people import Guide, Integrated, integrate
from rtmpt_jax.likelihoods.protocol import Data
from rtmpt_jax.results.evaluator import Evaluator
from rtmpt_jax.samplers.chain import CHAINS, CHUNK
from rtmpt_jax.samplers.evidence import Evidence, Region

_PIECE = CHUNK // 2


class Split(NamedTuple):
    point: Point
    blocks: Blocks
    own: Blocks
    """The people's parameters, which mean the same whatever the population's."""


def _split(factors: Factors, values: Values, data: Data) -> Split:
    point, blocks = factors.split(values, data)
    offset, matrix = factors.centring(point, data)
    return Split(point, blocks, offset + blocks @ matrix.T)


class ModeIntegrals:
    def __init__(
        self, factors: Factors, evaluator: Evaluator, draws: Values, generator: np.random.Generator
    ) -> None:
        """The ``draws`` come chain after chain."""
        self._factors, self._evaluator, self._generator = factors, evaluator, generator
        flat = evaluator.over(_split, [draws], target=factors)
        self._draws = jax.tree.map(lambda x: x.reshape(CHAINS, -1, *x.shape[1:]), flat)
        self.points: Float[np.ndarray, "chain draw population"] = self._draws.point
        self._order = generator.permutation(self.points.shape[1])
        self._at_draws: list[Integrated] = []
        """For `CHUNK` draws of each chain at a time, in that order."""
        self._of_proposal: list[np.ndarray] = []
        """Log ratios, for as many at a time."""

    @staticmethod
    def _of_others(draws: np.ndarray) -> list[np.ndarray]:
        return [np.concatenate(np.delete(draws, chain, axis=0)) for chain in range(CHAINS)]

    @cached_property
    def _guides(self) -> list[Guide]:
        return list(map(Guide.of, self._of_others(self._draws.own)))

    def _integrate(self, points: np.ndarray, blocks: np.ndarray, is_drawn: bool) -> Integrated:
        keys = self._generator.integers(2**32, size=(*points.shape[:2], 2), dtype=np.uint32)
        flags, options = np.full(points.shape[1], is_drawn), {"size": _PIECE}
        by_chain = [
            self._evaluator.over(integrate, [*draws, flags], guide, target=self._factors, **options)
            for *draws, guide in zip(keys, points, blocks, self._guides, strict=True)
        ]
        return jax.tree.map(lambda *parts: np.stack(parts), *by_chain)

    def at_draws(self, count: int) -> tuple[Float[np.ndarray, "chain draw population"], Integrated]:
        """At most so many points of each chain, in the order drawn, and the integrals there."""
        wanted = self._order[:count]
        for first in range(CHUNK * len(self._at_draws), len(wanted), CHUNK):
            picks = self._order[first : first + CHUNK]
            drawn = self.points[:, picks], self._draws.blocks[:, picks]
            self._at_draws.append(self._integrate(*drawn, is_drawn=True))
        in_time = np.argsort(wanted)
        joined = jax.tree.map(lambda *x: np.concatenate(x, axis=1)[:, in_time], *self._at_draws)
        return self.points[:, wanted[in_time]], joined

    @cached_property
    def _copulas(self) -> list[Copula]:
        return list(map(Copula, self._of_others(self.points)))

    def _log_ratios(self, points: np.ndarray, integrated: Integrated) -> np.ndarray:
        proposal = [copula.log_density(x) for copula, x in zip(self._copulas, points, strict=True)]
        return np.subtract(integrated.log_prior + integrated.people.sum(-1), proposal)

    def _propose(self, region: Region) -> np.ndarray:
        points = np.array([copula.draw(self._generator, CHUNK) for copula in self._copulas])
        integrated = self._integrate(points, self._draws.blocks[:, :CHUNK], is_drawn=False)
        return np.where(region.holds(points), self._log_ratios(points, integrated), -np.inf)

    def evidence(self, region: Region, error: float) -> Evidence:
        """It doubles the draws until it is within this error, or there are no more."""
        count = CHUNK * max(1, len(self._of_proposal))
        while True:
            of_posterior = self._log_ratios(*self.at_draws(count))
            while CHUNK * len(self._of_proposal) < of_posterior.shape[1]:
                self._of_proposal.append(self._propose(region))
            found = bridge(of_posterior, np.ravel(self._of_proposal))
            if found.error < error or count >= len(self._order):
                return found
            count *= 2
