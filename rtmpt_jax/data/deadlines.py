"""Find the trials that ran into a response deadline."""

from numbers import Real

import numpy as np
import pandas as pd

from rtmpt_jax.data.columns import has_no_value, numbers, refuse_rows
from rtmpt_jax.data.times import in_piles
from rtmpt_jax.errors import InputError

_IMPLAUSIBLE = 20  # deadline over slowest response; beyond this its unit must be wrong
_LEAST_STAMPS = 3  # fewer times at the deadline do not show that time-outs were recorded


ADVICE = (
    "If these are time-outs, keep them, and give the deadline in the unit of the times with "
    "--deadline (deadline= in Python)."
)


def require_times(deadline: pd.Series) -> None:
    limit = numbers(deadline)
    refuse_rows(
        deadline, ~(np.isfinite(limit) & (limit > 0)), "The deadline is not a time", "Correct it."
    )


def timed_out(
    rt: pd.Series, deadline: pd.Series, has_category: np.ndarray, timeouts: str | None
) -> np.ndarray:
    """Trials with no time, with no category and no time before the deadline, or stamped with it."""
    limit, time = numbers(deadline).to_numpy(), numbers(rt).to_numpy()
    refuse_rows(
        rt,
        has_category & (time > limit),
        "A response is later than the deadline",
        "Give the deadline in the unit of the times. If late responses were recorded, fit them "
        "with no deadline, or empty their category to make them time-outs.",
    )
    if not has_category.any() or (limit.min() > _IMPLAUSIBLE * time[has_category]).all():
        raise InputError(
            "No response comes anywhere near the deadline. Give it in the unit of the times."
        )
    unanswered = has_no_value(rt).to_numpy() | (time <= 0) | (~has_category & ~(time < limit))
    stamped = time == limit
    if timeouts == "unrecorded" or (unanswered.any() and not in_piles(numbers(rt))[stamped].any()):
        return unanswered  # then a time may equal the deadline by rounding
    return unanswered | (stamped & (timeouts == "recorded" or stamped.sum() >= _LEAST_STAMPS))


def check_options(deadline: float | str | None, timeouts: str | None) -> None:
    if timeouts not in (None, "recorded", "unrecorded", "untimed"):
        raise InputError(
            f"timeouts must be 'recorded', 'unrecorded' or 'untimed', not {timeouts!r}."
        )
    if timeouts and deadline is None:
        raise InputError("timeouts needs a deadline.")
    if not isinstance(deadline, Real | str | None):
        raise InputError(f"The deadline must be a number or a column's name, not {deadline!r}.")


def note(count: int, trials: int, timeouts: str | None, has_untimed: bool) -> str:
    if timeouts == "untimed":
        return "A response that comes too late for the deadline counts as one that was withheld."
    if timeouts is None and not count:
        withheld = " If they look like withheld responses, as in go/no-go, give --timeouts untimed."
        raise InputError(
            "There is a deadline, but no row is a time-out (with no time before the deadline)."
            " If such trials were left out, give --timeouts unrecorded (timeouts= in "
            "Python). If there were none, give --timeouts "
            f"recorded.{withheld if has_untimed else ''}"
        )
    if timeouts != "unrecorded":
        return f"{count:,} of {trials:,} trials are time-outs, and are censored at the deadline."
    if count:
        raise InputError(f"Time-outs were said to be unrecorded, but the table has {count:,}.")
    return "Time-outs were not recorded, so the times are truncated at the deadline."
