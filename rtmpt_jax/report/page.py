"""Gather a fit's verdict, tables, plots and methods, and fill in the template."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from rtmpt_jax.analysis.checks import checks
from rtmpt_jax.analysis.contrasts import group_differences
from rtmpt_jax.analysis.replicates import quantile_check
from rtmpt_jax.api import load
from rtmpt_jax.files import PathLike, prepare_folder, write_text
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.plots.gallery import gallery, plot
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.tables import as_text
from rtmpt_jax.samplers.chain import CHAINS
from rtmpt_jax.samplers.warmup import STARTS

_SAMPLERS = {"hmc": "Hamiltonian Monte Carlo", "gibbs": "blocked Gibbs sampling"}


def _table(table: pd.DataFrame) -> dict[str, Any]:
    if "group" in table and table["group"].nunique() == 1:
        table = table.drop(columns="group")
    numeric = [pd.api.types.is_numeric_dtype(column) for _, column in table.items()]
    return {"columns": list(table), "numeric": numeric, "rows": as_text(table).to_numpy().tolist()}


def _figure(fit: Fit, name: str) -> dict[str, Any]:
    figure, buffer = plot(fit, name), io.BytesIO()
    figure.savefig(buffer, format="png")
    return {
        "caption": (gallery(fit)[name].__doc__ or name).splitlines()[0],
        "png": base64.b64encode(buffer.getvalue()).decode(),
        "width": round(figure.get_figwidth() * 100),
    }


def methods(fit: Fit) -> str:
    """A paragraph for a paper: the data, the model, the priors, the sampler and the software."""
    trials, versions, draws = fit.trials, fit.versions, fit.draws
    modes = f" in each of {len(draws.modes)} credible modes" if len(draws.modes) > 1 else ""
    return (
        f"The data were {len(trials):,} trials of {trials['person'].nunique():,} people. "
        f"{' '.join(fit.bound.trials.notes)} {fit.bound.methods()} After a search for modes "
        f"from {STARTS} starts, we ran {CHAINS} chains of {_SAMPLERS[fit.settings.sampler]}"
        f"{modes}, and kept "
        f"{draws.length:,} draws from each chain (seed {fit.settings.seed}). We report posterior "
        "medians and 95% highest-density intervals. The software was rtmpt_jax "
        f"{versions['rtmpt-jax']}, with JAX {versions['jax']} and BlackJAX {versions['blackjax']}."
    )


def write_report(fit: Fit | PathLike, path: PathLike) -> Path:
    """Write one HTML file that needs no other, about a fit or a saved fit.

    Args:
        fit: A `Fit`, or its file or folder.
        path: The page's file.
    """
    target = prepare_folder(Path(path).parent) / Path(path).name
    fit = fit if isinstance(fit, Fit) else load(fit)
    bound = fit.bound
    is_tree = isinstance(bound, BoundTree)
    several = len(bound.estimands.coordinates["group"]) > 1
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    text = environment.get_template("report.html").render(
        is_tree=is_tree,
        converged=fit.converged,
        verdict=fit.verdict().split("\n\n"),
        estimates=_table(fit.summary()),
        means=_table(fit.summary("mean")),
        differences=_table(group_differences(fit)) if several else None,
        checks=_table(checks(fit) if is_tree else quantile_check(fit)),
        figures=[_figure(fit, name) for name in gallery(fit)],
        methods=methods(fit),
        model=repr(bound.model) if isinstance(bound, BoundTree) else None,
    )
    write_text(target, text)
    return target
