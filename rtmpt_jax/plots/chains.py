"""The draws themselves: traces, ranks, and the prior beside the posterior."""

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import rankdata

from rtmpt_jax.analysis.draws import prior_draws
from rtmpt_jax.estimands import draws_of
from rtmpt_jax.plots.canvas import legend, look, panels, wrapped
from rtmpt_jax.plots.estimates import MOST_PANELS
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.times.process.exponential import PROBABILITY

_WORST = 8
_RANK_BINS = 12


def traces(fit: Fit) -> Figure:
    """Traces and rank histograms of the population parameters that mix worst, in the main mode."""
    rows = fit.bound.estimands.rows("population").join(fit.summary()[["ess_bulk", "r_hat"]])
    rows = rows.nsmallest(_WORST, "ess_bulk")
    draws = np.moveaxis(draws_of(fit.mode_posteriors[0], rows), -1, 0)
    figure, axes = panels(2 * len(rows), 2.4, 1.5, 4)
    for index, (row, chains) in enumerate(zip(rows.itertuples(), draws, strict=True)):
        trace, ranks = axes[2 * index : 2 * index + 2]
        places = (rankdata(chains).reshape(chains.shape) - 0.5) / chains.size
        for chain, (values, of_chain) in enumerate(zip(chains, places, strict=True)):
            colour = look(chain)["color"]
            trace.plot(values, color=colour, linewidth=0.3, alpha=0.8)
            ranks.stairs(
                *np.histogram(of_chain, _RANK_BINS, (0, 1), density=True),
                color=colour,
                baseline=None,
            )
        trace.set_title(wrapped(row.key, 34))
        ranks.set(
            title=f"Ranks: R-hat {row.r_hat:.3f}, ESS {row.ess_bulk:.0f}", xticks=[], yticks=[1]
        )
        ranks.set_ylim(0, max(2, ranks.get_ylim()[1]))
    return figure


def prior(fit: Fit) -> Figure:
    """The prior and the posterior density of population means, near where the posterior lies."""
    estimands = fit.bound.estimands
    rows = estimands.rows("population")
    rows = rows[~rows["quantity"].isin(estimands.sds)][:MOST_PANELS]
    before, after = prior_draws(fit, rows).T, draws_of(fit.posterior, rows).reshape(-1, len(rows)).T
    figure, axes = panels(len(rows), 2.3, 1.4, 4)
    looks = {"Prior": {"color": "0.65"}, "Posterior": {"color": look(0)["color"]}}
    for axis, row, wide, narrow in zip(axes, rows.itertuples(), before, after, strict=True):
        low, high = np.quantile(narrow, [0.002, 0.998])
        low, high = max(2 * low - high, -np.inf if narrow.min() < 0 else 0), 2 * high - low
        edges = (
            np.linspace(0, 1, 46)
            if estimands.declared.get(row.quantity) == PROBABILITY
            else np.linspace(low, high, 46)
        )
        for draws, style, fill in zip((wide, narrow), looks.values(), (True, False), strict=True):
            density = (
                np.histogram(draws[np.isfinite(draws)], edges)[0] / len(draws) / np.diff(edges)
            )
            axis.stairs(density, edges, fill=fill, **style)
        axis.set(title=wrapped(row.key, 32), yticks=[])
        axis.spines["left"].set_visible(False)
    legend(figure, looks)
    return figure
