"""Observed against predicted times."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from rtmpt_jax.analysis.replicates import SHARES, quantile_check
from rtmpt_jax.plots.canvas import legend, look, panels, wrapped
from rtmpt_jax.results.fit import Fit

_LOOKS: dict[str, dict[str, Any]] = {
    "Observed": {"color": "0.2", "marker": "o", "linestyle": ""},
    "Predicted (95% band)": {"color": "0.2"},
}


def _by_tree(
    table: pd.DataFrame,
) -> tuple[Figure, Iterator[tuple[Axes, pd.DataFrame, dict[str, Any]]]]:
    """A panel for each group and tree, and each category's rows and look."""
    if "category" not in table:
        figure, (axis,) = panels(1, 4.2, 3.4)
        legend(figure, _LOOKS)
        return figure, iter([(axis, table, look(0))])
    parts, several = (
        list(table.groupby(["group", "tree"], sort=False)),
        table["group"].nunique() > 1,
    )
    figure, axes = panels(
        len(parts), 3.0, 2.4, 2 if len(parts) == 4 else 3 if len(parts) < 10 else 5
    )
    curves = []
    for axis, ((group, tree), part) in zip(axes, parts, strict=True):
        axis.set_title(wrapped(f"{tree}, {group}" if several else tree, 36))
        categories = list(part.groupby("category", sort=False))
        curves += [(axis, rows, look(index)) for index, (_, rows) in enumerate(categories)]
        handles = [axis.plot([], [], markersize=3, **look(i))[0] for i in range(len(categories))]
        axis.legend(handles, [wrapped(name, 20) for name, _ in categories], fontsize=7)
    legend(figure, _LOOKS)
    return figure, iter(curves)


def cdfs(fit: Fit) -> Figure:
    """The share of trials that have ended by each time, as observed and as predicted."""
    figure, curves = _by_tree(quantile_check(fit, [0.01, *np.linspace(0.05, 0.95, 10), 0.98]))
    for axis, rows, shown in curves:
        predicted = rows["quantile"] * rows.get("predicted_share", 1)
        axis.fill_betweenx(
            predicted, rows["low"], rows["high"], color=shown["color"], alpha=0.2, lw=0
        )
        axis.plot(rows["predicted"], predicted, color=shown["color"], linewidth=1)
        observed = rows["quantile"] * rows.get("observed_share", 1)
        axis.plot(rows["observed"], observed, linestyle="", markersize=3, **shown)
        axis.set(xlabel="Response time (ms)", ylabel="Share of trials", ylim=(0, 1))
    return figure


def quantiles(fit: Fit) -> Figure:
    """Quantiles from 1% to 99%, on a probit axis that spreads the tails out."""
    figure, curves = _by_tree(quantile_check(fit))
    for axis, rows, shown in curves:
        x = ndtri(rows["quantile"])
        axis.fill_between(
            x, rows["low"], rows["high"], color=shown["color"], alpha=0.2, linewidth=0
        )
        axis.plot(x, rows["predicted"], color=shown["color"], linewidth=1)
        axis.plot(x, rows["observed"], linestyle="", markersize=3, **shown)
        axis.set_xticks(ndtri(SHARES), [f"{100 * share:g}" for share in SHARES], fontsize=7)
        axis.set(xlabel="Quantile (%)", ylabel="Response time (ms)")
    return figure
