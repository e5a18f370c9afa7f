"""The posterior mass of a mode, by annealed importance sampling in both directions.

The path runs from the mode's Gaussian q to the posterior p through q^(1 - b) p^b, where b
is the inverse temperature. Annealing
up gives, on average, a lower bound on the log mass, and annealing down an upper bound (Grosse,
Ghahramani & Adams 2015). Near the top the path spreads along ridges faster than any chain can
follow, so annealing stops short there, and the mode's own draws bridge the rest by importance
sampling. Annealing is confined to the mode's `Region`, or it would count a neighbour's mass.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc.proposal import safe_energy_diff, static_binomial_sampling
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray
from scipy.special import logsumexp, softmax

from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.chain import Tuning
from rtmpt_jax.samplers.metric import Metric
from rtmpt_jax.target import Data, Position, Scalar, Target
from rtmpt_kernels.fusion import materialize_on_cpu

DURATION = 2.0
MOST_STEPS = 40
_EVEN_BELOW = 0.2  # below this the inverse temperature moves evenly
_LEAST_EFFECTIVE_SHARE = 0.06
_BATCHES = 8
# In the sum of two modes' SDs. A nearer bound would cut off a mode's own mass.
_LEAST_DISTANCE = 2.0


class Evidence(NamedTuple):
    """The log of a mass and its standard error. Annealing leaves out a constant."""

    estimate: float
    error: float

    def relative_to(self, other: "Evidence") -> "Evidence":
        return Evidence(self.estimate - other.estimate, float(np.hypot(self.error, other.error)))


class Region(NamedTuple):
    """Bounds on the population means, which part a mode from the others."""

    low: Float[np.ndarray, " mean"]
    high: Float[np.ndarray, " mean"]

    @classmethod
    def of(
        cls, mode: int, centres: Float[np.ndarray, "mode mean"], sds: Float[np.ndarray, "mode mean"]
    ) -> "Region":
        """Each other mode is kept out along the mean in which it lies furthest away."""
        low, high = np.full(centres.shape[1], -np.inf), np.full(centres.shape[1], np.inf)
        for distance in (centres - centres[mode]) / (sds + sds[mode]):
            mean = np.abs(distance).argmax()
            bound = centres[mode, mean] + distance[mean] * sds[mode, mean]
            if distance[mean] > _LEAST_DISTANCE:
                high[mean] = min(high[mean], bound)
            elif distance[mean] < -_LEAST_DISTANCE:
                low[mean] = max(low[mean], bound)
        return cls(low, high)

    def holds(
        self, position: Float[Array | np.ndarray, "*draw coordinate"]
    ) -> Bool[ArrayLike, "*draw"]:
        means = position[..., : len(self.low)]
        return ((means > self.low) & (means < self.high)).all(-1)


class Bridge(NamedTuple):
    """The last stretch of the path, from ``top`` to the posterior."""

    top: float
    gain: Evidence
    weights: Float[np.ndarray, " draw"]
    """They turn the posterior's draws into draws at ``top``."""

    @classmethod
    def widest(cls, log_ratio: Float[np.ndarray, " draw"]) -> "Bridge":
        """The longest stretch that leaves the weights enough effective draws."""
        for top in 1 - np.geomspace(0.5, 1e-6, 120):
            weights = softmax((top - 1) * log_ratio)
            if weights @ weights * len(weights) * _LEAST_EFFECTIVE_SHARE < 1:
                break
        gain = np.log(len(weights)) - logsumexp((top - 1) * log_ratio)
        batches = np.array([part.sum() for part in np.array_split(weights, _BATCHES)])
        return cls(top, Evidence(gain, batches.std(ddof=1) * np.sqrt(_BATCHES)), weights)

    def starts(self, count: int) -> Int[np.ndarray, " run"]:
        return np.searchsorted(np.cumsum(self.weights), (np.arange(count) + 0.5) / count)

    def evidence(self, up: Float[np.ndarray, " run"], down: Float[np.ndarray, " run"]) -> Evidence:
        """The midpoint of the two bounds. Its error counts half their gap and the runs' scatter."""
        lower = logsumexp(up) - np.log(len(up))
        upper = np.log(len(down)) - logsumexp(-down)
        scatter = np.sqrt((up.var(ddof=1) / len(up) + down.var(ddof=1) / len(down)) / 4)
        error = np.linalg.norm([(upper - lower) / 2, scatter, self.gain.error])
        return Evidence(float((lower + upper) / 2 + self.gain.estimate), float(error))


