"""Find times that lie far from all their person's others, which call for contaminants.

The screen sees only people and times, so rival models of the same trials get the same treatment.

In an exponential tail, k times the gap after the k-th most extreme time is an exponential variate,
with one scale for every k (Rényi 1953). Both families' fast tails are like that or lighter, and so
are the square roots of their slow tails. So a gap that dwarfs those further in has something else
beyond it. One such gap may be enough, or smaller ones in many people.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Bool
from scipy.stats import binom

from rtmpt_jax.data.columns import MS
from rtmpt_jax.data.trials import Trials
from rtmpt_jax.errors import InputError, listing

OPENING = "The fit allows for lapses and anticipations"
FAR = 20  # times the person's median is a stray, however few their trials
_DEEPEST = 0.15  # the share of a person's trials that may lie beyond a gap, or else two
_NARROWEST = 0.25  # gap, over the person's spread; smaller ones do no harm
_INNER_GAPS = 60  # at least this many, over all people, set a scale
_CAPPED_AT = 0.9  # their quantile, which leaves that share of an exponential's mean
_LEAST_EXCESS = 2.0  # of a gap, in scales
_LEEWAY = 1.2  # on the scale, for its own error
_SURPRISE = 2.5  # minus the log of a tail probability; experiments/contaminants.py counts alarms
_SURPRISE_AT_AN_EDGE = 1.0


def _excesses(values: pd.Series, person: pd.Series, inward: int) -> tuple[pd.Series, pd.Series]:
    """Each value's rank in its person, and the gap after it in scales, less a charge for the rank.

    The values come in increasing order. The scale of rank k starts after rank ``inward`` times k.
    """
    by_person = values.groupby(person)
    k, count = by_person.cumcount() + 1, by_person.transform("size")
    spread = by_person.transform("median") - by_person.transform("quantile", 0.1, "higher")
    gap = (-by_person.diff(-1) / spread).where((spread > 0) & (k < count / 2))
    wide = (gap > _NARROWEST) & (k <= np.maximum(2, _DEEPEST * count))
    least_ranks, scales = np.ceil(_INNER_GAPS / person.nunique()), {}
    for rank in k[wide].unique():
        first = inward * rank
        inner = (k * gap)[k.between(first + 1, first + max(2 * first, least_ranks))]
        scales[rank] = inner.clip(upper=inner.quantile(_CAPPED_AT)).mean() / _CAPPED_AT
    return k, (k * gap / k.map(scales) - 2 * np.log(k)).where(wide)


def _beyond_gaps(values: pd.Series, person: pd.Series, inward: int, surprise: float) -> pd.Series:
    """Whether each value lies before one of the people's widest gaps, if those are too wide."""
    k, excess = _excesses(values, person, inward)
    by_person = excess.groupby(person).max()
    widest = by_person[by_person > _LEAST_EXCESS].sort_values(ascending=False).to_numpy()
    log_chance = binom.logsf(np.arange(len(widest)), len(by_person), np.exp(-widest / _LEEWAY))
    bar = widest[log_chance.argmin()] if (log_chance < -surprise).any() else np.nan
    return k <= k.where(excess >= bar, 0).groupby(person).transform("max")


def _between_ticks(rt: pd.Series, person: pd.Series) -> pd.Series:
    """Spread sorted times over the tick of their person's clock, always in the same way."""
    steps = rt.groupby(person).diff()
    tick = steps.where(steps > 0).groupby(person).transform("min").fillna(0)
    is_coarse = (steps == 0).groupby(person).transform("any")
    return rt + tick.where(is_coarse, 0) * np.random.default_rng(0).uniform(-0.5, 0.5, len(rt))


def strays(trials: pd.DataFrame, edge: bool) -> Bool[np.ndarray, " trial"]:
    """``edge`` says that the family's times begin at a sharp edge, which one trial can move."""
    answered = trials[trials["rt"] < np.inf].sort_values(["rt", "person"])
    person = pd.Series(pd.factorize(answered["person"])[0], answered.index)
    rt = _between_ticks(answered["rt"], person).sort_values()
    person = person[rt.index]
    by_person = rt.groupby(person)
    far = rt > FAR * by_person.transform("median")
    fast = _beyond_gaps(rt, person, 1, _SURPRISE_AT_AN_EDGE if edge else _SURPRISE)
    root = np.sqrt((rt - by_person.transform("quantile", 0.1)).clip(0))
    slow = _beyond_gaps(-root[::-1], person[::-1], 2, _SURPRISE)[::-1]
    return (far | fast | slow).reindex(trials.index, fill_value=False).to_numpy()


def screened(trials: Trials, choice: bool | None, edge: bool = False) -> tuple[Trials, bool]:
    """Whether the model gets contaminants. If the trials decide so, they get a note on why."""
    if choice not in (None, True, False):
        raise InputError(f"contaminants must be True, False or None, not {choice!r}.")
    if choice is not None:
        return trials, bool(choice)
    found = trials.table[strays(trials.table, edge)]
    if found.empty:
        return trials, False
    named = [f"row {row} ({MS * rt:.0f} ms)" for row, rt in found[["row", "rt"]].to_numpy()]
    note = f"{OPENING}, since some times lie far from their person's others: {listing(named, 4)}."
    return replace(trials, notes=(*trials.notes, note)), True
