"""Posterior predictive checks of a tree model, overall and at each level of a split."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from rtmpt_jax.analysis.discrepancies import Discrepancies, Expected, Grid
from rtmpt_jax.analysis.draws import pooled, random_keys
from rtmpt_jax.analysis.splits import LEVEL, Split, named_after
from rtmpt_jax.errors import InputError
from rtmpt_jax.likelihoods.tree.expected import Tally, expected_counts
from rtmpt_jax.likelihoods.tree.likelihood import TreeData
from rtmpt_jax.models.posterior import Posterior
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.progress import working
from rtmpt_jax.results.evaluator import evaluator_for
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.replicates import passing
from rtmpt_jax.target import ParameterValues, Responses

_FOREVER = 1e6  # seconds
_MANY_LEVELS = 10
_MOST_CURVES = 200_000  # of a level, a category and a person


def _draw(
    target: Posterior,
    key: PRNGKeyArray,
    parameters: ParameterValues,
    data: TreeData,
    times: Array,
    tally: Tally,
) -> tuple[Responses, Array]:
    inputs = target.inputs(parameters, data)
    expected = expected_counts(target.observation, inputs, data, times, tally)
    return target.replicate(key, parameters, data), expected


class _Checker:
    def __init__(self, bound: BoundTree, split: Split) -> None:
        self._bound, self._split = bound, split
        rt, schedule = np.asarray(bound.responses.rt), bound.data.schedule
        self.grid = Grid(rt[rt < np.inf], float(schedule.occasions.deadline.max()))
        self._measure = Discrepancies(bound, self.grid)
        self._is_tallied = not (split.is_between_people or split.is_response)
        level = np.where(split.observed < 0, len(split.levels), split.observed)
        level = level if self._is_tallied else np.zeros_like(level)
        self.tally = Tally.of(schedule.occasion, level)
        curves = len(self.tally.zeros) * bound.likelihood.lowered.layout.categories
        if curves * bound.predictors.people > _MOST_CURVES:
            raise InputError(f"{split.name} has too many levels for X1 to X3. Use quantile_check.")

    def _by_level(self, expected: np.ndarray) -> Iterator[Expected]:
        """Levels that are sets of people, or of categories, need no expectations of their own."""
        if self._is_tallied:
            yield from expected[: len(self._split.levels)]
            return
        bound, codes = self._bound, self._split.observed
        category = bound.responses.category + bound.data.layout.category_offset
        answered = ~np.isinf(bound.responses.rt)
        for level in range(len(self._split.levels)):
            inside = np.zeros(expected.shape[1:3])
            if self._split.is_response:
                inside[category[(codes == level) & answered]] = 1
            else:
                inside[:, bound.data.schedule.person[codes == level]] = 1
            yield expected[0] * inside[..., None]

    def __call__(
        self, responses: Responses, expected: np.ndarray, kept: Bool[np.ndarray, " trial"]
    ) -> Float[np.ndarray, "level 3"]:
        """The first row is for all trials."""
        split = self._split
        expected, codes = self._measure.thinned(expected, kept), split.codes(responses)
        timeouts = self._bound.timeouts == "recorded"
        rows = [self._measure(responses, np.flatnonzero(kept), expected.sum(0), timeouts)]
        timeouts = timeouts and not (split.is_response or split.needs_response)
        for level, part in enumerate(self._by_level(expected) if len(split.levels) > 1 else ()):
            trials = np.flatnonzero(kept & (codes == level))
            if split.needs_response and not split.is_response:
                part = self._measure.given_responses(part, trials)
            rows.append(self._measure(responses, trials, part, timeouts))
        if len(rows) > 1:
            rows[0][:2] = np.sum(rows[1:], axis=0)[:2]
        return np.array(rows)


@working("Checking predictions")
def checks(
    fit: Fit, *, by: str | None = None, draws: int | None = None, seed: int | None = None
) -> pd.DataFrame:
    """Posterior predictive p-values, overall and by group. Small ones show misfit.

    X1 checks the counts, X2 the mean times, and X3 the joint distribution of categories and times.

    Args:
        fit: Of a tree model.
        by: In place of the group, "person" or any column of the user's table. The overall X1 and
            X2 are sums over its levels.
        draws: How many to use. By default 1,000, or 200 with many levels or with parameters that
            change from trial to trial.
        seed: Of the replicates. By default the fit's.
    """
    bound = fit.bound
    if not isinstance(bound, BoundTree):
        raise InputError("X1 to X3 are for tree models. For a regression use quantile_check.")
    split = Split.of(fit, "group" if by is None else by)
    names = ["overall", *split.levels] if len(split.levels) > 1 else ["overall"]
    is_slow = bound.likelihood.per_trial or len(names) > _MANY_LEVELS
    count = (200 if is_slow else 1000) if draws is None else draws
    checker, chosen, pairs = _Checker(bound, split), pooled(fit, count), []
    with evaluator_for(bound) as evaluator:
        shared = np.append(checker.grid.times, _FOREVER), checker.tally
        each = [random_keys(fit, count, seed), chosen]
        for replicated, expected in evaluator.pieces(_draw, each, *shared, size=10):
            for counts, copy in zip(expected, map(Responses, *replicated), strict=True):
                seen = checker(bound.responses, counts, np.ones(len(bound.order), bool))
                pairs.append((seen, checker(copy, counts, passing(bound, copy))))
    observed, replicated = np.array(pairs).swapaxes(0, 1)
    p = np.mean((replicated > observed) + (replicated == observed) / 2, axis=0)
    table = pd.DataFrame(
        {
            LEVEL: np.repeat(names, 3),
            "statistic": ["X1", "X2", "X3"] * len(names),
            "observed": observed.mean(0).ravel(),
            "replicated": replicated.mean(0).ravel(),
            "p_value": p.ravel(),
            "p_mcse": np.sqrt(p * (1 - p) / len(pairs)).ravel(),
        }
    )
    table = named_after(table, split)
    return table if bound.times else table[table["statistic"] == "X1"].reset_index(drop=True)
