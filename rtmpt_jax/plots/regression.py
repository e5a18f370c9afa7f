"""The mean curve, and Figures 6 and 7 of Rouder et al. (2008)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.figure import Figure
from scipy.stats import gaussian_kde

from rtmpt_jax.analysis.prediction import predict
from rtmpt_jax.data.columns import MS
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.hierarchy.prediction import known
from rtmpt_jax.models.regression import MEAN_RT, BoundRegression
from rtmpt_jax.parameters.table import INTERCEPT
from rtmpt_jax.plots.canvas import legend, look, panels, wrapped
from rtmpt_jax.results.fit import Fit

_MOST_PEOPLE = 100


def _regression(fit: Fit) -> BoundRegression:
    assert isinstance(fit.bound, BoundRegression)
    return fit.bound


def covariates(fit: Fit) -> list[str]:
    """The numeric variables that the formula takes as numbers."""
    predictor = _regression(fit).rate
    return [name for name in predictor.formula.variables if name not in predictor.factor_variables]


def has_item_intercepts(fit: Fit) -> bool:
    items = _regression(fit).rate.varying.get("item")
    return items is not None and INTERCEPT in items.names


def _chosen(fit: Fit, covariate: str | None) -> str:
    if covariate not in (None, *covariates(fit)) or not covariates(fit):
        raise InputError(
            f"This plot needs one of the numeric covariates: {listing(covariates(fit))}."
        )
    return covariate or covariates(fit)[0]


def curve(fit: Fit, covariate: str | None = None) -> Figure:
    """The mean time against a covariate, with any others at their median or commonest value."""
    name, bound = _chosen(fit, covariate), _regression(fit)
    rows, others = bound.rate.rows, {}
    for other in {x for formula in bound.formulas for x in formula.variables} - {name}:
        numeric = rows[other].dtype == float
        others[other] = rows[other].quantile(0.5, "lower") if numeric else rows[other].mode()[0]
    x = rows[name]
    grid = np.union1d(np.linspace(x.min(), x.max(), 30), x.quantile(np.linspace(0, 1, 30)))
    table = pd.DataFrame({name: grid}).assign(**others)
    figure, (axis,) = panels(1, 5.5, 3.8)
    few = fit.parameters.thin(draw=max(1, fit.posterior.sizes["draw"] // 25))
    for person in few.indexes["person"][:_MOST_PEOPLE]:
        who = known(bound.predictors, few, table.assign(person=person))
        theirs = bound.predictands[MEAN_RT].at(who, table)
        axis.plot(grid, np.median(theirs, axis=(0, 1)), color="0.8", linewidth=0.6, zorder=0)
    band, colour = predict(fit, table), look(0)["color"]
    axis.fill_between(
        grid, band["hdi_low"], band["hdi_high"], color=colour, alpha=0.25, linewidth=0
    )
    axis.plot(grid, band["median"], color=colour)
    bins = x if x.nunique() <= 20 else pd.qcut(x, 12, duplicates="drop")
    means = rows[[name, "rt"]].replace(np.inf, np.nan).groupby(bins.to_numpy()).mean()
    axis.plot(means[name], MS * means["rt"], "o", color="black", markersize=3)
    axis.set(xlabel=wrapped(name, 60), ylabel="Mean response time (ms)")
    entries: dict[str, dict[str, Any]] = {
        "Average parameters, 95% HDI": {"color": colour},
        "People": {"color": "0.8"},
        "Observed means": {"color": "black", "marker": "o", "linestyle": ""},
    }
    legend(figure, entries)
    return figure


def smooth(
    x: Float[np.ndarray, " point"], y: Float[np.ndarray, " point"], at: Float[np.ndarray, " place"]
) -> Float[np.ndarray, " place"]:
    """Local lines with tricube weights over the nearest two thirds of the points."""
    gap = x - at[:, None]
    bandwidth = np.quantile(np.abs(gap), 2 / 3, axis=1, keepdims=True) * 1.001 + 1e-12
    weight = (1 - np.abs(gap / bandwidth).clip(max=1) ** 3) ** 3
    weight /= weight.sum(1, keepdims=True)
    centre = (weight * gap).sum(1, keepdims=True)
    slope = (
        (weight * (gap - centre)) @ y / ((weight * (gap - centre) ** 2).sum(1) + 1e-12 * x.var())
    )
    return weight @ y - slope * centre[:, 0]


def item_residuals(fits: Fit | Mapping[str, Fit], covariate: str | None = None) -> Figure:
    """Item effects on the log rate against the covariate. A bent smooth shows a wrong law."""
    named = {"": fits} if isinstance(fits, Fit) else fits
    figure, axes = panels(len(named), 3.4, 2.7, 2)
    for axis, (title, fit) in zip(axes, named.items(), strict=True):
        name, predictor = _chosen(fit, covariate), _regression(fit).rate
        if not has_item_intercepts(fit):
            raise InputError("Item residuals need a formula with the term (1 | item).")
        rows = predictor.rows
        factor = next(f for f in predictor.formula.factors if name in f.variables)
        x = pd.Series(factor.values(rows, rows)).groupby(rows["item"].to_numpy()).mean()
        effects = fit.posterior["item_effect"].sel(item_term=INTERCEPT).mean(["chain", "draw"])
        y, at = effects.sel(item=x.index).to_numpy(), np.linspace(x.min(), x.max(), 60)
        axis.axhline(0, color="0.7", linewidth=0.8)
        axis.plot(x, y, ".", color="0.35", markersize=3, alpha=min(1, 30 / len(x) ** 0.5))
        axis.plot(at, smooth(x.to_numpy(), y, at), color=look(1)["color"], linewidth=1.8)
        label = wrapped(factor.text.replace("`", ""), 40)
        axis.set(title=title.replace("_", " "), xlabel=label, ylabel="Item residual")
    return figure


def slopes(fit: Fit) -> Figure:
    """The posterior of each person's slope on the log rate, and in bold the population's."""
    terms = [term for term in _regression(fit).rate.person.names if term != INTERCEPT]
    figure, axes = panels(len(terms), 4.2, 2.8, 2)
    for axis, term in zip(axes, terms, strict=True):
        draws = fit.posterior["person_coefficient"].sel(person_term=term).to_numpy()
        draws = draws.reshape(-1, draws.shape[-1])[:, :_MOST_PEOPLE]
        low, high = np.quantile(draws, [0.0005, 0.9995])
        at = np.linspace(low, high, 120)
        for of_person in draws.T:
            axis.plot(at, gaussian_kde(of_person)(at), color="0.55", linewidth=0.5)
        if term in fit.posterior.indexes["term"]:
            mean = fit.posterior["coefficient"].sel(term=term).to_numpy().ravel()
            axis.plot(at, gaussian_kde(mean)(at), color=look(0)["color"], linewidth=2)
        axis.set(xlabel=wrapped(f"Slope of {term}", 50), ylabel="Posterior density", ylim=(0, None))
    return figure
