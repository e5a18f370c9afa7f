"""Any table of results, as a journal prints it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from rtmpt_jax.errors import InputError
from rtmpt_jax.files import PathLike, prepare_folder, write_text
from rtmpt_jax.journal import numbers, words
from rtmpt_jax.journal.markup import HTML, LATEX, MARKDOWN, MARKUPS, NO_MATHEMATICS, Cells

_DAGGER = "\N{DAGGER}"
_INTERVAL = ["median", "hdi_low", "hdi_high"]
_TECHNICAL = (
    *("hdi_low", "hdi_high", "ess_bulk", "r_hat", "contraction", "mostly_prior", "unit", "null"),
    *("favours", "extrapolated", "is_limit", "prior_median", "prior_low", "prior_high"),
    *("max_pareto_k", "high_pareto_k", "rare", "problem"),
)
_PROBABILITIES = ("p_value", "p_adjusted", "p_direction", "probability", "prior_probability")
_SECTIONS = ("quantity", "criterion", "kind", "parameter", "effect", "generating")
"""A value is printed once for the rows that share it."""


class Table:
    """It shows as a table in a notebook, and prints as Markdown."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells

    def markdown(self) -> str:
        """As a pipe table."""
        return MARKDOWN.table(self.cells)

    def latex(self) -> str:
        """It needs the package booktabs; a wide table needs graphicx, and a long one longtable."""
        return LATEX.table(self.cells)

    def html(self) -> str:
        """As it shows in a browser or a notebook, it can be copied and pasted into Word."""
        return HTML.table(self.cells)

    def save(self, path: PathLike) -> None:
        """Write the table in the form that the file's ending names.

        Args:
            path: A file that ends in ``.tex``, ``.md``, or ``.html``, which Word opens.
        """
        markup = next((x for x in MARKUPS if x.suffix == Path(path).suffix.lower()), None)
        if markup is None:
            raise InputError(f"Let {path} end in .tex, .md, or .html for Word.")
        text = markup.table(self.cells)
        prepare_folder(Path(path).parent)
        write_text(path, markup.document([text]) if markup is HTML else text + "\n")

    __repr__ = markdown
    _repr_html_ = html


def estimates_in(table: pd.DataFrame, between: str = " ") -> pd.Series:
    """Each row's ``estimate [low, high]``. Rows of one quantity have the same digits."""
    width = table["hdi_high"] - table["hdi_low"]
    quantity = table["quantity"] if "quantity" in table else pd.Series("", table.index)
    is_alike = (quantity != "") & ~quantity.isin(["coefficient", "exponent", "sd_coefficient"])
    nearer = np.minimum(table["median"] - table["hdi_low"], table["hdi_high"] - table["median"])
    skewed = (4 * nearer).clip(width / 100, width)  # a ratio's interval may be long on one side
    width = skewed.mask(is_alike, width.groupby(quantity).transform("median"))
    is_correlation = bool({"first", "other_parameter"} & {*table})
    texts = []
    for label, (median, low, high) in table[_INTERVAL].iterrows():
        unit = f" {table['unit'][label]}".rstrip() if "unit" in table else ""
        is_bounded = is_correlation or quantity[label].removeprefix("mean_") == "probability"
        digits = max(numbers.decimals_for(width[label]), 2 if is_bounded else 0), is_bounded
        shown = numbers.number(median, *digits).replace(",", "")
        texts.append(f"{shown}{unit}{between}{numbers.interval(low, high, *digits)}")
    return pd.Series(texts, table.index, str)


def bayes_factors_in(table: pd.DataFrame, name: str = "bayes_factor") -> pd.Series:
    is_limit = table.filter(["extrapolated", "is_limit"]).any(axis=1)
    return pd.Series(map(numbers.bayes_factor, table[name], is_limit), table.index, str)


def _numbers(column: pd.Series, sections: pd.Series) -> pd.Series:
    """About three digits, alike within a section."""
    values = column.astype(float)
    size = values.abs().where(values != 0).groupby(sections).transform("median").fillna(1)
    digits = np.clip(2 - np.floor(np.log10(size)), 1, 6).astype(int)
    is_whole = (values.dropna() % 1 == 0).all()
    return pd.Series(map(numbers.number, values, 0 * digits if is_whole else digits), column.index)


