"""Population values, people and correlations."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rtmpt_jax.data.trials import ONE_GROUP
from rtmpt_jax.estimands import Estimands
from rtmpt_jax.plots.canvas import bars, legend, look, panels, wrapped
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.times.process.exponential import PROBABILITY, TIMES

MOST_PANELS = 48


def _forest(table: pd.DataFrame, estimands: Estimands) -> Figure:
    quantities, groups = table["quantity"].unique(), list(table["group"].unique())
    lines = max(
        sum(wrapped(n).count("\n") + 1 for n in part)
        for _, part in table.groupby("quantity")["name"]
    )
    figure, axes = panels(
        len(quantities),
        2.9 + 0.075 * min(28, table["name"].str.len().max()),
        0.8 + 0.17 * lines + 0.1 * min(lines, 6),
        2 if len(quantities) == 4 else 3,
    )
    for axis, quantity in zip(axes, quantities, strict=True):
        part = table[table["quantity"] == quantity]
        names = list(part["name"].unique())
        for group, rows in part.groupby("group", sort=False):
            index = groups.index(group)
            offset = 0.6 * ((index + 0.5) / len(groups) - 0.5)
            bars(axis, rows, rows["name"].map(names.index).to_numpy() + offset, **look(index))
        axis.set_yticks(range(len(names)), [wrapped(name) for name in names])
        axis.set(xlabel=estimands.title(quantity), ylim=(len(names) - 0.5, -0.5))
        if estimands.declared.get(quantity) == PROBABILITY:
            axis.set_xlim(0, 1)
        elif estimands.declared.get(quantity) in TIMES:
            times = table[table["quantity"].isin([time.name for time in TIMES])]
            axis.set_xlim(0, 1.05 * times["hdi_high"].max())
        elif quantity in ("coefficient", "exponent"):
            axis.axvline(0, color="0.7", linewidth=0.8, zorder=0)
    legend(figure, {group: look(index) for index, group in enumerate(groups)})
    return figure


def estimates(fit: Fit) -> Figure:
    """Population estimates, with 95% HDIs."""
    table, estimands = fit.summary(), fit.bound.estimands
    return _forest(table[~table["quantity"].isin([*estimands.sds, "median_shape"])], estimands)


def persons(fit: Fit, quantity: str | None = None) -> Figure:
    """Each person's median and 95% HDI, in order of size."""
    table, trials = fit.summary("person"), fit.bound.trials.table
    table = table[table["quantity"] == quantity] if quantity else table
    group = trials.groupby("person")["group"].first() if "group" in trials else None
    table = table.assign(
        group=ONE_GROUP if group is None else table["person"].map(group).astype(str)
    )
    groups = fit.bound.estimands.coordinates["group"]
    groups = groups if set(table["group"]) <= set(groups) else sorted(set(table["group"]))
    parts = list(table.groupby(["quantity", "name"], sort=False))[:MOST_PANELS]
    figure, axes = panels(len(parts), 2.3, 2.1, 4)
    for axis, ((kind, name), part) in zip(axes, parts, strict=True):
        part = part.sort_values("median").reset_index(drop=True)
        for label, rows in part.groupby("group"):
            axis.hlines(rows.index, rows["hdi_low"], rows["hdi_high"], "0.75", linewidth=0.7)
            axis.plot(
                rows["median"], rows.index, linestyle="", markersize=2, **look(groups.index(label))
            )
        axis.set(
            title=wrapped(name) if name != kind else "",
            xlabel=fit.bound.estimands.title(kind),
            yticks=[],
        )
        axis.spines["left"].set_visible(False)
    figure.supylabel("People, in order of their estimates")
    legend(figure, {label: look(index) for index, label in enumerate(groups)})
    return figure


def correlations(fit: Fit) -> Figure:
    """Posterior medians of the correlations across people. Bold ones have a 95% HDI without 0."""
    names = list(fit.posterior.indexes["parameter"])
    table = fit.summary("correlation")
    table = table[table["parameter"].isin(names)]
    side = min(2.8 + 0.3 * len(names), 12)
    figure, (axis,) = panels(1, side + 0.8, side)
    matrix = np.full((len(names), len(names)), np.nan)
    for row in table.itertuples():
        i, j = names.index(row.other_parameter), names.index(row.parameter)
        matrix[i, j], clear = row.median, row.hdi_low > 0 or row.hdi_high < 0
        if len(names) <= 30:
            text = f"{row.median:.2f}".replace("0.", ".")
            colour = "white" if abs(row.median) > 0.6 else "black"
            weight = "bold" if clear else "normal"
            axis.text(j, i, text, ha="center", va="center", size=7, weight=weight, color=colour)
    image = axis.imshow(matrix, cmap="RdBu", vmin=-1, vmax=1)
    labels = [wrapped(name, 40) for name in names]
    axis.set_xticks(range(len(names)), labels, rotation=60, ha="right", rotation_mode="anchor")
    axis.set_yticks(range(len(names)), labels)
    figure.colorbar(image, shrink=0.5, label="Correlation")
    return figure
