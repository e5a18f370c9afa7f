"""NumPy arrays as the inputs of compiled steps."""

from typing import cast

import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike


def as_input(values: ArrayLike) -> Array:
    """A NumPy array, typed as the JAX array that a compiled step will see in its place.

    Making it one now would fix its precision and its device too soon.
    """
    return cast(Array, np.asarray(values))
