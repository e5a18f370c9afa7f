"""Gather verdicts, tables, plots and methods, and fill in a template."""

import base64
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from rtmpt_jax import folders
from rtmpt_jax.analysis.checks import checks
from rtmpt_jax.analysis.comparison import Given, compare, in_words, named_fits
from rtmpt_jax.analysis.contrasts import group_differences
from rtmpt_jax.analysis.gaps import column_gaps, misfits
from rtmpt_jax.analysis.laws import Laws
from rtmpt_jax.analysis.orders import Orders
from rtmpt_jax.analysis.replicates import quantile_check
from rtmpt_jax.analysis.sensitivity import prior_sensitivity
from rtmpt_jax.api import load
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.files import PathLike, prepare_folder, write_text
from rtmpt_jax.journal.words import CRITERIA
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.plots.gallery import caption, gallery, plot
from rtmpt_jax.progress import working
from rtmpt_jax.report.answers import Questions, answers
from rtmpt_jax.report.methods import methods
from rtmpt_jax.report.orders import read_orders
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.tables import as_text

Results = Given | Sequence[Given] | Mapping[str, Given] | Laws | Orders
_LEAST_P = 0.01


def _table(table: pd.DataFrame) -> dict[str, Any]:
    if "group" in table and table["group"].nunique() == 1:
        table = table.drop(columns="group")
    numeric = [pd.api.types.is_numeric_dtype(column) for _, column in table.items()]
    return {"columns": list(table), "numeric": numeric, "rows": as_text(table).to_numpy().tolist()}


def _figure(fit: Fit, name: str) -> dict[str, Any]:
    figure, buffer = plot(fit, name), io.BytesIO()
    figure.savefig(buffer, format="png")
    return {
        "caption": caption(fit, name),
        "png": base64.b64encode(buffer.getvalue()).decode(),
        "width": round(figure.get_figwidth() * 100),
    }


class Page(NamedTuple):
    template: str
    converged: bool
    verdict: list[str]
    parts: dict[str, Any]


def _about_a_fit(fit: Fit, contrasts: Questions) -> Page:
    answered, dropped = answers(fit, contrasts), fit.dropped_counts.query("dropped > 0")
    bound, gaps, sensitivity = fit.bound, column_gaps(fit), prior_sensitivity(fit)
    is_tree = isinstance(bound, BoundTree)
    several = len(bound.estimands.coordinates["group"]) > 1
    checked = checks(fit) if is_tree else quantile_check(fit)
    rejected = checked[checked["p_value"] < _LEAST_P] if is_tree else checked[:0]
    misfit = misfits(gaps)
    misfit += [
        f"The check {x.statistic} fails ({x.group}, p = {x.p_value:.3f})."
        for x in rejected.itertuples()
    ]
    parts = {
        "is_tree": is_tree,
        "title": "Tree model" if is_tree else "Regression",
        "misfit": misfit,
        "estimates": _table(fit.summary()),
        "summary_words": bound.summary_words(),
        "answers": [(x.sentences, x.table.html()) for x in answered],
        "dropped": _table(dropped),
        "means": _table(fit.summary("mean")),
        "differences": _table(group_differences(fit)) if several else None,
        "checks": _table(checked),
        "gaps": _table(gaps),
        "sensitivity": _table(sensitivity),
        "sensitive": listing(
            bound.estimands.rows("population")["key"][sensitivity["sensitive"]], 30
        ),
        "figures": [_figure(fit, name) for name in gallery(fit)],
        "methods": methods(fit),
        "model": repr(bound.model) if isinstance(bound, BoundTree) else None,
    }
    return Page("fit.html", fit.converged, fit.verdict().split("\n\n"), parts)


def _about_several(
    title: str, fits: Mapping[str, Fit], verdict: list[str], tables: dict[str, pd.DataFrame]
) -> Page:
    each = [
        {
            "name": name,
            "verdict": fit.verdict().split("\n\n"),
            "estimates": _table(fit.summary()),
            "methods": methods(fit),
        }
        for name, fit in fits.items()
    ]
    parts = {
        "title": title,
        "names": CRITERIA | {"orders": "Orders"},
        "fits": each,
        "tables": {name: _table(x) for name, x in tables.items()},
    }
    return Page("comparison.html", all(fit.converged for fit in fits.values()), verdict, parts)


def _about_orders(orders: Orders) -> Page:
    fits = {f"{order}, {kind}": fit for (order, kind), fit in orders.fits.items()}
    tables = {"orders": orders.table.drop(columns=["rare", "problem"])}
    return _about_several("Process orders", fits, orders.verdict().split("\n\n"), tables)


def _about_fits(fits: dict[str, Fit]) -> Page:
    """With the people integrated out, if that can be trusted."""
    if all(map(os.path.isabs, fits)) and len({Path(name).name for name in fits}) == len(fits):
        fits = {Path(name).name: fit for name, fit in fits.items()}
    try:
        table, notes = compare(fits, evidence=True, by_person=True), []
    except InputError as error:
        table, notes = compare(fits), [f"There are no Bayes factors. {error}"]
    tables = {
        str(name): rows.drop(columns="criterion").dropna(axis=1, how="all")
        for name, rows in table.groupby("criterion", sort=False)
    }
    return _about_several("Comparison", fits, [*in_words(table), *notes], tables)


def _opened(results: Results) -> Orders | dict[str, Fit]:
    if isinstance(results, str | os.PathLike):
        folder = Path(results)
        if (folder / folders.ORDERS).exists():
            return read_orders(folder)
        results = {inner.name: inner for inner in folders.inner_fits(folder)} or load(folder)
    if isinstance(results, Orders):
        return results
    given = results.fits if isinstance(results, Laws) else results
    return named_fits((given,) if isinstance(given, Mapping | Fit) else tuple(given))


@working("Writing the report")
def page_about(results: Results, contrasts: Questions = ()) -> Page:
    opened = _opened(results)
    if isinstance(opened, dict) and len(opened) == 1:
        return _about_a_fit(next(iter(opened.values())), contrasts)
    if not isinstance(contrasts, list | tuple) or contrasts:
        raise InputError("Contrasts go into the report of one fit, and not into a comparison.")
    return _about_orders(opened) if isinstance(opened, Orders) else _about_fits(opened)


def write_page(page: Page, path: PathLike) -> Path:
    target = prepare_folder(Path(path).parent) / Path(path).name
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    template = environment.get_template(page.template)
    write_text(
        target, template.render(converged=page.converged, verdict=page.verdict, **page.parts)
    )
    return target


def write_report(fit: Results, path: PathLike, contrasts: Questions = ()) -> Path:
    """Write one HTML file that needs no other, about a fit or about the comparison of several.

    Args:
        fit: A `Fit`, or its file or folder; a list or a mapping of such; or the result of
            `compare_laws` or `compare_orders`, or its folder.
        path: The page's file.
        contrasts: Your questions about one fit. Each is a table that an analysis returned, anything
            that `contrast` takes, or text for `effects` (``"do ~ a * b"``), for `inequality`
            (``"g1 < g2"``) or for `correlation` (``"do with anxiety"``).
    """
    prepare_folder(Path(path).parent)
    return write_page(page_about(fit, contrasts), path)