def _log_ratio(target: Target, metric: Metric, whitened: Position, data: Data) -> Scalar:
    """log p - log q, up to a constant that all modes share."""
    log_density = target.log_density(
        materialize_on_cpu(metric.centre + metric.unwhiten(whitened)), data
    )
    return log_density + whitened @ whitened / 2 + metric.log_volume


def log_ratios(
    target: Target, draws: Float[Array, "draw coordinate"], metric: Metric, data: Data
) -> tuple[Float[Array, "draw coordinate"], Float[Array, " draw"]]:
    """The draws in whitened coordinates, and log p - log q at each."""
    whitened = jax.vmap(metric.whiten)(draws - metric.centre)
    return whitened, jax.lax.map(lambda draw: _log_ratio(target, metric, draw, data), whitened)


def anneal(
    target: Target,
    key: PRNGKeyArray,
    draw: Position,
    upward: Bool[Array, ""],
    stages: Int[Array, ""],
    top: Scalar,
    region: Region,
    tuning: Tuning,
    data: Data,
) -> Scalar:
    """One run's estimate of the log mass at ``top``. Downward, it starts at ``draw``."""
    metric, size = tuning.metric, len(draw)
    start_key, key = jax.random.split(key)
    steps = jnp.ceil(jnp.minimum(DURATION / tuning.step_size, MOST_STEPS)).astype(int)

    def inverse_temperature(stage: Array) -> Scalar:
        """The posterior's share. It moves evenly in log odds, slowest where weights vary most."""
        done = jnp.where(upward, stage, stages - stage) / stages
        odds = _EVEN_BELOW * (1 + top / (1 - top) / _EVEN_BELOW) ** done - _EVEN_BELOW
        return odds / (1 + odds)

    def move(stage: Array, carry: tuple[Array, Scalar, Scalar]) -> tuple[Array, Scalar, Scalar]:
        whitened, log_ratio, estimate = carry
        jitter_key, momentum_key, accept_key = jax.random.split(jax.random.fold_in(key, stage), 3)
        share = inverse_temperature(stage)
        posterior = hmc.whitened_gradient(
            target, metric, metric.centre + metric.unwhiten(whitened), data
        )

        def gradient(y: Position) -> Position:
            return (share * posterior(y) - (1 - share) * (whitened + y)).astype(y.dtype)

        # Stage 0 stands still, and only finds the first ratio of posterior to Gaussian.
        step_size = (
            (stage > 0) * tuning.step_size * jax.random.uniform(jitter_key, (), float, 0.4, 1)
        )
        momentum = hmc.fresh_momentum(momentum_key, size)
        displacement, gain = hmc.trajectory(momentum, gradient, step_size, steps)
        moved = whitened + displacement
        new_ratio = _log_ratio(target, metric, moved, data)
        surplus = safe_energy_diff(
            whitened @ whitened / 2 - share * log_ratio,
            moved @ moved / 2 - share * new_ratio + gain,
        )
        inside = region.holds(metric.centre + metric.unwhiten(moved))
        surplus = jnp.where(inside, surplus, -jnp.inf)
        (whitened, log_ratio), _ = static_binomial_sampling(
            accept_key, jnp.where(stage > 0, surplus, 0), (whitened, log_ratio), (moved, new_ratio)
        )
        return (
            whitened,
            log_ratio,
            estimate + jnp.abs(inverse_temperature(stage + 1) - share) * log_ratio,
        )

    start = jnp.where(upward, jax.random.normal(start_key, (size,)), draw)
    with jax.named_scope("stages"):
        _, _, estimate = jax.lax.fori_loop(0, stages, move, (start, 0.0, 0.0))
    return estimate
