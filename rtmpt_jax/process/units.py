"""Between the link scales, on which the model works, and probabilities and milliseconds."""

from typing import Any

import jax
import numpy as np
from scipy import special

MS = 1000.0


def from_link(quantity: str, values: Any) -> Any:
    """A probit as a probability, a log rate as a mean time, or a motor mean, in ms."""
    on_device = isinstance(values, jax.Array)
    if quantity == "probability":
        return (jax.scipy.special if on_device else special).ndtr(values)
    return MS * (
        values if quantity == "motor_time" else (jax.numpy if on_device else np).exp(-values)
    )


def to_link(quantity: str, values: np.ndarray) -> np.ndarray:
    if quantity == "probability":
        return special.ndtri(values)
    return values / MS if quantity == "motor_time" else -np.log(values / MS)
