"""The posterior mass of a mode, by annealed importance sampling in both directions.

Annealing from the mode's Gaussian up to the posterior gives, on average, a lower bound on the log
mass. Annealing down from a posterior draw gives an upper bound (Grosse, Ghahramani & Adams 2015).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc.proposal import safe_energy_diff, static_binomial_sampling
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from scipy.special import logsumexp

from rtmpt_jax.family import Data, Family, Position, Scalar
from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.chain import Tuning

_DURATION = 2.0
_MOST_STEPS = 40


class Evidence(NamedTuple):
    """A mode's log mass, up to a constant that all modes share."""

    estimate: float
    error: float

    @classmethod
    def from_runs(cls, up: Float[np.ndarray, " run"], down: Float[np.ndarray, " run"]) -> "Evidence":
        lower = logsumexp(up) - np.log(len(up))
        upper = np.log(len(down)) - logsumexp(-down)
        noise = np.sqrt((up.var(ddof=1) / len(up) + down.var(ddof=1) / len(down)) / 4)
        return cls(float(lower + upper) / 2, float(np.hypot((upper - lower) / 2, noise)))


def anneal(
    family: Family,
    key: PRNGKeyArray,
    draw: Position,
    upward: Bool[Array, ""],
    stages: Int[Array, ""],
    tuning: Tuning,
    data: Data,
) -> Scalar:
    """One run's estimate of the log mass. A downward run starts from ``draw``."""
    metric, size = tuning.metric, len(draw)
    start_key, key = jax.random.split(key)
    steps = jnp.ceil(jnp.minimum(_DURATION / tuning.step_size, _MOST_STEPS)).astype(int)

    def heat(stage: Array) -> Scalar:
        """The posterior's share. It changes slowest at the ends, where the weights vary most."""
        done = jnp.where(upward, stage, stages - stage) / stages
        return done**2 * (3 - 2 * done)

    def move(stage: Array, carry: tuple[Array, Scalar, Scalar]) -> tuple[Array, Scalar, Scalar]:
        white, log_ratio, estimate = carry
        jitter_key, momentum_key, accept_key = jax.random.split(jax.random.fold_in(key, stage), 3)
        share = heat(stage)
        posterior = hmc.white_force(family, metric, metric.centre + metric.colour(white), data)

        def force(y: Position) -> Position:
            return (share * posterior(y) - (1 - share) * (white + y)).astype(y.dtype)

        # Stage 0 stands still, and only finds the first ratio of posterior to Gaussian.
        step_size = (stage > 0) * tuning.step_size * jax.random.uniform(jitter_key, (), float, 0.4, 1)
        displacement, gain = hmc.trajectory(momentum_key, force, size, step_size, steps)
        moved = white + displacement
        new_ratio = family.log_density(metric.centre + metric.colour(moved), data) + moved @ moved / 2
        surplus = safe_energy_diff(
            white @ white / 2 - share * log_ratio, moved @ moved / 2 - share * new_ratio + gain
        )
        (white, log_ratio), _ = static_binomial_sampling(
            accept_key, jnp.where(stage > 0, surplus, 0), (white, log_ratio), (moved, new_ratio)
        )
        return white, log_ratio, estimate + jnp.abs(heat(stage + 1) - share) * log_ratio

    start = jnp.where(
        upward, jax.random.normal(start_key, (size,)), metric.whiten(draw - metric.centre)
    )
    _, _, estimate = jax.lax.fori_loop(0, stages, move, (start, 0.0, metric.log_volume))
    return estimate
