"""A model's trees, with the estimates on their branches."""

from dataclasses import dataclass, field

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.plots.canvas import wrapped
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.trees.expressions import Edge
from rtmpt_jax.trees.model import Model

_BRANCH, _LEAF = 1.35, 0.4  # inches
_MOST_HEIGHT = 150


@dataclass
class _Node:
    children: dict[Edge, "_Node"] = field(default_factory=dict)
    ends: list[tuple[float, str]] = field(default_factory=list)
    """The constant and the category of each path that ends here."""

    @property
    def is_leaf(self) -> bool:
        return not self.children and [constant for constant, _ in self.ends] == [1]

    @property
    def leaves(self) -> int:
        return len(self.ends) + sum(child.leaves for child in self.children.values())

    @property
    def depth(self) -> int:
        return 0 if self.is_leaf else 1 + max((c.depth for c in self.children.values()), default=0)


def _grown(model: Model, tree: str) -> _Node:
    root = _Node()
    for path in (path for path in model.paths if path.tree == tree):
        node = root
        for edge in path.edges:
            node = node.children.setdefault(edge, _Node())
        node.ends.append((path.constant, path.category))
    return root


def _label(model: Model, edge: Edge, table: pd.DataFrame) -> str:
    """Under a formula, the range over its cells."""

    def values(quantity: str) -> pd.Series:
        rows = table[table["quantity"] == quantity]
        return rows["median"][rows["name"].str.split("[").str[0] == edge.process]

    def span(numbers: pd.Series, form: str) -> str:
        return " to ".join(dict.fromkeys(f"{x:{form}}" for x in (numbers.min(), numbers.max())))

    fixed = model.meaning[edge.process]
    chance = values("probability") if isinstance(fixed, str) else pd.Series([fixed])
    time = values("time_plus" if edge.plus else "time_minus")
    name = wrapped(edge.process if edge.plus else f"1 - {edge.process}", 20)
    shown = span(chance if edge.plus else 1 - chance, ".2f").replace("0.", ".")
    return f"{name}\n{shown}" + (f", {span(time, '.0f')} ms" if len(time) else "")


def _draw(
    axis: Axes, model: Model, table: pd.DataFrame, node: _Node, x: int, top: int, end: int
) -> float:
    """Draw what hangs from a node, on the rows from ``top``, and return the node's height."""

    def leaf(start: int, row: float, category: str) -> None:
        axis.plot([start, end], [row, row], color="0.6", linewidth=0.6, linestyle=":")
        axis.text(end + 0.05, row, wrapped(category, 18), va="center", weight="bold", size=8)

    if node.is_leaf:
        leaf(x, top, node.ends[0][1])
        return top
    branches = []
    for edge, child in sorted(node.children.items(), key=lambda pair: not pair[0].plus):
        branches.append(
            (_draw(axis, model, table, child, x + 1, top, end), _label(model, edge, table))
        )
        top += child.leaves
    for row, (constant, category) in enumerate(node.ends, top):
        leaf(x + 1, row, category)
        branches.append((row, f"{constant:.3g}"))
    middle = (branches[0][0] + branches[-1][0]) / 2
    for height, label in branches:
        axis.plot([x, x, x + 1], [middle, height, height], color="0.25", linewidth=0.9)
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
        axis.text(x + 0.5, height, label, ha="center", va="center", size=7.5, bbox=box)
    return middle


def tree(fit: Fit, group: str | None = None) -> Figure:
    """Each branch's probability and mean time, for the median person."""
    assert isinstance(fit.bound, BoundTree)
    model, groups, summary = fit.bound.model, fit.bound.trials.levels("group"), fit.summary()
    if group is not None and group not in groups:
        raise InputError(f"There is no group '{group}'. The groups are {listing(groups)}.")
    roots = {name: _grown(model, name) for name in model.trees}
    shown = [(g, name) for g in ([group] if group else groups) for name in roots]
    depth = max(1, *(root.depth for root in roots.values()))
    columns = min(len(shown), 1 if depth > 4 else 3 if len(shown) > 8 and depth < 3 else 2)
    rows = [shown[first : first + columns] for first in range(0, len(shown), columns)]
    heights = [max(roots[name].leaves for _, name in row) for row in rows]
    size = (
        columns * _BRANCH * (depth + 1),
        min(_MOST_HEIGHT, _LEAF * (sum(heights) + 1.2 * len(rows))),
    )
    figure = Figure(figsize=size, layout="constrained", dpi=130)
    grid = figure.add_gridspec(len(rows), columns, height_ratios=heights)
    for index, (shown_group, name) in enumerate(shown):
        axis = figure.add_subplot(grid[divmod(index, columns)])
        _draw(axis, model, summary[summary["group"] == shown_group], roots[name], 0, 0, depth)
        axis.set(xlim=(-0.05, depth + 0.95), ylim=(heights[index // columns] - 0.5, -0.5))
        axis.set_title(
            wrapped(f"{name}, {shown_group}" if len(groups) > 1 else name, 50), loc="left"
        )
        axis.set_axis_off()
    return figure
