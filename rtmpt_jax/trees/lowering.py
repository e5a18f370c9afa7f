"""A model as dense padded arrays over its free parameters."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import ndtr

from rtmpt_jax.errors import InputError
from rtmpt_jax.trees.formats import Category
from rtmpt_jax.trees.model import Model
from rtmpt_kernels.layout import PAD, Layout, make_layout, padded

MAX_TIMED_EDGES = 12


class Copy(NamedTuple):
    """A tree with a row of link values for each of the model's parameters, as if copied by hand.

    Rows are numbered in the order of their parameters. Copies that share a row share its value.
    """

    tree: int
    rows: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Lowered:
    layout: Layout
    """The timed edges, indexed for the kernels."""
    edge_process: Int[np.ndarray, "depth path"]
    """The free probability at each edge that has one."""
    edge_plus: Bool[np.ndarray, "depth path"]
    edge_outcome: Int[np.ndarray, "depth path"]
    """Among the plus outcomes of the free probabilities, and then their minus outcomes."""
    log_constant: Float[np.ndarray, " path"]
    """The log of the path's numbers and fixed probabilities."""
    category_response: Int[np.ndarray, " category"]
    category_copy: Int[np.ndarray, " category"]
    category_source: Int[np.ndarray, " category"]
    """The model's category that each one is a copy of."""
    copy_categories: Int[np.ndarray, "member copy"]
    first_time: int
    first_motor: int
    """The rows at which the times and the motor times begin,"""
    rows: int
    """and how many there are."""

    @property
    def choices(self) -> Int[np.ndarray, " copy"]:
        """How many categories each copy has."""
        return (self.copy_categories != PAD).sum(0)


def plain_copies(model: Model) -> tuple[Copy, ...]:
    """One copy of each tree, with one row for each parameter."""
    return tuple(Copy(t, tuple(range(len(model.parameters)))) for t in range(len(model.trees)))


@cache
def lower(model: Model, copies: tuple[Copy, ...]) -> Lowered:
    index = {name: place for place, name in enumerate(model.parameters)}
    first_time, first_motor = (
        min(copy.rows[parameter] for copy in copies)
        for parameter in (len(model.free_probabilities), -len(model.responses))
    )
    categories = [
        (number, category)
        for number, copy in enumerate(copies)
        for category in model.categories
        if category.tree == model.trees[copy.tree]
    ]
    place = {category: i for i, category in enumerate(categories)}
    path_times, processes, signs, constants, ends = [], [], [], [], []
    for number, (tree, rows) in enumerate(copies):
        for path in (path for path in model.paths if path.tree == model.trees[tree]):
            timed = [model.meaning[edge.time] for edge in path.edges]
            path_times.append([rows[index[t]] - first_time for t in timed if isinstance(t, str)])
            if len(path_times[-1]) > MAX_TIMED_EDGES:
                raise InputError(
                    f"A path on line {path.line} has more than the limit of {MAX_TIMED_EDGES} "
                    "timed processes. Fix some of their times to 0."
                )
            constant, free = path.constant, []
            for process, plus in path.edges:
                if isinstance(meant := model.meaning[process], str):
                    free.append((rows[index[meant]], int(plus)))
                else:
                    constant *= meant if plus else 1 - meant
            constants.append(np.log(constant) if constant else -np.inf)
            processes.append([row for row, _ in free])
            signs.append([plus for _, plus in free])
            ends.append(place[number, Category(path.tree, path.category)])
    edge_process = padded(processes)
    category_copy = np.array([number for number, _ in categories])
    motors = [copies[n].rows[index[model.motor_key(c)]] for n, c in categories]
    return Lowered(
        layout=make_layout(path_times, ends),
        edge_process=edge_process,
        edge_plus=padded(signs) == 1,
        edge_outcome=edge_process + first_time * (padded(signs) == 0),
        log_constant=np.array(constants),
        category_response=np.array(motors) - first_motor,
        category_copy=category_copy,
        category_source=np.array([model.categories.index(c) for _, c in categories]),
        copy_categories=padded(
            [np.flatnonzero(category_copy == n).tolist() for n in range(len(copies))]
        ),
        first_time=first_time,
        first_motor=first_motor,
        rows=1 + max(max(copy.rows) for copy in copies),
    )


def unidentified_by_counts(
    model: Model, copies: tuple[Copy, ...], trees: Bool[np.ndarray, " tree"]
) -> list[str]:
    """The probabilities that can change together and leave these trees' categories as likely.

    They span the null space of the Jacobian of the category probabilities, at a generic point.
    """
    if not model.free_probabilities:
        return []
    lowered = lower(model, copies)
    p = ndtr(np.random.default_rng(0).uniform(-0.6, 0.6, lowered.first_time))
    counts = (lowered.edge_outcome[..., None] == np.arange(2 * len(p))).sum(0)
    plus, minus = np.split(counts, 2, axis=1)
    path = np.exp(lowered.log_constant + plus @ np.log(p) + minus @ np.log1p(-p))
    jacobian = np.zeros((lowered.layout.categories, len(p)))
    np.add.at(jacobian, lowered.layout.path_category, path[:, None] * (plus / p - minus / (1 - p)))
    seen = trees[[copy.tree for copy in copies]][lowered.category_copy]
    _, singular, directions = np.linalg.svd(jacobian[seen])
    loose = (directions[(singular > 1e-10).sum() :] ** 2).sum(0) > 1e-10
    return [
        name
        for j, name in enumerate(model.free_probabilities)
        if any(loose[copy.rows[j]] for copy in copies)
    ]
