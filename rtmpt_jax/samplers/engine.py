"""Turns the samplers' pure steps into calls, for one posterior and one stream of keys."""

import hashlib
import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from jaxtyping import Int

from rtmpt_jax.devices.calls import Call, Common, Each, Step
from rtmpt_jax.devices.pools import Held, pick
from rtmpt_jax.samplers.chain import CHAINS, CHUNK, Chunk, Sampler, Tuning
from rtmpt_jax.samplers.jumps import CYCLE
from rtmpt_jax.target import Data, Target

_EXACT_DENSITY = 4  # with the moves around it, in leapfrog steps


def key_for(*path: int) -> np.ndarray:
    """A JAX key that depends on these whole numbers alone."""
    return np.random.SeedSequence(path[0], spawn_key=path[1:]).generate_state(2)


@lru_cache(64)
def spaced(total: int, count: int) -> Int[np.ndarray, " count"]:
    """Evenly spaced places. Their fixed number lets one compiled step serve any length."""
    places = np.linspace(0, total - 1, count).round().astype(int)
    places.flags.writeable = False
    return places


def draws_at(chunks: Sequence[Chunk], first: Any, chain: Any, draw: Any) -> Held:
    """The positions at these draws of these chains, counted from the chunk ``first``."""
    later, place = np.divmod(draw, CHUNK)
    return pick([chunk.positions for chunk in chunks], first + later, chain, place)


def with_data(static: tuple[Step, Hashable], design: Data, observed: Any, *arguments: Any) -> Any:
    """A batch holds its design once, and each data set's responses once for all its chains."""
    step, target = static
    return step(target, *arguments, design._replace(observed=observed))


def step_of(call: Call) -> Step:
    """Without the wrapping of `Engine.call`, for profiles."""
    return call.static[0] if call.step is with_data else call.step


@dataclass
class Engine:
    target: Target
    design: Data
    observed: Held
    seed: tuple[int, ...]
    calls: int = 0
    """With the seed, this count makes the next keys."""

    def __post_init__(self) -> None:
        self.quick = self.target
        """The target as it was given. A run may go over to its careful form."""

    def keys(self, count: int = CHAINS) -> np.ndarray:
        self.calls += 1
        stream = hashlib.shake_128(json.dumps([*self.seed, self.calls]).encode())
        return np.frombuffer(stream.digest(8 * count), np.uint32).reshape(count, 2)

    def call(
        self, step: Step, *arguments: Any, static: Hashable = None, keep: int = 0, cost: float = 1
    ) -> Call:
        """Of ``step(target, *arguments, data)``, or with ``static`` in the target's place."""
        given = Common(self.design), self.observed, *arguments
        return Call(with_data, (step, static or self.target), given, keep, cost)

    def advance(
        self, sampler: Sampler, chains: Held, tuning: Tuning, thin: int = 1, adapt: float = 0.0
    ) -> Call:
        """One chunk of four chains. The result has the parts of `Advanced`."""
        offers = 0 if tuning.jumps is None else min(int(tuning.jumps.used), CYCLE)
        rest = _EXACT_DENSITY * (1 + offers / CYCLE)
        arguments = Each(self.keys()), Each(chains), tuning, Common(thin), adapt
        trajectories = 1 + float(tuning.valleys.height.sum())  # a guess
        return self.call(sampler, *arguments, keep=2, cost=trajectories * (tuning.steps + rest))
