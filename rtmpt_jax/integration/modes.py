"""The integrals over all of a posterior's modes."""

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp, softmax

from rtmpt_jax.integration.factors import Factors
from rtmpt_jax.integration.mode import ModeIntegrals
from rtmpt_jax.models.bound import BoundModel
from rtmpt_jax.results.draws import Draws
from rtmpt_jax.results.evaluator import Evaluator
from rtmpt_jax.samplers.chain import CHAINS
from rtmpt_jax.samplers.evidence import Evidence, Region
from rtmpt_jax.samplers.modes import masses

GOOD_ERROR = 0.2  # nats
PEOPLE_DRAWS = 1000
_STREAM = 1, 2  # keeps these random numbers apart from a fit's others


class Integrals:
    def __init__(self, bound: BoundModel, evaluator: Evaluator, draws: Draws, seed: int) -> None:
        self._draws, self._means = draws, bound.target.dimensions.means
        factors, generator = Factors(bound.target), np.random.default_rng([seed, *_STREAM])
        self._modes = [ModeIntegrals(factors, evaluator, x, generator) for x in draws.whole(bound)]

    def by_mode(self, error: float = GOOD_ERROR) -> list[Evidence]:
        means = np.array([mode.points[..., : self._means] for mode in self._modes])
        centres, sds = means.mean((1, 2)), means.std((1, 2))
        regions = [Region.of(number, centres, sds) for number in range(len(means))]
        return [mode.evidence(x, error) for mode, x in zip(self._modes, regions, strict=True)]

    def total(self, wanted_error: float) -> Evidence:
        """Modes that were too light to sample count with the weights that annealing gave them."""
        estimates, errors = np.transpose(self.by_mode(wanted_error))
        light = np.reshape([mode.evidence for mode in self._draws.light_modes], (-1, 2))
        total, at_most = (
            logsumexp(np.append(estimates, estimates[0] + x)) for x in (light[:, 0], light.sum(1))
        )
        error = np.hypot(np.linalg.norm(softmax(estimates) * errors), at_most - total)
        return Evidence(float(total), float(error))

    def reweighed(self) -> Draws:
        """The draws with these masses for their modes, unless annealing's are the better known."""
        draws, found = self._draws, self.by_mode()
        errors = [
            (x.error, mode.evidence.error) for x, mode in zip(found, draws.modes, strict=True)
        ]
        new_error, old_error = np.linalg.norm(errors, axis=0)
        if new_error > old_error:
            return draws
        modes = [mode._replace(evidence=x) for mode, x in zip(draws.modes, found, strict=True)]
        modes.sort(key=lambda mode: -mode.evidence.estimate)
        lead = Evidence(modes[0].evidence.estimate - found[0].estimate, 0.0)
        light = [x._replace(evidence=x.evidence.relative_to(lead)) for x in draws.light_modes]
        return draws._replace(modes=modes, light_modes=light)

    def people(self) -> Float[np.ndarray, "draw person"]:
        """Each person's log likelihood given the population, at draws from the modes by mass."""
        shares = masses([mode.evidence for mode in self._draws.modes])
        count = min(PEOPLE_DRAWS // CHAINS, self._draws.length / shares.max())
        counts = np.round(shares * count).astype(int)
        pairs = zip(self._modes, counts, strict=True)
        found = [mode.at_draws(count) for mode, count in pairs if count]
        return np.vstack([chain for _, integrated in found for chain in integrated.people])
