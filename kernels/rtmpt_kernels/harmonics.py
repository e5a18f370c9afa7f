"""The points at which a damped Fourier series needs a Laplace transform."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float

from rtmpt_kernels.complex_pairs import Complex


class Harmonics(NamedTuple):
    """``(damping + 2 pi i k) / period``, for the first k."""

    number: int
    damping: float
    samples: int
    """Of a motor time's density, over one period."""
    is_exact: bool = False

    def at(self, period: Float[Array, " column"]) -> Complex:
        angle = (2 * np.pi * np.arange(self.number)).astype(period.dtype)
        return Complex(self.damping / period[:, None], angle / period[:, None])
