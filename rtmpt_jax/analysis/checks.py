"""The posterior predictive checks X1, X2 and X3 (Klauer & Kellen 2018, section 4.2)."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from scipy.interpolate import CubicSpline

from rtmpt_jax.analysis.draws import pooled, random_keys
from rtmpt_jax.analysis.replicates import kept
from rtmpt_jax.errors import InputError
from rtmpt_jax.family import Quantities, Responses
from rtmpt_jax.process import likelihood
from rtmpt_jax.process.arrays import ProcessData
from rtmpt_jax.process.posterior import ProcessPosterior
from rtmpt_jax.process.problem import ProcessProblem
from rtmpt_jax.results.evaluator import evaluator_for
from rtmpt_jax.results.fit import Fit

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
    problem: ProcessProblem
    grid: Grid
    sets: Bool[np.ndarray, "set person"]
    """Everyone, and then each group."""

    def __call__(
        self, responses: Responses, expected: Expected, kept: Bool[np.ndarray, " trial"]
    ) -> Float[np.ndarray, "set 3"]:
        """Of the ``kept`` trials. The model expects as many fewer responses as were dropped."""
        structure, plan, grid = self.problem.family.structure, self.problem.design.plan, self.grid
        copy_of, (categories, persons, _) = structure.lowered.category_copy, expected.shape
        category = likelihood.copied_category(structure, plan.copy, responses.category)
        if not kept.all():
            cell, size = plan.copy * persons + plan.person, len(structure.copies) * persons
            share = np.bincount(cell, kept, size) / np.bincount(cell, minlength=size).clip(1)
            expected = expected * share.reshape(-1, persons)[copy_of, :, None]
        order = np.lexsort((responses.rt, category))
        order = order[kept[order]]
        category, person, rt = (np.asarray(x)[order] for x in (category, plan.person, responses.rt))
        answered = rt < np.inf

        def by_cell(values: np.ndarray) -> Float[np.ndarray, "category person"]:
            sums = np.bincount(category * persons + person, values, categories * persons)
            return sums.reshape(categories, persons)

        counts, totals, given = by_cell(answered), expected[..., -1], by_cell(np.ones(len(rt)))
        mean = _ratio(by_cell(np.where(answered, rt.clip(*grid.range), 0)), counts)
        if structure.times:
            expected_mean = grid.range[1] - _ratio(expected[..., :-1] @ grid.weights, totals)
        values = np.zeros((len(self.sets), 3))
        for row, members in zip(values, self.sets, strict=True):
            row[0] = _pearson(counts @ members, totals @ members)
            if structure.timeouts == "recorded":
                late = (np.bincount(copy_of, (given - x) @ members) for x in (counts, totals))
                row[0] += _pearson(*late)
            if structure.times:
                row[1] = _pearson(_average(mean[:, members]), _average(expected_mean[:, members]))
                own = answered & members[person]
                rank = np.arange(1, own.sum() + 1) - np.searchsorted(category[own], category[own])
                cdf = grid.interpolate(expected[:, members, :-1].sum(1), category[own], rt[own])
                row[2] = (((rank - cdf) / members[person].sum()) ** 2).sum()
        if len(values) > 1:
            values[0, :2] = values[1:, :2].sum(0)
        return values


def _draw(
    family: ProcessPosterior,
    key: PRNGKeyArray,
    quantities: Quantities,
    data: ProcessData,
    times: Array,
) -> tuple[Responses, Array]:
    expected = likelihood.expected_counts(family.structure, quantities, data, times)
    return family.replicate(key, quantities, data), expected


def checks(fit: Fit, *, draws: int | None = None, seed: int | None = None) -> pd.DataFrame:
    """Posterior predictive p-values, overall and by group. Small ones show misfit.

    X1 checks the counts, X2 the mean times, and X3 the joint distribution of categories and times.
    By default they use 1,000 draws, or 200 if parameters change from trial to trial.
    """
    problem = fit.problem
    if not isinstance(problem, ProcessProblem):
        raise InputError("X1 to X3 are for tree models. For a regression use quantile_check.")
    structure, plan, rt = problem.family.structure, problem.design.plan, problem.responses.rt
    groups = problem.trials.levels("group")
    names = ["overall", *groups * (len(groups) > 1)]
    sets = np.vstack([np.ones(structure.persons.members), plan.groups])[: len(names)] > 0
    grid = Grid(np.asarray(rt[rt < np.inf]), float(plan.occasions.deadline.max()))
    measure, pairs = Discrepancies(problem, grid, sets), []
    count = (200 if structure.per_trial else 1000) if draws is None else draws
    chosen = pooled(fit, count)
    with evaluator_for(problem) as evaluator:
        arguments = [random_keys(fit, count, seed), chosen], np.append(grid.times, _FOREVER)
        for replicated, expected in evaluator.pieces(_draw, *arguments, size=10):
            for own, copy in zip(expected, map(Responses, *replicated), strict=True):
                seen = measure(problem.responses, own, np.ones(len(rt), bool))
                pairs.append((seen, measure(copy, own, kept(problem, copy))))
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
    return table if structure.times else table[table["statistic"] == "X1"].reset_index(drop=True)
