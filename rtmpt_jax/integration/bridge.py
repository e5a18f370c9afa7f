"""Bridge sampling, between a posterior and a density fitted to its draws."""

import arviz_stats
import numpy as np
from jaxtyping import Float
from scipy import optimize, special, stats
from scipy.interpolate import make_interp_spline

from rtmpt_jax.samplers.evidence import Evidence

Points = Float[np.ndarray, "draw coordinate"]
_SCORES = np.linspace(-2.4, 2.4, 9)
_DEGREES_OF_FREEDOM = 150
_SHRINKAGE = 12.0
_LEAST_VARIANCE = 0.005
_LEAST_OVERLAP = 8
_MOST_LOG_RATIO = 1e6


class Copula:
    """Student's t in the normal scores of each coordinate. Scores straighten a curved ridge, and
    the long tail of an SD that may be 0."""

    def __init__(self, draws: Points) -> None:
        knots = np.quantile(draws, special.ndtr(_SCORES), axis=0).T
        self._to_scores = [make_interp_spline(x, _SCORES, k=1) for x in knots]
        self._from_scores = [make_interp_spline(_SCORES, x, k=1) for x in knots]
        scores = self._scores(draws)
        sd, correlation = scores.std(0), np.atleast_2d(np.corrcoef(scores.T))
        # Most correlations are noise, which would cost more than the few real ones gain.
        correlation *= correlation**2 / (correlation**2 + _SHRINKAGE / len(draws))
        np.fill_diagonal(correlation, 1)
        values, vectors = np.linalg.eigh(correlation)
        correlation = vectors * values.clip(_LEAST_VARIANCE) @ vectors.T
        shape = correlation * np.outer(sd, sd)
        self._law = stats.multivariate_t(scores.mean(0), shape, _DEGREES_OF_FREEDOM)

    def _scores(self, points: Points, derivative: int = 0) -> Points:
        pairs = zip(self._to_scores, points.T, strict=True)
        return np.transpose([spline(x, derivative) for spline, x in pairs])

    def draw(self, generator: np.random.Generator, count: int) -> Points:
        pairs = zip(self._from_scores, self._law.rvs(count, generator).T, strict=True)
        return np.transpose([spline(score) for spline, score in pairs])

    def log_density(self, points: Points) -> Float[np.ndarray, " draw"]:
        return self._law.logpdf(self._scores(points)) + np.log(self._scores(points, 1)).sum(1)


def bridge(
    of_posterior: Float[np.ndarray, "chain draw"], of_proposal: Float[np.ndarray, " proposed"]
) -> Evidence:
    """From the log ratios of the two densities, at the draws of each.

    The usual error rests on those of the posterior's draws that could be the proposal's. If they
    are few, the error reaches to the lower and the upper bound that each side gives alone.
    """
    centre = np.median(of_posterior)
    first, second = (
        np.nan_to_num(x - centre, nan=-np.inf).clip(-_MOST_LOG_RATIO, _MOST_LOG_RATIO)
        for x in (of_posterior, of_proposal)
    )

    def terms(log_mass: float) -> tuple[np.ndarray, np.ndarray]:
        return special.expit(log_mass - first), special.expit(second - log_mass)

    def imbalance(log_mass: float) -> float:
        below, above = terms(log_mass)
        return below.mean() - above.mean()

    log_mass = optimize.brentq(imbalance, -2 * _MOST_LOG_RATIO, 2 * _MOST_LOG_RATIO)
    below, above = terms(log_mass)
    with np.errstate(divide="ignore", invalid="ignore"):
        effective = np.fmin(arviz_stats.ess(below, method="mean"), below.size)
        variance = below.var() / effective + above.var() / above.size
        slope = np.mean(below * (1 - below)) + np.mean(above * (1 - above))
        error = np.sqrt(variance) / slope
    if below.sum() < _LEAST_OVERLAP:
        lower = special.logsumexp(second) - np.log(second.size)
        upper = np.log(first.size) - special.logsumexp(-first)
        error = max(upper - log_mass, log_mass - lower, 1)
    return Evidence(float(centre + log_mass), float(error))
