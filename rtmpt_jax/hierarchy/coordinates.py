"""Named parts of a flat position."""

import math
from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from rtmpt_jax.family import Position


class Coordinates:
    def __init__(self, **shapes: tuple[int, ...]) -> None:
        """The parts lie in the order given. One that a model lacks has size 0."""
        self.shapes = shapes
        ends = np.cumsum([math.prod(shape) for shape in shapes.values()]).tolist()
        self.end: dict[str, int] = dict(zip(shapes, ends, strict=True))

    def split(self, position: Position) -> dict[str, Array]:
        parts = jnp.split(position, list(self.end.values())[:-1])
        pairs = zip(self.shapes.items(), parts, strict=True)
        return {name: part.reshape(shape) for (name, shape), part in pairs}

    def join(self, parts: Mapping[str, Array]) -> Position:
        return jnp.concatenate([parts[n].ravel() for n, s in self.shapes.items() if math.prod(s)])
