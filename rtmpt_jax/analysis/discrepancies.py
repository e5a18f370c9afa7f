"""The statistics X1, X2 and X3 (Klauer & Kellen 2018, section 4.2)."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.interpolate import CubicSpline

from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.target import Responses

_KNOTS, _FINE = 64, 2048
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

    def thinned(self, expected: np.ndarray, kept: Bool[np.ndarray, " trial"]) -> np.ndarray:
        """The model expects as many fewer responses as the outlier rule dropped."""
        if kept.all():
            return expected
        tree, data, people = self.bound.likelihood, self.bound.data, expected.shape[-2]
        cell, size = data.layout.copy * people + data.schedule.person, len(tree.copies) * people
        share = np.bincount(cell, kept, size) / np.bincount(cell, minlength=size).clip(1)
        return expected * share.reshape(-1, people)[tree.lowered.category_copy, :, None]

    def given_responses(self, expected: Expected, trials: Int[np.ndarray, " pick"]) -> Expected:
        """What is expected of these trials, given that none of them timed out."""
        tree, data = self.bound.likelihood, self.bound.data
        copy_of = tree.lowered.category_copy
        responses, in_time = np.zeros((2, len(tree.copies), expected.shape[1]))
        np.add.at(responses, (data.layout.copy[trials], data.schedule.person[trials]), 1)
        np.add.at(in_time, copy_of, expected[..., -1])
        return expected * np.nan_to_num(_ratio(responses, in_time))[copy_of, :, None]

    def __call__(
        self,
        responses: Responses,
        trials: Int[np.ndarray, " pick"],
        expected: Expected,
        timeouts: bool,
    ) -> Float[np.ndarray, " 3"]:
        """Of some trials, and what is expected of those. X1 may count their ``timeouts``."""
        tree, data, grid = self.bound.likelihood, self.bound.data, self.grid
        category = np.asarray(responses.category)[trials] + data.layout.category_offset[trials]
        person, rt = (np.asarray(x)[trials] for x in (data.schedule.person, responses.rt))
        order = np.lexsort((rt, category))
        category, person, rt = category[order], person[order], rt[order]
        timed, totals = rt < np.inf, expected[..., -1]

        def by_cell(values: np.ndarray) -> Float[np.ndarray, "category person"]:
            cell = np.ravel_multi_index((category, person), totals.shape)
            return np.bincount(cell, values, totals.size).reshape(totals.shape)

        counts = by_cell(~np.isinf(rt))
        x1 = _pearson(counts.sum(1), totals.sum(1))
        if timeouts:
            copy_of, given = tree.lowered.category_copy, by_cell(np.ones(len(rt)))
            x1 += _pearson(*(np.bincount(copy_of, (given - x).sum(1)) for x in (counts, totals)))
        if not tree.times or not len(trials):
            return np.array([x1, 0, 0])
        mean = _ratio(by_cell(np.where(timed, rt.clip(*grid.range), 0)), by_cell(timed))
        expected_mean = grid.range[1] - _ratio(expected[..., :-1] @ grid.weights, totals)
        x2 = _pearson(_average(mean), _average(expected_mean))
        share_timed = _ratio(by_cell(timed).sum(1), counts.sum(1))
        category, rt = category[timed], rt[timed]
        rank = np.arange(1, len(rt) + 1) - np.searchsorted(category, category)
        cdf = grid.interpolate(expected[..., :-1].sum(1), category, rt) * share_timed[category]
        return np.array([x1, x2, (((rank - cdf) / len(trials)) ** 2).sum()])
