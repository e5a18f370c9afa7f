"""A study's figures."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import binom

from rtmpt_jax.plots.canvas import panels, style
from rtmpt_jax.plots.fonts import with_fonts
from rtmpt_jax.studies import tables as study_tables
from rtmpt_jax.studies.summaries import RANK_DRAWS
from rtmpt_jax.studies.tables import Tables
from rtmpt_jax.times.motor import MOTOR_SD, MOTOR_TIME
from rtmpt_jax.times.process.exponential import PROBABILITY, TIMES
from rtmpt_jax.times.regression.shifted import SHIFT

Figures = Iterator[tuple[str, Figure]]
_IN_MS = MOTOR_SD.name, f"sd_{MOTOR_TIME.name}", f"sd_{SHIFT.name}"


def _names(table: pd.DataFrame) -> list[str]:
    several = "group" in table and table["group"].nunique() > 1
    parts = table[["quantity", "name", "group"] if several else ["quantity", "name"]]
    return [" ".join(row) for row in parts.to_numpy()]


def _recovery(tables: Tables, fits: pd.DataFrame) -> Figures:
    means, sds = tables["recovery"], tables["recovery_sds"]
    parts = {
        "Probabilities": means[means["quantity"] == PROBABILITY.name],
        "Process times (ms)": means[means["quantity"].isin([time.name for time in TIMES])],
        "Coefficients": means[means["quantity"].isin(["coefficient", "exponent"])],
        "SDs on the link scales": sds[~sds["quantity"].isin(_IN_MS)],
        "Correlations": tables["recovery_correlations"].dropna(subset="true"),
    }
    parts = {title: part for title, part in parts.items() if len(part)} or {"Means": means}
    figure, axes = panels(len(parts), 4, 3.6, columns=2)
    for axis, (title, part) in zip(axes, parts.items(), strict=True):
        centre = float(part["true"].mean())
        axis.axline((centre, centre), slope=1, color="0.6", linewidth=1)
        bars = None if title == "Correlations" else part["se"]
        axis.errorbar(part["true"], part["estimate"], bars, fmt="o", markersize=3, linewidth=0.8)
        axis.set(
            title=title,
            xlabel="True",
            ylabel="Posterior median" if bars is None else "Posterior median (mean, SD)",
        )
    yield "recovery", figure

    figure, axes = panels(2, 5, 1 + 0.2 * len(sds.index.union(means.index)))
    for axis, part in zip(axes, (means, sds), strict=True):
        for percent, colour in ((50, "C0"), (95, "C1")):
            axis.axvline(percent, color=colour, linewidth=0.8)
            cover, error = part[f"cover_{percent}"], 2 * part[f"cover_{percent}_mcse"]
            axis.errorbar(
                cover,
                np.arange(len(part)),
                xerr=error,
                fmt="o",
                markersize=3,
                color=colour,
                linewidth=0.8,
            )
        axis.set_yticks(np.arange(len(part)), _names(part), fontsize=8)
        axis.set(xlim=(0, 101), xlabel="Coverage of 50% and 95% HDIs (± 2 SE)")
        axis.invert_yaxis()
    yield "coverage", figure


def _calibration(tables: Tables, fits: pd.DataFrame) -> Figures:
    table, size = tables["calibration"], len(fits)
    share = np.arange(1, RANK_DRAWS + 2) / (RANK_DRAWS + 1)
    excess = study_tables.rank_counts(fits).cumsum(1) / size - share
    tail = np.quantile(study_tables.null_surprise(size), 0.05)
    band = [binom.ppf(level, size, share) / size - share for level in (tail, 1 - tail)]
    single = np.flatnonzero(table["quantity"] != "correlation")
    shown = {_names(table)[i]: [i] for i in single}
    if len(single) < len(table):
        shown["all correlations"] = list(np.flatnonzero(table["quantity"] == "correlation"))
    figure, axes = panels(len(shown), 2.1, 1.5, columns=5)
    for axis, (title, rows) in zip(axes, shown.items(), strict=True):
        axis.fill_between(share, band[0], band[1], color="0.88")
        axis.plot(share, excess[rows].T, color="C0", linewidth=1 if len(rows) == 1 else 0.3)
        axis.set_title(title, fontsize=8)
        axis.tick_params(labelsize=7)
    figure.supxlabel("Rank of the true value, with a simultaneous 95% band")
    figure.supylabel("ECDF minus uniform")
    yield "calibration", figure


def _mimicry(tables: Tables, fits: pd.DataFrame) -> Figures:
    figure, axes = panels(2, 4.5, 3.6)
    for axis, (criterion, part) in zip(axes, tables["mimicry"].groupby("criterion"), strict=False):
        wins = part.fillna(0).pivot_table("percent", "generating", "fitted")
        wins.plot.barh(ax=axis, stacked=True, title=f"Wins by {criterion.upper()} (%)")
    yield "mimicry", figure


def _power(tables: Tables, fits: pd.DataFrame) -> Figures:
    figure, axes = panels(2, 4, 3.4)
    titles = {"power": "Power (%)", "width": "Width of the 95% HDI"}
    for axis, (name, title) in zip(axes, titles.items(), strict=True):
        for trials, part in tables["power"].groupby("trials"):
            error, label = part[f"{name}_mcse"], f"{trials} trials a person"
            axis.errorbar(part["people"], part[name], error, fmt="o-", label=label)
        axis.set(
            xlabel="People", ylabel=f"{title} (± 1 SE)", ylim=(0, 102 if name == "power" else None)
        )
        axis.legend(frameon=False)
    yield "power", figure


def figures(kind: str, tables: Tables, fits: pd.DataFrame) -> dict[str, Figure]:
    draw = {
        "recovery": _recovery,
        "calibration": _calibration,
        "mimicry": _mimicry,
        "power": _power,
    }
    with style():
        return {name: with_fonts(figure) for name, figure in draw[kind](tables, fits)}
