"""The posterior predictive checks X1, X2 and X3 (Klauer & Kellen 2018, section 4.2)."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from scipy.interpolate import CubicSpline

from rtmpt_jax.analysis.draws import pooled, random_keys
from rtmpt_jax.analysis.replicates import passing
from rtmpt_jax.errors import InputError
from rtmpt_jax.likelihoods.tree.expected import expected_counts
from rtmpt_jax.likelihoods.tree.likelihood import TreeData
from rtmpt_jax.models.posterior import Posterior
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.results.evaluator import evaluator_for
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.target import ParameterValues, Responses

_KNOTS, _FINE = 64, 2048
_FOREVER = 1e6  # seconds
Expected = Float[np.ndarray, "category person time"]


class Grid:
    """Times at which the model's CDFs are computed. They are evenly spaced in the inverse
    hyperbolic sine of log time, so they are dense where the trials are and still reach far."""

    def __init__(self, rt: Float[np.ndarray, " trial"], deadline: float) -> None:
        low, self.centre, high = np.log(np.quantile(rt, [0.25, 0.5, 0.75]))
        self.scale = max(high - low, 0.05)
        self.range = rt.min() / 3, min(8 * rt.max(), deadline)
        self.ends = self._warp(np.array(self.range))
        knots, fine = (np.linspace(self.ends[0], self.ends[1], n) for n in (_KNOTS, _FINE))
        self.times = self._unwarp(knots)
        self._refine = CubicSpline(knots, np.eye(_KNOTS))(fine)
        self.weights = np.trapezoid(self._refine, self._unwarp(fine), axis=0)

    def _warp(self, rt: np.ndarray) -> np.ndarray:
        return np.arcsinh((np.log(rt) - self.centre) / self.scale)

    def _unwarp(self, x: np.ndarray) -> np.ndarray:
        return np.exp(self.centre + self.scale * np.sinh(x))

    def interpolate(self, curves: np.ndarray, curve: np.ndarray, rt: np.ndarray) -> np.ndarray:
        """Each trial's curve at its time."""
        fine = curves @ self._refine.T
        place = np.interp(self._warp(rt), self.ends, [0, _FINE - 1])
        left = place.astype(int).clip(0, _FINE - 2)
        return fine[curve, left] + (place - left) * (fine[curve, left + 1] - fine[curve, left])


def _pearson(observed: np.ndarray, expected: np.ndarray) -> float:
    """Cells with nothing observed to average, or nothing expected, add nothing."""
    usable = np.isfinite(observed) & (expected > 1e-9)
    return float(((observed - expected)[usable] ** 2 / expected[usable]).sum())


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 1e-12)


def _average(values: Float[np.ndarray, "category person"]) -> Float[np.ndarray, " category"]:
    return _ratio(np.nansum(values, axis=1), np.isfinite(values).sum(1))


