"""DIC, WAIC and PSIS-LOO, as deviances, from pointwise log-likelihoods."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from blackjax.diagnostics import psis_weights
from jaxtyping import Array, Float

from rtmpt_jax.analysis.draws import by_mode, pooled
from rtmpt_jax.devices.calls import Call
from rtmpt_jax.family import Scalar
from rtmpt_jax.hierarchy.schema import Arrays
from rtmpt_jax.results.draws import concatenated, pointwise
from rtmpt_jax.results.evaluator import Evaluator, evaluator_for, rounds
from rtmpt_jax.results.fit import Fit

MOST_PARETO_K = 0.7
_MOST_BYTES = 400_000_000  # of log-likelihoods held at once; more are computed in several passes
_BLOCK = 256  # points


class PointSummary(NamedTuple):
    mean: Scalar
    variance: Scalar
    log_mean_density: Scalar
    left_out: Scalar
    pareto_k: Scalar


def summarise_points(_: None, log_likelihood: Float[Array, "draw point"]) -> PointSummary:
    def summary(values: Float[Array, " draw"]) -> PointSummary:
        log_weights, k = psis_weights(-values)
        varies = values.max() > values.min()
        left_out = jax.nn.logsumexp(jax.nn.log_softmax(log_weights) + values)
        return PointSummary(
            values.mean(),
            values.var(ddof=1),
            jax.nn.logsumexp(values) - np.log(len(values)),
            jnp.where(varies, left_out, values[0]),
            jnp.where(varies, k, 0),
        )

    return jax.lax.map(summary, log_likelihood.T.astype(float), batch_size=_BLOCK)


def _count(draws: Arrays) -> int:
    return len(next(iter(draws.values())))


def _log_likelihoods(evaluator: Evaluator, family: Any, draws: Arrays) -> Iterator[np.ndarray]:
    pieces = evaluator.pieces(pointwise, [draws], size=10, family=family)
    return (piece.log_likelihood for piece in pieces)


def _matrix(
    evaluator: Evaluator, family: Any, draws: Arrays, points: slice | np.ndarray
) -> tuple[Float[np.ndarray, "draw point"], Float[np.ndarray, " draw"]]:
    """Some points' log-likelihoods, and the sum over all points."""
    matrix = np.empty((0, 0), np.float32)
    totals: list[float] = []
    for piece in _log_likelihoods(evaluator, family, draws):
        if not totals:
            matrix = np.empty((_count(draws), piece[:, points].shape[1]), np.float32)
        matrix[len(totals) : len(totals) + len(piece)] = piece[:, points]
        totals += list(piece.astype(np.float32).sum(1, float))
    return matrix, np.array(totals)


def _summaries(
    evaluator: Evaluator, matrix: np.ndarray, totals: np.ndarray
) -> Iterator[pd.DataFrame]:
    centred = (totals - totals.mean()) / (len(totals) - 1)
    for pieces in rounds(matrix.shape[1], _BLOCK):
        blocks = [matrix[:, points] for points, _ in pieces]
        results = evaluator.cpu.answer([Call(summarise_points, None, (x,)) for x in blocks])
        for (_, new), block, result in zip(pieces, blocks, results, strict=True):
            yield pd.DataFrame(result._asdict()).assign(with_total=centred @ block)[:new]


def pointwise_criteria(fit: Fit, family: Any = None) -> pd.DataFrame:
    """Each point's share of each criterion and of its penalty, in the family's order.

    DIC plugs in the posterior mean of the people's parameters, on their link scales, as the R
    package ``rtmpt`` does. With several modes, each has its own mean.
    """
    modes = by_mode(fit)
    draws, counts = concatenated(modes), [_count(own) for own in modes]
    means = concatenated([{name: x.mean(0)[None] for name, x in own.items()} for own in modes])
    parts: list[pd.DataFrame] = []
    with evaluator_for(fit.problem) as evaluator:
        at_means = np.concatenate(list(_log_likelihoods(evaluator, family, means)))
        plugged, step = np.average(at_means, 0, counts), _MOST_BYTES // (4 * sum(counts))
        for first in range(0, len(plugged), step):
            matrix, totals = _matrix(evaluator, family, draws, slice(first, first + step))
            parts += _summaries(evaluator, matrix, totals)
    points = pd.concat(parts, ignore_index=True)
    deviance, fitted = -2 * points["mean"], -2 * points["log_mean_density"]
    penalties = {
        "dic": deviance + 2 * plugged,
        "dic_variance": 2 * points["with_total"],
        "waic": points["variance"],
        "loo": points["log_mean_density"] - points["left_out"],
    }
    values = {
        name: deviance + penalty if name.startswith("dic") else fitted + 2 * penalty
        for name, penalty in penalties.items()
    }
    named = {f"{name}_penalty": penalty for name, penalty in penalties.items()}
    return pd.DataFrame(values | named | {"pareto_k": points["pareto_k"]})


def criteria(fit: Fit) -> pd.DataFrame:
    """The trials, in the input's order, with their shares of each criterion and their Pareto k."""
    points = pointwise_criteria(fit).set_axis(fit.problem.order).sort_index()
    return fit.trials.merge(points, left_index=True, right_index=True, suffixes=("_given", ""))


def log_likelihood(fit: Fit, draws: int | None = None) -> xr.DataArray:
    """Each trial's log-likelihood, per second, in the input's order. By default for every draw.

    With several modes, the draws come mode by mode, and not in the order of ``fit.posterior``.
    """
    chosen = pooled(fit, draws)
    with evaluator_for(fit.problem) as evaluator:
        matrix, _ = _matrix(evaluator, evaluator.family, chosen, np.argsort(fit.problem.order))
    chains = 1 if draws else fit.posterior.sizes["chain"]
    return xr.DataArray(
        matrix.reshape(chains, -1, matrix.shape[1]),
        dims=("chain", "draw", "trial"),
        coords={"row": ("trial", fit.trials["row"].to_numpy(object))},
        name="log_likelihood",
    )
