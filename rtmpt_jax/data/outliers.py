"""The outlier rule of Klauer & Kellen (2018, footnote 8)."""

import pandas as pd

from rtmpt_jax.errors import InputError


def outlying(rt: pd.Series, person: pd.Series, rule: str) -> pd.Series:
    """Whether each time lies over three interquartile ranges outside its person's quartiles."""
    if rule != "tukey":
        raise InputError(f"The only outlier rule is 'tukey', not '{rule}'.")
    rt = rt.where(rt < float("inf"))  # a time-out is no outlier
    by_person = rt.groupby(person.to_numpy())
    low, high = by_person.transform("quantile", 0.25), by_person.transform("quantile", 0.75)
    fence = 3 * (high - low) + 1e-10  # a time exactly on the fence stays, despite rounding
    return (rt < low - fence) | (rt > high + fence)
