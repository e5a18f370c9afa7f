"""DIC, WAIC and PSIS-LOO, as deviances, from pointwise log-likelihoods."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from blackjax.diagnostics import psis_weights
from jaxtyping import Array, Float

from rtmpt_jax.analysis.draws import by_mode, pooled
from rtmpt_jax.devices.calls import Call, once
from rtmpt_jax.errors import InputError
from rtmpt_jax.progress import working
from rtmpt_jax.results.draws import concatenated, pointwise
from rtmpt_jax.results.evaluator import Evaluator, evaluator_for, rounds
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.target import Data, ParameterValues, Scalar

MOST_PARETO_K = 0.7
_MOST_HIGH_K = 0.01  # as a share of the points,
_FEW_HIGH_K = 3  # but so few cannot move a total by more than a few units
_MOST_BYTES = 400_000_000  # of log-likelihoods held at once; more are computed in several passes
_BLOCK = 256  # points


class PointSummary(NamedTuple):
    mean: Scalar
    variance: Scalar
    log_mean_density: Scalar
    left_out: Scalar
    pareto_k: Scalar


def _smoothed(log_ratios: Float[Array, " draw"]) -> tuple[Float[Array, " draw"], Scalar]:
    """`psis_weights` of descending ratios. It sorts slowly, so it is given only the largest: so
    many that the usual tail is a fifth of them, which is the most that it takes."""
    largest, rest = jnp.split(
        log_ratios, [min(len(log_ratios), 5 * int(3 * len(log_ratios) ** 0.5))]
    )
    log_weights, k = psis_weights(largest, r_eff=1e-9)
    return jnp.append(log_weights + largest[-1] - log_weights[-1], rest), k


def summarise_points(_: None, log_likelihood: Float[Array, "draw point"]) -> PointSummary:
    """Each point's values must be in ascending order."""

    def summary(values: Float[Array, " draw"]) -> PointSummary:
        log_weights, k = _smoothed(-values)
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


def mode_weights(counts: Sequence[int]) -> Float[np.ndarray, "mode draw"]:
    """For draws that come mode by mode, so many from each. All add up to 1."""
    return np.repeat(np.eye(len(counts)), counts, axis=1) / sum(counts)


def mode_means(
    target: Any, draws: ParameterValues, weights: Float[Array, "mode draw"], data: Data
) -> ParameterValues:
    """The posterior mean that DIC plugs in, for each mode."""
    return jax.lax.map(
        lambda of_mode: target.plug_in(draws, of_mode / of_mode.sum(), data), weights
    )


def shares(points: Any, plugged: Any) -> dict[str, Any]:
    """Each point's share of DIC, WAIC and LOO and of their penalties, from a `PointSummary`."""
    deviance, fitted = -2 * points.mean, -2 * points.log_mean_density
    p_dic, p_loo = deviance + 2 * plugged, points.log_mean_density - points.left_out
    values = {
        "dic": deviance + p_dic,
        "waic": fitted + 2 * points.variance,
        "loo": fitted + 2 * p_loo,
    }
    penalties = {"dic_penalty": p_dic, "waic_penalty": points.variance, "loo_penalty": p_loo}
    return values | penalties | {"pareto_k": points.pareto_k}


def is_reliable(criterion: str, points: Any) -> Any:
    """Whether "dic" or "loo" passes its diagnostic, from the `shares`."""
    if criterion == "dic":
        # On a curved ridge the posterior mean fits badly, which lowers pD and flatters the model.
        return points["dic_penalty"].sum() > points["waic_penalty"].sum() / 2
    is_high = points["pareto_k"] > MOST_PARETO_K
    return is_high.sum() <= max(_MOST_HIGH_K * len(is_high), _FEW_HIGH_K)


def _count(draws: ParameterValues) -> int:
    return len(jax.tree.leaves(draws)[0])


