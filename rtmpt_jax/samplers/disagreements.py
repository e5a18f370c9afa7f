"""Find the people about whom starts or chains disagree, and make a jump for each disagreement."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from rtmpt_jax.devices.calls import Each, Work
from rtmpt_jax.family import Data, Jumping
from rtmpt_jax.samplers.engine import Engine
from rtmpt_jax.samplers.explorers import Explorer, histories, history
from rtmpt_jax.samplers.jumps import Jumps
from rtmpt_jax.samplers.search import ascend, representatives
from rtmpt_kernels.fusion import each

MOST_JUMPS = 16
_URGENT = 13
_MODES_APART = 0.9  # in the sum of two refined views' SDs
_WIDENING = 3.0  # of the variance across people, which the search understates
_STEPS = 300

View = Float[Array, "2 block person"]  # means and SDs
Views = Float[np.ndarray, "history 2 block person"]


class Crowd(NamedTuple):
    """A fixed prior for every person, which stands in for the population."""

    mean: Float[np.ndarray, " block"]
    sd: Float[np.ndarray, " block"]


class Disagreement(NamedTuple):
    gap: float
    person: int
    histories: list[int]
    sides: Float[np.ndarray, "side 2 block"]


def view(family: Jumping, draws: Float[Array, "draw coordinate"], data: Data) -> View:
    people = each(lambda draw: family.people(draw.astype(float), data), draws)
    return jnp.stack([people.mean(0), people.std(0) + 1e-6])


def refine(
    family: Jumping,
    key: PRNGKeyArray,
    rough: View,
    positions: Float[Array, "1 coordinate"],
    crowd: Crowd,
    data: Data,
) -> View:
    """The nearest mode of each person alone. A rough view has the population's noise in it."""
    mean, sd = (jnp.asarray(x, jnp.float32)[:, None] for x in crowd)
    first = jnp.stack([(rough[0] - mean) / sd, jnp.log(rough[1] / sd)]).astype(jnp.float32)

    def force(z: Float[Array, "block person"]) -> Float[Array, "block person"]:
        return sd * family.people_force(mean + sd * z, positions[0], data) - z

    z, log_sd = ascend(key, force, first, _STEPS).astype(float)
    return jnp.stack([mean + sd * z, sd * jnp.exp(log_sd)])


def disagreements(views: Views, apart: float) -> list[Disagreement]:
    """Each pair of distinct views of one person, the widest first.

    Views are distinct if some parameter's means lie ``apart`` times the sum of its SDs apart.
    """
    low, high = views[:, 0] - apart * views[:, 1], views[:, 0] + apart * views[:, 1]
    disputed = (low.max(0) > high.min(0)).any(1)  # few parameters are, so only those are paired
    if not disputed.any():
        return []
    mean, sd = views[:, 0, disputed], views[:, 1, disputed]
    first, second = np.triu_indices(len(views), 1)
    difference = mean[first] - mean[second]
    middle = np.sort(difference)[..., [(mean.shape[-1] - 1) // 2, mean.shape[-1] // 2]]
    shared = middle.mean(-1, keepdims=True)  # the median person's is about the population
    least = np.minimum(abs(difference), abs(difference - shared))
    gap = np.zeros((len(views), len(views), mean.shape[-1]))
    gap[first, second] = gap[second, first] = (least / (sd[first] + sd[second])).max(1)
    found = []
    for person in np.flatnonzero((gap > apart).any((0, 1))).tolist():
        distinct = representatives(gap[..., person] > apart)
        found += [
            Disagreement(gap[a, b, person], person, [a, b], views[[a, b], :, :, person])
            for a, b in combinations(distinct, 2)
        ]
    return sorted(found, key=lambda row: -row.gap)


def as_jumps(found: list[Disagreement], crowd: Crowd, known: Jumps | None, urgent: bool) -> Jumps:
    """For the first disagreements, and then the ``known`` jumps.

    ``urgent`` ones have kept a run from converging, and fill most of the table, the widest most.
    """
    if urgent and found:
        ends = np.cumsum([row.gap**2 for row in found])
        picks = np.searchsorted(ends / ends[-1], (np.arange(_URGENT) + 0.5) / _URGENT)
        found = [found[pick] for pick in picks]
    rows: list[Any] = []
    for _, person, _, sides in found:
        centre, scale = sides[:, 0], sides[:, 1]
        slope, curvature = (centre - crowd.mean) / crowd.sd**2, scale**-2 - crowd.sd**-2
        rows.append((person, centre, scale, slope, curvature.clip(0)))
    if known is not None:
        rows += list(zip(*known[1:], strict=True))[: int(known.used)]
    blank = 0, *np.ones((4, 2, len(crowd.mean)))
    padded = [*rows, *[blank] * MOST_JUMPS][:MOST_JUMPS]
    parts: Any = np.int64(min(len(rows), MOST_JUMPS)), *map(np.array, zip(*padded, strict=True))
    return Jumps(*parts)


def find_jumps(
    engine: Engine,
    explorers: Sequence[Explorer],
    apart: float,
    known: Jumps | None = None,
    urgent: bool = False,
) -> Work[Jumps | None]:
    """None if the family's people cannot have modes of their own."""
    if not isinstance(engine.family, Jumping):
        return None
    calls = [engine.call(view, Each(four)) for four in histories(explorers)]
    views = np.concatenate((yield calls))[: len(explorers)]
    variance = (views[:, 0].var(2) + (views[:, 1] ** 2).mean(2)).mean(0)
    crowd = Crowd(views[:, 0].mean((0, 2)), np.sqrt(_WIDENING * variance))
    if found := disagreements(views, apart):
        people = {row.person for row in found}
        involved = sorted({number for row in found for number in row.histories})
        (key,) = engine.keys(1)  # one for all, so that their noise cancels in a jump
        calls = [
            engine.call(refine, key, views[i], history([explorers[i]], 1), crowd) for i in involved
        ]
        views = np.array((yield calls))
        refined = [row for row in disagreements(views, _MODES_APART) if row.person in people]
        # Refining can slide out of a shallow mode that still slows a chain.
        lost = people - {row.person for row in refined}
        found = refined + [row for row in found if row.person in lost]
    return as_jumps(found, crowd, known, urgent)
