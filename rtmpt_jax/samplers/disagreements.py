"""Find the people about whom starts or chains disagree, and make a jump for each disagreement."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from rtmpt_jax.devices.calls import Each, Work
from rtmpt_jax.samplers.engine import Engine
from rtmpt_jax.samplers.explorers import Explorer, histories, history
from rtmpt_jax.samplers.jumps import Jumps
from rtmpt_jax.samplers.search import ascend, representatives
from rtmpt_jax.target import Data, Jumping
from rtmpt_kernels.arrays import as_input
from rtmpt_kernels.fusion import each

MOST_JUMPS = 16
_URGENT = 13
_MODES_APART = 0.9  # in the sum of two refined approximations' SDs
_WIDENING = 3.0  # of the variance across people, which the search understates
_STEPS = 300

Approximation = Float[Array, "2 block person"]  # means and SDs
Approximations = Float[np.ndarray, "history 2 block person"]


class WorkingPrior(NamedTuple):
    """A fixed prior for every person, in place of the population."""

    mean: Float[np.ndarray, " block"]
    sd: Float[np.ndarray, " block"]


class Disagreement(NamedTuple):
    gap: float
    person: int
    histories: list[int]
    sides: Float[np.ndarray, "side 2 block"]


def approximation(
    target: Jumping, draws: Float[Array, "draw coordinate"], data: Data
) -> Approximation:
    people = each(lambda draw: target.people(draw.astype(float), data), draws)
    return jnp.stack([people.mean(0), people.std(0) + 1e-6])


def refine(
    target: Jumping,
    key: PRNGKeyArray,
    rough: Approximation,
    positions: Float[Array, "1 coordinate"],
    working_prior: WorkingPrior,
    data: Data,
) -> Approximation:
    """The nearest mode of each person alone. The ``rough`` one has the population's noise."""
    mean, sd = (jnp.asarray(x, jnp.float32)[:, None] for x in working_prior)
    first = jnp.stack([(rough[0] - mean) / sd, jnp.log(rough[1] / sd)]).astype(jnp.float32)

    def gradient(z: Float[Array, "block person"]) -> Float[Array, "block person"]:
        return sd * target.people_gradient(mean + sd * z, positions[0], data) - z

    z, log_sd = ascend(key, gradient, first, _STEPS).astype(float)
    return jnp.stack([mean + sd * z, sd * jnp.exp(log_sd)])


def disagreements(approximations: Approximations, apart: float) -> list[Disagreement]:
    """Each pair of distinct approximations of one person, the widest first.

    They are distinct if some parameter's means lie ``apart`` times the sum of its SDs apart.
    """
    low, high = (
        approximations[:, 0] - apart * approximations[:, 1],
        approximations[:, 0] + apart * approximations[:, 1],
    )
    disputed = (low.max(0) > high.min(0)).any(1)  # few parameters are, so only those are paired
    if not disputed.any():
        return []
    mean, sd = approximations[:, 0, disputed], approximations[:, 1, disputed]
    first, second = np.triu_indices(len(approximations), 1)
    difference = mean[first] - mean[second]
    middle = np.sort(difference)[..., [(mean.shape[-1] - 1) // 2, mean.shape[-1] // 2]]
    # What the median person differs by is a difference in the population, not in one person.
    shared = middle.mean(-1, keepdims=True)
    least = np.minimum(abs(difference), abs(difference - shared))
    gap = np.zeros((len(approximations), len(approximations), mean.shape[-1]))
    gap[first, second] = gap[second, first] = (least / (sd[first] + sd[second])).max(1)
    found = []
    for person in np.flatnonzero((gap > apart).any((0, 1))).tolist():
        distinct = representatives(gap[..., person] > apart)
        found += [
            Disagreement(gap[a, b, person], person, [a, b], approximations[[a, b], :, :, person])
            for a, b in combinations(distinct, 2)
        ]
    return sorted(found, key=lambda row: -row.gap)


def as_jumps(
    found: list[Disagreement], working_prior: WorkingPrior, known: Jumps | None, urgent: bool
) -> Jumps:
    """For the first disagreements, and then the ``known`` jumps.

    ``urgent`` ones have kept a run from converging, and fill most of the table, the widest most.
    """
    if urgent and found:
        ends = np.cumsum([row.gap**2 for row in found])
        picks = np.searchsorted(ends / ends[-1], (np.arange(_URGENT) + 0.5) / _URGENT)
        found = [found[pick] for pick in picks]
    rows: list[tuple] = []
    for _, person, _, sides in found:
        centre, scale = sides[:, 0], sides[:, 1]
        slope, curvature = (
            (centre - working_prior.mean) / working_prior.sd**2,
            scale**-2 - working_prior.sd**-2,
        )
        rows.append((person, centre, scale, slope, curvature.clip(0)))
    if known is not None:
        rows += list(zip(*known[1:], strict=True))[: int(known.used)]
    blank = 0, *np.ones((4, 2, len(working_prior.mean)))
    padded = [*rows, *[blank] * MOST_JUMPS][:MOST_JUMPS]
    return Jumps(as_input(min(len(rows), MOST_JUMPS)), *map(as_input, zip(*padded, strict=True)))


def find_jumps(
    engine: Engine,
    explorers: Sequence[Explorer],
    apart: float,
    known: Jumps | None = None,
    urgent: bool = False,
) -> Work[Jumps | None]:
    """None if the target's people cannot have modes of their own."""
    if not isinstance(engine.target, Jumping):
        return None
    calls = [engine.call(approximation, Each(four)) for four in histories(explorers)]
    approximations = np.concatenate((yield calls))[: len(explorers)]
    variance = (approximations[:, 0].var(2) + (approximations[:, 1] ** 2).mean(2)).mean(0)
    working_prior = WorkingPrior(approximations[:, 0].mean((0, 2)), np.sqrt(_WIDENING * variance))
    if found := disagreements(approximations, apart):
        people = {row.person for row in found}
        involved = sorted({number for row in found for number in row.histories})
        (key,) = engine.keys(1)  # one for all, so that their noise cancels in a jump
        calls = [
            engine.call(refine, key, approximations[i], history([explorers[i]], 1), working_prior)
            for i in involved
        ]
        approximations = np.array((yield calls))
        refined = [
            row for row in disagreements(approximations, _MODES_APART) if row.person in people
        ]
        # Refining can slide out of a shallow mode that still slows a chain.
        lost = people - {row.person for row in refined}
        found = refined + [row for row in found if row.person in lost]
    return as_jumps(found, working_prior, known, urgent)
