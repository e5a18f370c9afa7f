"""Users' contrasts and other questions, each as a table and as sentences."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from rtmpt_jax.analysis.contrasts import contrast
from rtmpt_jax.analysis.correlations import correlation
from rtmpt_jax.analysis.effects import effects
from rtmpt_jax.analysis.inequality import inequality
from rtmpt_jax.analysis.quantities import Function, Weights
from rtmpt_jax.journal import numbers
from rtmpt_jax.journal.tables import Table, bayes_factors_in, estimates_in, journal_table
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.trees.restrictions import is_inequality

Question: TypeAlias = str | Weights | Function | pd.DataFrame
Questions: TypeAlias = Question | Sequence[Question]
_TITLES = {
    "inequality": "Orders",
    "effect": "Effects",
    "contrast": "Contrasts",
    "first": "Correlations",
    "median": "Expected values",
}
"""By the first of these columns that a table has."""


def _answered(fit: Fit, question: Question) -> pd.DataFrame:
    if isinstance(question, pd.DataFrame):
        return question
    if not isinstance(question, str):
        return contrast(fit, question)
    if "~" in question:
        return effects(fit, question)
    if is_inequality(question):
        return inequality(fit, question.split(" and "))
    first, _, second = question.partition(" with ")
    return correlation(fit, first.strip(), second.strip()) if second else contrast(fit, question)


def _subject(kind: str, row: pd.Series) -> str:
    if kind == "effect":
        what = "interaction" if " x " in row["effect"] else "effect"
        at = f" at {row['at']}" if row.get("at") else ""
        effect, levels = map(numbers.signs, row[["effect", "contrast"]])
        return f"The {what} of {effect} on {row['parameter']}{at} ({levels})"
    if kind == "contrast":
        return f"The contrast {numbers.signs(row['contrast'])}"
    return f"The correlation of {row['first']} with {row['second']}"


def _signs_in_words(text: str) -> str:
    return text.replace("> ", "over ").replace("< ", "under ")


def _about_orders(table: pd.DataFrame) -> list[str]:
    factors = zip(bayes_factors_in(table), bayes_factors_in(table, "against_rest"), strict=True)
    return [
        f"The order {row.inequality} had a posterior probability of "
        f"{_signs_in_words(numbers.probability(row.probability))}, against "
        f"{numbers.probability(row.prior_probability)} beforehand. Its Bayes factor was "
        f"{_signs_in_words(free)} over no restriction, and "
        f"{_signs_in_words(rest)} over all other orders."
        for row, (free, rest) in zip(table.itertuples(), factors, strict=True)
    ]


def _sentences(kind: str, table: pd.DataFrame) -> list[str]:
    if kind == "inequality":
        return _about_orders(table)
    if kind not in ("effect", "contrast", "first"):
        return []
    estimates, sentences = estimates_in(table, ", 95% HDI "), []
    for label, row in table.fillna({"at": ""}).iterrows():
        text = f"{_subject(kind, row)} was {estimates[label]}"
        if pd.notna(factor := row.get("bayes_factor")):
            what = "correlation" if kind == "first" else "difference"
            what += f" from {row['null']:g}" if row.get("null") else ""
            size = numbers.bayes_factor(max(factor, 1 / factor), bool(row.get("extrapolated")))
            side = "for" if factor > 1 else "against"
            text += f", with a Bayes factor of {_signs_in_words(size)} {side} a {what}"
        sentences.append(text + (" (it is mostly its prior)." if row.get("mostly_prior") else "."))
    return sentences


class Answer(NamedTuple):
    table: Table
    sentences: list[str]


def answers(fit: Fit, questions: Questions) -> list[Answer]:
    """Those of one kind share a table."""
    several: Any = questions if isinstance(questions, list | tuple) else [questions]
    alike: dict[tuple[str | None, int], list[pd.DataFrame]] = {}
    for number, question in enumerate(several):
        table = _answered(fit, question)
        kind = next((column for column in _TITLES if column in table), None)
        alike.setdefault((kind, number if kind in (None, "median") else 0), []).append(table)
    found = []
    for (kind, _), parts in alike.items():
        columns = max((list(part) for part in parts), key=len)
        table = pd.concat(parts, ignore_index=True)
        table = table[[*columns, *table.columns.drop(columns)]]
        title = _TITLES.get(kind or "", "Further results")
        found.append(Answer(journal_table(table, title), _sentences(kind or "", table)))
    return found
