"""Response times: their unit, and the screen for times that cannot be what they seem."""

import numpy as np
import pandas as pd
from jaxtyping import Bool

from rtmpt_jax.data.columns import numbers, refuse_grouped_digits, refuse_rows
from rtmpt_jax.errors import InputError, listing

SECONDS = {"ms": 1e-3, "s": 1.0}
_OTHER_UNIT = 150  # times off the median, either way
_LEAST_SHARE = 0.05  # of a person's trials, for a block
_LEAST_EQUAL = 5  # times, for a pile or for a person with only one
_RUN = 10  # times in a row that do not come again by chance
_PILE = 3  # times as many as any time nearby
_NEARBY = 10  # distinct times on each side, or all within a quarter if those are more


def _refuse_mixed_units(values: pd.Series, person: np.ndarray) -> None:
    off = np.abs(np.log(values / values.quantile(0.5, "lower"))) > np.log(_OTHER_UNIT)
    share, distinct = off.groupby(person).mean(), values.where(off).groupby(person).nunique()
    if people := list(share.index[(share > 0.5) | ((share >= _LEAST_SHARE) & (distinct >= 3))]):
        refuse_rows(
            values,
            off & np.isin(person, people),
            f"Times of person {listing(people)} seem to be in another unit than the rest,",
            "Convert them, so that all are in seconds or all in ms.",
        )


def _refuse_constant(values: pd.Series, person: np.ndarray) -> None:
    counts = values.groupby(person).agg(["size", "nunique"])
    if people := list(counts.index[(counts["size"] >= _LEAST_EQUAL) & (counts["nunique"] == 1)]):
        raise InputError(
            f"There is the same time on every trial of person {listing(people)}, perhaps a mean or "
            "a time-out's. The model needs each trial's own response time."
        )


def in_piles(values: pd.Series) -> Bool[np.ndarray, " trial"]:
    """Equal times that far outnumber all others near them. A coarse clock makes many such."""
    times, counts = np.unique(values.dropna(), return_counts=True)
    piles = []
    for i in np.flatnonzero((counts >= _LEAST_EQUAL) & (times >= values.quantile(0.25))):
        first, last = np.searchsorted(times, [0.75 * times[i], 1.25 * times[i]])
        near = np.r_[max(0, min(first, i - _NEARBY)) : i, i + 1 : max(last, i + 1 + _NEARBY)]
        if counts[i] > _PILE * counts[near[near < len(times)]].max(initial=0):
            piles.append(times[i])
    return values.isin(piles).to_numpy()


def screen(column: pd.Series, person: np.ndarray, about_time_outs: str) -> None:
    """Raise if the times of answered trials are not plausible as such."""
    values = numbers(column)
    if not pd.api.types.is_numeric_dtype(column):
        refuse_grouped_digits(column.astype(str).str.strip(), "The response time", any_unit=True)
    refuse_rows(
        column,
        ~np.isfinite(values) | (values <= 0),
        "The response time is missing, not a number or not positive",
        f"Correct it. {about_time_outs}",
    )
    _refuse_mixed_units(values, person)
    _refuse_constant(values, person)
    if (piled := in_piles(values)).any():
        shown = listing(f"{time:g}" for time in values[piled].unique())
        problem = f"{piled.sum():,} times are exactly {shown}, far more than chance allows,"
        refuse_rows(column, piled, problem, f"They look like stamps. {about_time_outs}")


def about_repeats(column: pd.Series, person: np.ndarray) -> list[str]:
    """Name the people whose first times come again, one after the other."""
    people = []
    for name, times in pd.Series(pd.factorize(column)[0]).groupby(person):
        first, later = times.to_numpy()[:_RUN], times.to_numpy()[_RUN:]
        starts = np.flatnonzero(later == first[0])
        if len(set(first)) >= _RUN - 2 and any(
            np.array_equal(later[i : i + _RUN], first) for i in starts
        ):
            people.append(name)
    if not people:
        return []
    return [f"The trials of person {listing(people)} seem to be in the table twice. All were used."]


def seconds(column: pd.Series, unit: str | None) -> tuple[pd.Series, str]:
    """Response times in seconds, and the unit that the column was taken to be in."""
    values = numbers(column)
    if unit is None:
        median = values.median()
        if 20 <= median <= 100 or not 0.02 < median < 1e5:
            raise InputError(
                f"The median response time is {median:g}, which leaves its unit in doubt. Give "
                "--unit ms or --unit s (unit= in Python)."
            )
        unit = "s" if median < 20 else "ms"
    if unit not in SECONDS:
        raise InputError(f"The unit must be 'ms' or 's', not '{unit}'.")
    # Nanoseconds: the same times in either unit must give the same floats, and so the same draws.
    rounded = (values * SECONDS[unit]).round(9)
    return rounded.mask(values > 0, rounded.clip(lower=1e-9)), unit
