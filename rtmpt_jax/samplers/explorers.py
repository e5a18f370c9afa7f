"""Single chains with their recent draws, and how they group into modes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse.csgraph import connected_components

from rtmpt_jax.devices.pools import Held, pick
from rtmpt_jax.samplers.chain import CHAINS, CHUNK, Chunk
from rtmpt_jax.samplers.engine import draws_at, spaced

_SEPARATION = 2.5  # in the sum of two chains' SDs, for some population mean


class Explorer(NamedTuple):
    """One of four chains that ran together."""

    chains: Held
    chunks: list[Chunk]
    number: int
    step_size: float
    centre: Float[np.ndarray, " mean"]
    """Of its draws of the population means, as is the SD."""
    sd: Float[np.ndarray, " mean"]


def explorers_of(chains: Held, chunks: list[Chunk], step_sizes: Sequence[float]) -> list[Explorer]:
    means = np.concatenate([chunk.statistics.means for chunk in chunks], axis=1)
    with np.errstate(invalid="ignore"):  # a start may have blown up
        per_chain = zip(range(CHAINS), step_sizes, means.mean(1), means.std(1), strict=True)
    return [Explorer(chains, chunks, *of_chain) for of_chain in per_chain]


def _laid_end_to_end(explorers: Sequence[Explorer], draw: Int[np.ndarray, "..."]) -> Held:
    chunks = [chunk for explorer in explorers for chunk in explorer.chunks]
    numbers = np.array([explorer.number for explorer in explorers for _ in explorer.chunks])
    return draws_at(chunks, 0, numbers[draw // CHUNK], draw)


def draw_count(explorers: Sequence[Explorer]) -> int:
    return CHUNK * sum(len(explorer.chunks) for explorer in explorers)


def history(explorers: Sequence[Explorer], count: int) -> Held:
    """This many evenly spaced positions, from all the explorers' draws."""
    return _laid_end_to_end(explorers, spaced(draw_count(explorers), count))


def histories(explorers: Sequence[Explorer]) -> list[Held]:
    """`CHUNK` evenly spaced positions of each explorer, in sets of four. The last is filled up."""
    count, sets = draw_count(explorers[:1]), range(0, len(explorers), CHAINS)
    draws = count * np.arange(CHAINS)[:, None] + spaced(count, CHUNK)
    fours = [explorers[first : first + CHAINS] for first in sets]
    return [_laid_end_to_end(four, draws % draw_count(four)) for four in fours]


def four_chains(explorers: Sequence[Explorer]) -> Held:
    """The picks are spread out, so that a group found in several places keeps chains in each."""
    ordered = sorted(explorers, key=lambda explorer: explorer.centre[0])
    picked = [ordered[place] for place in spaced(len(ordered), CHAINS)]
    numbers = np.array([explorer.number for explorer in picked])
    return pick([explorer.chains for explorer in picked], np.arange(CHAINS), numbers)


def spread(explorers: Sequence[Explorer]) -> Float[np.ndarray, "2 mean"]:
    """The centre and the SD of all their draws of the population means."""
    centre, sd = np.array([e.centre for e in explorers]), np.array([e.sd for e in explorers])
    return np.array([centre.mean(0), np.sqrt(centre.var(0) + (sd**2).mean(0))])


def linked(explorers: Sequence[Explorer]) -> Bool[np.ndarray, "explorer explorer"]:
    """The pairs that no population mean separates."""
    centre, sd = np.array([e.centre for e in explorers]), np.array([e.sd for e in explorers])
    return (np.abs(centre[:, None] - centre) <= _SEPARATION * (sd[:, None] + sd)).all(-1)


def overlapping(explorers: list[Explorer]) -> list[list[Explorer]]:
    """The groups that links hold together."""
    links = linked(explorers)
    if links.all():
        return [explorers]
    count, label = connected_components(links, directed=False)
    return [[explorers[i] for i in np.flatnonzero(label == group)] for group in range(count)]
