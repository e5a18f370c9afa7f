"""A model as dense padded arrays over its free parameters."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import ndtr

from rtmpt_jax.errors import InputError
from rtmpt_jax.trees.formats import Category
from rtmpt_jax.trees.model import Model
from rtmpt_kernels.layout import Layout, make_layout, padded

MAX_TIMED_EDGES = 12


@dataclass(frozen=True, eq=False)
class Lowered:
    layout: Layout
    """The timed edges, indexed for the kernels."""
    edge_process: Int[np.ndarray, "depth path"]
    """The free probability at each edge that has one."""
    edge_plus: Bool[np.ndarray, "depth path"]
    outcome_counts: Float[np.ndarray, "path outcome"]
    """How often each path takes each free probability's plus outcome, then each one's minus."""
    log_constant: Float[np.ndarray, " path"]
    """The log of the path's numbers and fixed probabilities."""
    category_response: Int[np.ndarray, " category"]
    category_tree: Int[np.ndarray, " category"]


@cache
def lower(model: Model) -> Lowered:
    probabilities, times = model.free_probabilities, model.free_times
    path_times, processes, signs, constants = [], [], [], []
    counts = np.zeros((len(model.paths), 2, len(probabilities)))
    for row, path in enumerate(model.paths):
        timed = [model.meaning[edge.time] for edge in path.edges]
        path_times.append([times.index(time) for time in timed if isinstance(time, str)])
        if len(path_times[-1]) > MAX_TIMED_EDGES:
            raise InputError(
                f"A path on line {path.line} has more than the limit of {MAX_TIMED_EDGES} timed "
                "processes. Fix some of their times to 0."
            )
        constant, free = path.constant, []
        for process, plus in path.edges:
            if isinstance(meant := model.meaning[process], str):
                free.append((probabilities.index(meant), plus))
                counts[row, int(not plus), free[-1][0]] += 1
            else:
                constant *= meant if plus else 1 - meant
        constants.append(np.log(constant) if constant else -np.inf)
        processes.append([index for index, _ in free])
        signs.append([int(plus) for _, plus in free])
    ends = [model.categories.index(Category(path.tree, path.category)) for path in model.paths]
    return Lowered(
        layout=make_layout(path_times, ends),
        edge_process=padded(processes),
        edge_plus=padded(signs) == 1,
        outcome_counts=counts.reshape(len(counts), 2 * len(probabilities)),
        log_constant=np.array(constants),
        category_response=np.array(
            [model.responses.index(model.response_of[c]) for c in model.categories]
        ),
        category_tree=np.array([model.trees.index(c.tree) for c in model.categories]),
    )


def unidentified_by_counts(model: Model, trees: Bool[np.ndarray, " tree"]) -> list[str]:
    """The probabilities that can change together and leave these trees' categories as likely.

    They span the null space of the Jacobian of the category probabilities, at a generic point.
    """
    if not model.free_probabilities:
        return []
    lowered = lower(model)
    p = ndtr(np.random.default_rng(0).uniform(-0.6, 0.6, len(model.free_probabilities)))
    plus, minus = np.split(lowered.outcome_counts, 2, axis=1)
    path = np.exp(lowered.log_constant + plus @ np.log(p) + minus @ np.log1p(-p))
    jacobian = np.zeros((len(model.categories), len(p)))
    np.add.at(jacobian, lowered.layout.path_category, path[:, None] * (plus / p - minus / (1 - p)))
    _, singular, directions = np.linalg.svd(jacobian[trees[lowered.category_tree]])
    null = directions[(singular > 1e-10).sum() :]
    return [name for name, w in zip(model.free_probabilities, null.T, strict=True) if w @ w > 1e-10]
