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

from rtmpt_jax.analysis.draws import engine_for, positions
from rtmpt_jax.family import Data, Family, Position, Quantities, Scalar
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.sampling import pointwise
from rtmpt_jax.samplers.device import once
from rtmpt_jax.samplers.engine import Engine, joined, rounds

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


def _quantities(family: Family, position: Position, data: Data) -> Quantities:
    return family.quantities(position, data)


def _log_likelihood(family: Family, quantities: Quantities, data: Data) -> Array:
    return family.pointwise(quantities, data).log_likelihood


def _at_position(family: Family, position: Position, data: Data) -> Array:
    return pointwise(family, position, data).log_likelihood.astype(jnp.float32)


def _matrix(
    engine: Engine, family: Any, draws: np.ndarray, points: slice | np.ndarray
) -> tuple[Float[np.ndarray, "draw point"], Float[np.ndarray, " draw"]]:
    """Some points' log-likelihoods, and the sum over all points."""
    matrix = np.empty((0, 0), np.float32)
    totals: list[float] = []
    for piece in engine.pieces(_at_position, [draws], size=10, family=family):
        if not totals:
            matrix = np.empty((len(draws), piece[:, points].shape[1]), np.float32)
        matrix[len(totals) : len(totals) + len(piece)] = piece[:, points]
        totals += list(piece.sum(1, float))
    return matrix, np.array(totals)


def _summaries(engine: Engine, matrix: np.ndarray, totals: np.ndarray) -> Iterator[pd.DataFrame]:
    centred = (totals - totals.mean()) / (len(totals) - 1)
    for pieces in rounds(matrix.shape[1], _BLOCK):
        blocks = [(matrix[:, points],) for points, _ in pieces]
        results = engine.device.map(summarise_points, None, blocks)
        for (_, new), (block,), result in zip(pieces, blocks, results, strict=True):
            table = pd.DataFrame({k: np.asarray(v) for k, v in result._asdict().items()})
            yield table.assign(with_total=centred @ block)[:new]


def pointwise_criteria(fit: Fit, family: Any = None) -> pd.DataFrame:
    """Each point's share of each criterion and of its penalty, in the family's order.

    DIC plugs in the posterior mean of the people's parameters, on their link scales, as the R
    package ``rtmpt`` does. With several modes, each has its own mean.
    """
    by_mode = [np.asarray(part) for part in fit.run.pooled() if len(part)]
    draws = np.concatenate(by_mode)
    parts: list[pd.DataFrame] = []
    with engine_for(fit) as engine:
        family, plugged = family or engine.family, np.zeros(())
        for own in by_mode:
            pieces = engine.pieces(_quantities, [own])
            sums = joined([jax.tree.map(lambda x: x.sum(0)[None], piece) for piece in pieces])
            mean = {name: x.sum(0) / len(own) for name, x in sums.items()}
            values = once(engine.device, _log_likelihood, family, mean, engine.data)
            plugged = plugged + np.asarray(values) * len(own) / len(draws)
        step = _MOST_BYTES // (4 * len(draws))
        for first in range(0, len(plugged), step):
            parts += _summaries(engine, *_matrix(engine, family, draws, slice(first, first + step)))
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
    chosen = positions(fit, draws)
    with engine_for(fit) as engine:
        matrix, _ = _matrix(engine, engine.family, chosen, np.argsort(fit.problem.order))
    chains = 1 if draws else fit.posterior.sizes["chain"]
    return xr.DataArray(
        matrix.reshape(chains, -1, matrix.shape[1]),
        dims=("chain", "draw", "trial"),
        coords={"row": ("trial", fit.trials["row"].to_numpy(object))},
        name="log_likelihood",
    )
