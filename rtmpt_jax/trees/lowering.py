"""A model as dense padded arrays over its free parameters."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import ndtr

from rtmpt_jax.errors import InputError
from rtmpt_jax.trees.expressions import Edge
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
    node_rows: Int[np.ndarray, "argument node"]
    """Of each node's parameters: among the rows of the process times, and then the `fixed`."""
    fixed: tuple[float, ...]
    nodes_decide: bool
    """Whether they are diffusions, which give their outcomes' chances too."""
    edge_process: Int[np.ndarray, "depth path"]
    """What gives each edge its chance: a free probability, or after those a diffusion's node."""
    edge_plus: Bool[np.ndarray, "depth path"]
    edge_outcome: Int[np.ndarray, "depth path"]
    """Among the plus outcomes of those, and then their minus outcomes."""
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


def has_closed_form(model: Model) -> bool:
    return model.process_times == "exponential" and model.motor_times != "student"


class _Edge(NamedTuple):
    plus: bool
    chance: int | float | None
    """A row, a fixed probability of the plus outcome, or None if the node decides."""
    node: tuple[int, ...] | None
    is_timed: bool


@cache
def lower(model: Model, copies: tuple[Copy, ...]) -> Lowered:
    index, meaning = {name: i for i, name in enumerate(model.parameters)}, model.table.meaning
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
    paths = [
        (number, path)
        for number, copy in enumerate(copies)
        for path in model.paths
        if path.tree == model.trees[copy.tree]
    ]
    fixed: list[float] = []

    def row_of(meant: str | float, copy: Copy) -> int:
        if isinstance(meant, str):
            return copy.rows[index[meant]] - first_time
        if meant not in fixed:
            fixed.append(meant)
        return first_motor - first_time + fixed.index(meant)

    def lowered(edge: Edge, copy: Copy) -> _Edge:
        meant, node = meaning.get(edge.process), None
        if model.has_node(edge):
            node = tuple(row_of(meaning[key], copy) for key in model.kind.node_keys(*edge))
        chance = copy.rows[index[meant]] if isinstance(meant, str) else meant
        return _Edge(edge.plus, chance, node, model.is_timed(edge))

    edges = [[lowered(edge, copies[number]) for edge in path.edges] for number, path in paths]
    distinct = sorted({edge.node for path in edges for edge in path if edge.node})
    node = {rows: place for place, rows in enumerate(distinct)}
    to_plus = len(node) * (model.kind.law.outcomes - 1)
    path_times, processes, signs, constants = [], [], [], []
    for (_, path), along in zip(paths, edges, strict=True):
        path_times.append(
            [node[e.node] + (to_plus if e.plus else 0) for e in along if e.node and e.is_timed]
        )
        if len(path_times[-1]) > MAX_TIMED_EDGES:
            raise InputError(
                f"A path on line {path.line} has more than the limit of {MAX_TIMED_EDGES} "
                "timed processes. Fix some of their times to 0."
            )
        constant, free = path.constant, []
        for plus, chance, rows, _ in along:
            if isinstance(chance, float):
                constant *= chance if plus else 1 - chance
            else:
                free.append(
                    (first_time + node[rows or ()] if chance is None else chance, int(plus))
                )
        constants.append(np.log(constant) if constant else -np.inf)
        processes.append([row for row, _ in free])
        signs.append([plus for _, plus in free])

    place = {category: i for i, category in enumerate(categories)}
    ends = [place[number, Category(path.tree, path.category)] for number, path in paths]
    response = [copies[n].rows[index[model.motor_key(c)]] - first_motor for n, c in categories]
    if (
        has_closed_form(model) and model.motor_times != "normal"
    ):  # one more exponential on each path
        for times, end in zip(path_times, ends, strict=True):
            times.append(len(node) + (response[end] if model.motor.is_exponential else 0))
    edge_process, category_copy = padded(processes), np.array([n for n, _ in categories])
    return Lowered(
        layout=make_layout(path_times, ends),
        node_rows=np.array(distinct, int).reshape(-1, len(model.kind.node_keys("", True))).T,
        fixed=tuple(fixed),
        nodes_decide=to_plus > 0,
        edge_process=edge_process,
        edge_plus=padded(signs) == 1,
        edge_outcome=edge_process + np.where(padded(signs) == 0, first_time + to_plus, 0),
        log_constant=np.array(constants),
        category_response=np.array(response),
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
