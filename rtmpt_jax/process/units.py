"""Between the link scales, on which the model works, and probabilities and milliseconds."""

from typing import Any

import jax
import numpy as np
from scipy import special

from rtmpt_jax.data.columns import MS

MOTOR_UNIT = 0.2  # seconds that count as much as one unit of a probit or of a log rate
CONTAMINANTS = "contaminants"


def from_link(quantity: str, values: Any) -> Any:
    """A probit or logit as a probability, and a log rate or a motor mean as a time in ms."""
    on_device = isinstance(values, jax.Array)
    functions = jax.scipy.special if on_device else special
    if quantity == "probability":
        return functions.ndtr(values)
    if quantity == CONTAMINANTS:
        return functions.expit(values)
    return MS * (
        values if quantity == "motor_time" else (jax.numpy if on_device else np).exp(-values)
    )


def to_link(quantity: str, value: float) -> float:
    if quantity in ("probability", CONTAMINANTS):
        return (special.ndtri if quantity == "probability" else special.logit)(value)
    with np.errstate(divide="ignore"):
        return value / MS if quantity == "motor_time" else -np.log(value / MS)


def coefficient_scale(quantity: str) -> float:
    """From the link scale to that of reported coefficients, on which positive means slower."""
    return MS if quantity == "motor_time" else -1 if quantity.startswith("time") else 1