def _text(table: pd.DataFrame, name: str) -> pd.Series:
    column = table[name]
    if name == "median" and {*_INTERVAL} <= {*table}:
        marks = table.filter(["mostly_prior"]).any(axis=1).map({True: _DAGGER, False: ""})
        return estimates_in(table) + marks
    if name in ("bayes_factor", "against_rest"):
        return bayes_factors_in(table, name)
    if pd.api.types.is_bool_dtype(column):
        return column.map({True: "yes", False: "no"}).fillna("")
    if pd.api.types.is_numeric_dtype(column):
        if name in _PROBABILITIES:
            return column.map(numbers.probability)
        if name.startswith("cover_"):
            return column.map(lambda percent: numbers.number(percent, 1))
        first = table.filter(["quantity", "measure", "statistic"]).assign(none="").iloc[:, 0]
        return _numbers(column, first)
    texts = column.astype(object).fillna("").map(str)
    if name == "name" and "quantity" in table:
        pairs = zip(table["quantity"], texts, strict=True)
        return texts.mask([words.is_only_name(*pair) for pair in pairs], "")
    in_words = {
        "quantity": words.quantity,
        "criterion": lambda x: words.CRITERIA.get(x, x),
        "contrast": numbers.signs,
        "effect": numbers.signs,
    }
    return texts.map(in_words.get(name, str))


def _shown(table: pd.DataFrame) -> list[str]:
    """The columns that tell a reader something."""
    idle = [name for name in ("converged", "reliable") if name in table and table[name].all()]
    idle += ["group"] if "group" in table and table["group"].nunique() == 1 else []
    idle += [name for name in table if name.endswith("_mcse") or table[name].isna().all()]
    return [name for name in table if name not in (*_TECHNICAL, *idle)]


def _groups_side_by_side(text: pd.DataFrame) -> pd.DataFrame:
    rows = pd.MultiIndex.from_frame(text[["quantity", "name"]]).unique()
    wide = text.pivot_table("median", ["quantity", "name"], "group", "first", sort=False)
    return wide.reindex(rows).fillna("").reset_index()


def journal_table(table: pd.DataFrame, title: str = "", notes: Sequence[str] = ()) -> Table:
    table = table.reset_index(drop=True).rename(columns=str)
    text = pd.DataFrame({name: _text(table, name) for name in _shown(table)})
    headings = [words.HEADINGS.get(name, words.spaced(name)) for name in text]
    is_number = [
        pd.api.types.is_numeric_dtype(x) and not pd.api.types.is_bool_dtype(x)
        for _, x in table[text.columns].items()
    ]
    if list(text) == ["quantity", "name", "group", "median"]:
        groups = text["group"].unique()
        text = _groups_side_by_side(text)
        headings, is_number = (
            [*headings[:2], *text.columns[2:]],
            [False, False, *[True] * len(groups)],
        )
    is_repeated = pd.Series(True, text.index)
    for place in range(text.shape[1] - 2):
        if text.columns[place] not in _SECTIONS:
            break
        column = text.iloc[:, place]
        is_repeated &= column == column.shift()
        text.isetitem(place, column.mask(is_repeated, ""))
    notes = [*notes, *(note for columns, note in words.NOTES.items() if {*columns} <= {*text})]
    if "effect" in table and any(" x " in str(effect) for effect in table["effect"]):
        notes = [*notes, words.INTERACTIONS]
    if table.filter(["mostly_prior"]).to_numpy().any():
        notes = [*notes, f"{_DAGGER}The data say little about this, so it is mostly its prior."]
    return Table(
        Cells(title, headings, text.to_numpy().tolist(), is_number, " ".join(filter(None, notes)))
    )


def as_html(verdict: str, table: pd.DataFrame) -> str:
    """For a notebook."""
    paragraphs = "\n".join(map(HTML.paragraph, verdict.split("\n\n")))
    return f'<div class="{NO_MATHEMATICS}">{paragraphs}\n{journal_table(table).html()}</div>'