def _log_likelihoods(
    evaluator: Evaluator, target: Any, draws: ParameterValues
) -> Iterator[np.ndarray]:
    pieces = evaluator.pieces(pointwise, [draws], size=10, target=target)
    return (piece.log_likelihood for piece in pieces)


def _matrix(
    evaluator: Evaluator, target: Any, draws: ParameterValues, points: slice | np.ndarray
) -> tuple[Float[np.ndarray, "draw point"], Float[np.ndarray, " draw"]]:
    """Some points' log-likelihoods, and the sum over all points."""
    matrix = np.empty((0, 0), np.float32)
    totals: list[float] = []
    for piece in _log_likelihoods(evaluator, target, draws):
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
        calls = [Call(summarise_points, None, (np.sort(x, axis=0),)) for x in blocks]
        results = evaluator.cpu.answer(calls)
        for (_, new), block, result in zip(pieces, blocks, results, strict=True):
            yield pd.DataFrame(result._asdict()).assign(with_total=centred @ block)[:new]


@working("Leaving trials out")
def pointwise_criteria(fit: Fit, target: Any = None) -> pd.DataFrame:
    """Each point's share of each criterion and of its penalty, in the target's order."""
    modes = by_mode(fit)
    draws, weights = concatenated(modes), mode_weights([_count(mode) for mode in modes])
    parts: list[pd.DataFrame] = []
    with evaluator_for(fit.bound) as evaluator:
        arguments = draws, weights, evaluator.data
        means = once(evaluator.cpu, mode_means, target or evaluator.target, *arguments)
        at_means, _ = _matrix(evaluator, target, means, slice(None))
        plugged = weights.sum(1) @ at_means
        step = _MOST_BYTES // (4 * _count(draws))
        for first in range(0, len(plugged), step):
            matrix, totals = _matrix(evaluator, target, draws, slice(first, first + step))
            parts += _summaries(evaluator, matrix, totals)
    points = pd.concat(parts, ignore_index=True)
    table = pd.DataFrame(shares(PointSummary(*(points[n] for n in PointSummary._fields)), plugged))
    penalty = 2 * points["with_total"]
    return table.assign(dic_variance=penalty - 2 * points["mean"], dic_variance_penalty=penalty)


def criteria(fit: Fit) -> pd.DataFrame:
    """The trials, in the input's order, with their shares of each criterion and their Pareto k.

    Args:
        fit: Of either kind of model.
    """
    points = pointwise_criteria(fit).set_axis(fit.bound.order).sort_index()
    return fit.trials.merge(points, left_index=True, right_index=True, suffixes=("_given", ""))


@working("Computing log-likelihoods")
def log_likelihood(fit: Fit, draws: int | None = None, *, by: str = "trial") -> xr.DataArray:
    """The log-likelihood, with densities per second, at posterior draws.

    With several modes, the draws come mode by mode, and not in the order of ``fit.posterior``.

    Args:
        fit: Of either kind of model.
        draws: How many, evenly spaced. By default all.
        by: "trial" for each trial's, in the input's order, or "person" for each person's.
    """
    if by not in ("trial", "person"):
        raise InputError(f"The log-likelihood comes by 'trial' or by 'person', not by {by!r}.")
    chosen = pooled(fit, draws)
    with evaluator_for(fit.bound) as evaluator:
        if by == "person":
            person, pieces = (
                evaluator.data.schedule.person,
                _log_likelihoods(evaluator, None, chosen),
            )
            matrix = np.array([np.bincount(person, draw) for piece in pieces for draw in piece])
            coords = {"person": ("person", fit.posterior["person"].to_numpy())}
        else:
            matrix, _ = _matrix(evaluator, evaluator.target, chosen, np.argsort(fit.bound.order))
            coords = {"row": ("trial", fit.trials["row"].to_numpy(object))}
    values = matrix.reshape(1 if draws else fit.posterior.sizes["chain"], -1, matrix.shape[1])
    return xr.DataArray(values, coords, ("chain", "draw", by), "log_likelihood")