class Discrepancies(NamedTuple):
    bound: BoundTree
    grid: Grid
    sets: Bool[np.ndarray, "set person"]
    """Everyone, and then each group."""

    def __call__(
        self, responses: Responses, expected: Expected, kept: Bool[np.ndarray, " trial"]
    ) -> Float[np.ndarray, "set 3"]:
        """Of the ``kept`` trials. The model expects as many fewer responses as were dropped."""
        tree, layout, grid = self.bound.likelihood, self.bound.data.layout, self.grid
        copy_of, (categories, persons, _) = tree.lowered.category_copy, expected.shape
        category, everyone = (
            responses.category + layout.category_offset,
            self.bound.data.schedule.person,
        )
        if not kept.all():
            cell, size = layout.copy * persons + everyone, len(tree.copies) * persons
            share = np.bincount(cell, kept, size) / np.bincount(cell, minlength=size).clip(1)
            expected = expected * share.reshape(-1, persons)[copy_of, :, None]
        order = np.lexsort((responses.rt, category))
        order = order[kept[order]]
        category, person, rt = (np.asarray(x)[order] for x in (category, everyone, responses.rt))
        answered = rt < np.inf

        def by_cell(values: np.ndarray) -> Float[np.ndarray, "category person"]:
            sums = np.bincount(category * persons + person, values, categories * persons)
            return sums.reshape(categories, persons)

        counts, totals, given = by_cell(answered), expected[..., -1], by_cell(np.ones(len(rt)))
        mean = _ratio(by_cell(np.where(answered, rt.clip(*grid.range), 0)), counts)
        if tree.times:
            expected_mean = grid.range[1] - _ratio(expected[..., :-1] @ grid.weights, totals)
        values = np.zeros((len(self.sets), 3))
        for row, members in zip(values, self.sets, strict=True):
            row[0] = _pearson(counts @ members, totals @ members)
            if self.bound.timeouts == "recorded":
                late = (np.bincount(copy_of, (given - x) @ members) for x in (counts, totals))
                row[0] += _pearson(*late)
            if tree.times:
                row[1] = _pearson(_average(mean[:, members]), _average(expected_mean[:, members]))
                counted = answered & members[person]
                rank = np.arange(1, counted.sum() + 1) - np.searchsorted(
                    category[counted], category[counted]
                )
                cdf = grid.interpolate(
                    expected[:, members, :-1].sum(1), category[counted], rt[counted]
                )
                row[2] = (((rank - cdf) / members[person].sum()) ** 2).sum()
        if len(values) > 1:
            values[0, :2] = values[1:, :2].sum(0)
        return values


def _draw(
    target: Posterior,
    key: PRNGKeyArray,
    parameters: ParameterValues,
    data: TreeData,
    times: Array,
) -> tuple[Responses, Array]:
    expected = expected_counts(target.observation, target.inputs(parameters, data), data, times)
    return target.replicate(key, parameters, data), expected


def checks(fit: Fit, *, draws: int | None = None, seed: int | None = None) -> pd.DataFrame:
    """Posterior predictive p-values, overall and by group. Small ones show misfit.

    X1 checks the counts, X2 the mean times, and X3 the joint distribution of categories and times.

    Args:
        fit: Of a tree model.
        draws: How many to use. By default 1,000, or 200 if parameters change from trial to trial.
        seed: Of the replicates. By default the fit's.
    """
    bound = fit.bound
    if not isinstance(bound, BoundTree):
        raise InputError("X1 to X3 are for tree models. For a regression use quantile_check.")
    predictors, rt = bound.predictors, bound.responses.rt
    names = ["overall", *predictors.groups] if len(predictors.groups) > 1 else ["overall"]
    sets = np.vstack([np.ones(predictors.people), predictors.membership])[: len(names)] > 0
    grid = Grid(np.asarray(rt[rt < np.inf]), float(bound.data.schedule.occasions.deadline.max()))
    measure, pairs = Discrepancies(bound, grid, sets), []
    count = (200 if bound.likelihood.per_trial else 1000) if draws is None else draws
    chosen = pooled(fit, count)
    with evaluator_for(bound) as evaluator:
        arguments = [random_keys(fit, count, seed), chosen], np.append(grid.times, _FOREVER)
        for replicated, expected in evaluator.pieces(_draw, *arguments, size=10):
            for counts, copy in zip(expected, map(Responses, *replicated), strict=True):
                seen = measure(bound.responses, counts, np.ones(len(rt), bool))
                pairs.append((seen, measure(copy, counts, passing(bound, copy))))
    observed, replicated = np.array(pairs).swapaxes(0, 1)
    p = np.mean((replicated > observed) + (replicated == observed) / 2, axis=0)
    table = pd.DataFrame(
        {
            "group": np.repeat(names, 3),
            "statistic": ["X1", "X2", "X3"] * len(names),
            "observed": observed.mean(0).ravel(),
            "replicated": replicated.mean(0).ravel(),
            "p_value": p.ravel(),
            "p_mcse": np.sqrt(p * (1 - p) / len(pairs)).ravel(),
        }
    )
    return table if bound.times else table[table["statistic"] == "X1"].reset_index(drop=True)
