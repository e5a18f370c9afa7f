"""Tables for a paper, and its methods and results as one document in three forms."""

from pathlib import Path

import pandas as pd

from rtmpt_jax import folders
from rtmpt_jax.analysis.checks import checks
from rtmpt_jax.analysis.gaps import column_gaps, misfits
from rtmpt_jax.analysis.laws import Laws
from rtmpt_jax.analysis.orders import Orders
from rtmpt_jax.analysis.replicates import quantile_check
from rtmpt_jax.api import load
from rtmpt_jax.errors import InputError
from rtmpt_jax.files import PathLike, replacing, write_text
from rtmpt_jax.journal import numbers
from rtmpt_jax.journal.markup import MARKUPS, Markup
from rtmpt_jax.journal.tables import Table, journal_table
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.plots.gallery import caption, gallery, plot
from rtmpt_jax.progress import working
from rtmpt_jax.report.answers import Answer, Questions, answers
from rtmpt_jax.report.methods import methods
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.studies.runner import Study

_FIGURES = ("tree", "curve", "estimates", "cdfs")
_TITLES = {
    "population": "Population estimates",
    "mean": "Means over people",
    "person": "Each person's estimates",
    "item": "Effects of items",
    "correlation": "Correlations across people",
}
_CHECKED = {"X1": "counts", "X2": "mean times", "X3": "their joint distribution"}
_DPI = 300


def _warnings(fit: Fit) -> list[str]:
    """What must go wherever its estimates go."""
    found = [] if fit.converged else ["The fit DID NOT CONVERGE. Do not report these estimates."]
    if len(fit.draws.modes) > 1:
        found.append(f"The estimates mix {len(fit.draws.modes)} separate modes of the posterior.")
    return found


def _estimates(fit: Fit, level: str) -> Table:
    notes = [*_warnings(fit), "Posterior medians, with 95% highest-density intervals (HDIs)."]
    if level == "population":
        notes.append(fit.bound.summary_words())
    summary = fit.summary(level)
    return journal_table(summary, _TITLES[level], notes)


def table(
    results: Fit | Orders | Laws | Study | pd.DataFrame,
    level: str = "population",
    *,
    title: str | None = None,
) -> Table:
    """Results as a journal prints them. It has ``latex``, ``markdown``, ``html`` and ``save``.

    Args:
        results: A fit, a comparison of orders or laws, a study, or any table that this package
            returns, such as that of `contrast`, `effects`, `checks` or `compare`.
        level: For a fit, as in `Fit.summary`.
        title: In place of the usual one.
    """
    if isinstance(results, Fit):
        made = _estimates(results, level)
    elif isinstance(results, Orders | Laws):
        made = journal_table(results.table, "Comparison of the models")
    elif isinstance(results, Study):
        made = journal_table(results.main_table, "Simulation study")
    elif isinstance(results, pd.DataFrame):
        made = journal_table(results)
    else:
        raise InputError(f"table takes a fit or other results, not {type(results).__name__}.")
    return made if title is None else Table(made.cells._replace(title=title))


def _about_the_fit(fit: Fit) -> list[str]:
    sentences = _warnings(fit)
    if isinstance(fit.bound, BoundTree):
        overall = checks(fit).query("group == 'overall'")
        values = [
            f"{_CHECKED[x.statistic]} ({x.statistic}) {numbers.probability(x.p_value)}"
            for x in overall.itertuples()
        ]
        sentences.append(f"Posterior predictive p-values were: {', '.join(values)}.")
        if (overall["p_value"] < 0.05).any():
            sentences.append("A value under .05 shows misfit.")
    else:
        checked = quantile_check(fit)
        inside = checked["observed"].between(checked["low"], checked["high"])
        sentences.append(
            f"Of {len(inside)} quantiles of the times from 1% to 99%, averaged over people, "
            f"{inside.sum()} lay within the central 95% of their posterior predictive "
            "distributions."
        )
    return [*sentences, *misfits(column_gaps(fit))]


def _document(
    markup: Markup, fit: Fit, opening: str, found: list[Answer], figures: dict[Path, str]
) -> str:
    parts = [markup.heading("Method"), *map(markup.paragraph, methods(fit))]
    parts += [markup.heading("Results"), markup.paragraph(opening)]
    for number, (made, sentences) in enumerate(found, 1):
        pointer = f"Table {number} shows the {made.cells.title.lower()}."
        parts += [
            markup.paragraph(" ".join([pointer, *sentences])),
            markup.table(made.cells, number),
        ]
    parts += [markup.figure(*figure, number) for number, figure in enumerate(figures.items(), 1)]
    if notes := [*fit.bound.remarks(), *fit.bound.findings(fit.posterior, fit.parameters)]:
        parts += [
            markup.heading("For the author, and not for print"),
            *map(markup.paragraph, notes),
        ]
    return markup.document(parts)


@working("Writing the results")
def write_results(
    fit: Fit | PathLike,
    folder: PathLike,
    contrasts: Questions = (),
    *,
    overwrite: bool = False,
) -> Path:
    """Write a paper's method and results, with sentences, tables and figures.

    The same text goes into ``results.tex``, ``results.md``, and ``results.html`` for Word.

    Args:
        fit: A `Fit`, or its file or folder.
        folder: It is made if it is not there.
        contrasts: As in `write_report`.
        overwrite: Whether earlier results in the folder, which you may have edited, are replaced.
    """
    fit = fit if isinstance(fit, Fit) else load(fit)
    names = [name for name in _FIGURES if name in gallery(fit)]
    with folders.locked(folder) as path:
        documents = {path / f"results{markup.suffix}": markup for markup in MARKUPS}
        images = {path / f"{name}{suffix}": name for name in names for suffix in (".png", ".pdf")}
        if not overwrite and (there := [file for file in (*documents, *images) if file.exists()]):
            raise InputError(
                f"{there[0]} is there already. Choose another folder, or replace the earlier "
                "results with --overwrite (overwrite=True in Python)."
            )
        found = [Answer(table(fit), []), *answers(fit, contrasts)]
        opening = " ".join(_about_the_fit(fit))
        figures = {name: plot(fit, name) for name in names}
        for file, name in images.items():
            with replacing(file) as temporary:
                figures[name].savefig(temporary, dpi=_DPI)
        captions = {path / f"{name}.png": caption(fit, name) for name in names}
        for file, markup in documents.items():
            write_text(file, _document(markup, fit, opening, found, captions))
    return path
