"""Numbers with the digits that their uncertainty deserves, in the style of the APA."""

import math
import re

import numpy as np

_MINUS = "\N{MINUS SIGN}"
_MOST_FACTOR = 1000


def decimals_for(width: float) -> int:
    """So that an interval of this width has about two digits in it."""
    return int(np.clip(math.ceil(-math.log10(width / 8)), 0, 8)) if 0 < width < math.inf else 2


def number(value: float, decimals: int, is_bounded: bool = False) -> str:
    """A value that is bounded by 1, as a probability is, has no leading zero."""
    if math.isnan(value):
        return ""
    text = f"{value:z,.{decimals}f}"
    return (re.sub(r"^(-?)0\.", r"\1.", text) if is_bounded else text).replace("-", _MINUS)


def interval(low: float, high: float, decimals: int, is_bounded: bool = False) -> str:
    ends = (number(end, decimals, is_bounded).replace(",", "") for end in (low, high))
    return f"[{', '.join(ends)}]"


def probability(value: float) -> str:
    """One that was counted in draws, and so is never known to be 0 or 1."""
    return "< .001" if value < 0.001 else "> .999" if value > 0.999 else number(value, 3, True)


def bayes_factor(value: float, is_limit: bool = False) -> str:
    """A limit errs toward 1."""
    if math.isnan(value):
        return ""
    if not 1 / _MOST_FACTOR <= value <= _MOST_FACTOR:
        return f"> {_MOST_FACTOR:,}" if value > 1 else f"< {1 / _MOST_FACTOR}"
    sign = "" if not is_limit else "> " if value > 1 else "< "
    return sign + number(float(f"{value:.2g}"), max(0, 1 - math.floor(math.log10(value))))


def signs(text: str) -> str:
    """A contrast's name, with the signs of print."""
    return text.replace(" - ", f" {_MINUS} ").replace(" x ", " \N{MULTIPLICATION SIGN} ")
