"""Which plots a fit has, by name."""

from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from rtmpt_jax.analysis.laws import Laws
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.models.regression import BoundRegression
from rtmpt_jax.parameters.table import INTERCEPT
from rtmpt_jax.plots import chains, estimates, predictive, regression, tree
from rtmpt_jax.plots.canvas import style
from rtmpt_jax.plots.fonts import with_fonts
from rtmpt_jax.progress import working
from rtmpt_jax.results.fit import Fit


def gallery(fit: Fit) -> dict[str, Callable[..., Figure]]:
    bound, timed = fit.bound, "rt" in fit.bound.explained
    offered: list[tuple[Callable[..., Figure], object]] = [(tree.tree, True)]
    if isinstance(bound, BoundRegression):
        numeric, predictor = regression.covariates(fit), bound.rate
        offered = [
            (regression.curve, numeric),
            (regression.item_residuals, numeric and regression.has_item_intercepts(fit)),
            (regression.slopes, set(predictor.person.names) - {INTERCEPT}),
        ]
    offered += [
        (estimates.estimates, True),
        (predictive.cdfs, timed),
        (predictive.quantiles, timed),
        (estimates.persons, True),
        (
            estimates.correlations,
            "correlation" in set(bound.estimands.rows("correlation")["variable"]),
        ),
        (chains.traces, True),
        (chains.prior, True),
    ]
    return {function.__name__: function for function, applies in offered if applies}


def caption(fit: Fit, name: str) -> str:
    """The first line of its function's docstring."""
    return (gallery(fit)[name].__doc__ or name).splitlines()[0]


@working("Plotting")
def plot(fit: Fit | Laws, name: str, **options: Any) -> Figure:
    """A Matplotlib figure of a fit. Save it with its ``savefig``.

    All fits have "estimates", "cdfs", "quantiles", "persons", "correlations", "traces" and "prior".
    Tree models add "tree", and regressions "curve", "item_residuals" and "slopes". The result of
    `compare_laws` has "item_residuals".

    Args:
        fit: A fit, or the result of `compare_laws`.
        name: One of those above.
        options: ``group`` for "tree", ``quantity`` for "persons", and ``covariate`` for "curve" and
            "item_residuals".
    """
    with style():
        if isinstance(fit, Laws):
            if name != "item_residuals":
                raise InputError("Laws have the plot 'item_residuals'. For others, pick one fit.")
            return with_fonts(regression.item_residuals(fit.fits, fit.covariate))
        if name not in (known := gallery(fit)):
            raise InputError(f"This fit has no plot '{name}'. It has {listing(known, 20)}.")
        return with_fonts(known[name](fit, **options))
