"""Outlier rules: a fixed window of times, and the fences of Klauer & Kellen (2018, footnote 8)."""

import math
import re
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import pandas as pd

from rtmpt_jax.data.columns import MS
from rtmpt_jax.errors import InputError

Outliers = str | Sequence[Any] | None
"""As `fit` takes them."""
_WINDOW = re.compile(r"(\d*\.?\d+)?\s*(?:-|to|\N{EN DASH})\s*(\d*\.?\d+|inf)?")


def _is_window(given: Any) -> bool:
    is_pair = isinstance(given, tuple | list) and len(given) == 2
    return is_pair and all(isinstance(end, Real | None) for end in given)


class Rule(NamedTuple):
    """The window comes first, and the fences are those of the times inside it."""

    tukey: bool = False
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of(cls, given: Outliers) -> "Rule":
        parts: Any = given or ()
        if isinstance(parts, str):
            parts = parts.split(",")
        elif _is_window(parts) or not isinstance(parts, Sequence):
            parts = [parts]
        rule = cls()
        for part in parts:
            match = _WINDOW.fullmatch(part.strip()) if isinstance(part, str) else None
            if isinstance(part, str) and part.strip() == "tukey":
                rule = rule._replace(tukey=True)
            elif (match or _is_window(part)) and not rule.has_window:
                low, high = match.groups() if match else part
                rule = cls(rule.tukey, float(low or 0), math.inf if high is None else float(high))
            else:
                raise InputError(
                    "The outlier rule is 'tukey', a window in the unit of the times such as "
                    f"'200-2000', or both as in '200-2000, tukey', and not {given!r}."
                )
        if not rule.low < rule.high:
            raise InputError(f"The window of times must end after it begins, not as in {given!r}.")
        return rule

    @property
    def has_window(self) -> bool:
        return self.low > -math.inf

    def in_seconds(self, unit: float) -> "Rule":
        return Rule(self.tukey, round(self.low * unit, 9), round(self.high * unit, 9))

    def __str__(self) -> str:
        """As `of` reads it."""
        window = [f"{self.low:.9f}-{self.high:.9f}"] if self.has_window else []
        return ", ".join([*window, "tukey"] if self.tukey else window)

    def words(self) -> str:
        """What a rule in seconds drops."""
        parts = [f"under {MS * self.low:g} ms"] if self.low > 0 else []
        if self.high < math.inf:
            parts.append(f"over {MS * self.high:g} ms")
        if self.tukey:
            parts.append("over three interquartile ranges outside their person's quartiles")
        return f"times {' or '.join(parts or ['of 0'])}"

    def outside_window(self, rt: pd.Series) -> pd.Series:
        return self.has_window & ((rt < self.low) | (rt <= 0) | (rt > self.high)) & (rt < math.inf)

    def outlying(self, rt: pd.Series, person: pd.Series) -> pd.Series:
        """A time-out, or a trial without a time, is no outlier."""
        outside = self.outside_window(rt)
        if not self.tukey:
            return outside
        rt = rt.where((rt < math.inf) & ~outside)
        by_person = rt.groupby(person.to_numpy())
        low, high = by_person.transform("quantile", 0.25), by_person.transform("quantile", 0.75)
        fence = 3 * (high - low) + 1e-10  # a time exactly on the fence stays, despite rounding
        return outside | (rt < low - fence) | (rt > high + fence)
