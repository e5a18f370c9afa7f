"""Terms as the columns of a matrix, coded as R codes them."""

import math
import re

import formulaic
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from rtmpt_jax.data.columns import natural_order, refuse_rows
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.formulas.factors import Declared, Factor
from rtmpt_jax.formulas.syntax import Formula, Terms
from rtmpt_jax.parameters.table import INTERCEPT

MAX_COLUMNS = 100
_CODED = re.compile(r"f(?P<factor>\d+)(?:\[(?:T\.|(?P<sum>S\.))?(?P<level>\d+)\])?")


def _name(*factors: Factor) -> str:
    return ":".join(factor.text.replace("`", "") for factor in factors) or INTERCEPT


def _refuse_missing(table: pd.DataFrame, names: list[str]) -> None:
    for name in names:
        if name not in table:
            raise InputError(f"There is no column '{name}'; the table has {listing(table, 20)}.")
        missing = table[name].isna() | (table[name] == "")
        refuse_rows(table[name], missing, f"The covariate {name} is missing", "Fill it in.")


def require_few_columns(formula: Formula, rows: pd.DataFrame) -> None:
    """Before any matrix is made. A factor's first level is its reference."""
    size = {
        f: max(1, len({*f.values(rows, rows)} - {"", "nan"}) - 1) if f.is_categorical(rows) else 1
        for f in formula.factors
    }
    for terms in (formula.fixed, *(bracket.terms for bracket in formula.brackets)):
        sizes = [math.prod(size[factor] for factor in term) for term in terms]
        if sum(sizes) > MAX_COLUMNS:
            raise InputError(
                f"The term {_name(*terms[int(np.argmax(sizes))])} takes the formula past the limit "
                f"of {MAX_COLUMNS} coefficients. For many levels use a random term, (1 | item)."
            )


class Columns:
    """Some terms, with the levels, ranks and scales that they have in the ``fitted`` rows.

    Tables are indexed by what users call their rows, so that errors can name them.
    """

    def __init__(
        self, terms: Terms, formula: Formula, fitted: pd.DataFrame, declared: Declared
    ) -> None:
        self._fitted = fitted
        self._factors = list(dict.fromkeys(factor for term in terms for factor in term))
        _refuse_missing(fitted, [name for factor in self._factors for name in factor.variables])
        self._levels = {
            factor: natural_order(factor.values(fitted, fitted), factor.declared(declared))
            for factor in self._factors
            if factor.is_categorical(fitted)
        }
        for factor, levels in self._levels.items():
            if len(levels) < 2:
                raise InputError(
                    f"The design cannot identify the term {_name(factor)}: it is '{levels[0]}' "
                    "on every trial that it applies to."
                )
        summed = [factor for factor in self._factors if self._recoded(factor, formula)]

        def code(factor: Factor) -> str:
            """Formulaic sees only names that are made here."""
            name = f"f{self._factors.index(factor)}"
            return f"C({name}, contr.sum)" if factor in summed else name

        codes = [":".join(map(code, term)) or "1" for term in terms]
        coded = formulaic.model_matrix(" + ".join(["0", *codes]), self._frame(fitted), context={})
        headings = [re.sub(r"C\((f\d+), contr\.sum\)", r"\1", heading) for heading in coded]
        self._spec = coded.model_spec
        self.fitted: Float[np.ndarray, "trial column"] = coded.to_numpy(float)
        self.names = [_CODED.sub(self._column_label, heading) for heading in headings]
        self.terms = [_CODED.sub(self._term_label, heading) for heading in headings]
        """The term that each column belongs to."""

    def _recoded(self, factor: Factor, formula: Formula) -> bool:
        """Put a chosen reference first among the levels. True if the coding is by sums."""
        coding = formula.codings.get(factor.variables[0])
        if coding is None:
            return False
        if factor not in self._levels:
            raise InputError(
                f"{_name(factor)} holds numbers, and has no coding. Write factor({_name(factor)})."
            )
        if coding.reference is not None:
            levels = self._levels[factor]
            if coding.reference not in levels:
                raise InputError(
                    f"{_name(factor)} has no level '{coding.reference}'; it has "
                    f"{listing(levels, 20)}."
                )
            levels.sort(key=lambda level: level != coding.reference)
        return coding.reference is None

    def _term_label(self, coded: re.Match[str]) -> str:
        return _name(self._factors[int(coded["factor"])])

    def _column_label(self, coded: re.Match[str]) -> str:
        if not coded["level"]:
            return self._term_label(coded)
        level = self._levels[self._factors[int(coded["factor"])]][int(coded["level"])]
        return f"{self._term_label(coded)}[{coded['sum'] or ''}{level}]"

    def _frame(self, table: pd.DataFrame) -> pd.DataFrame:
        frame = pd.DataFrame(index=range(len(table)))
        for index, factor in enumerate(self._factors):
            values, source = factor.values(table, self._fitted), table[factor.variables[0]]
            if levels := self._levels.get(factor):
                codes = pd.Index(levels).get_indexer(values)
                remedy = f"Its levels are {listing(levels, 20)}."
                refuse_rows(source, codes < 0, f"{_name(factor)} has a new level", remedy)
                frame[f"f{index}"] = pd.Categorical(codes, range(len(levels)))
            else:
                refuse_rows(
                    source,
                    ~np.isfinite(values),
                    f"{_name(factor)} has no finite value",
                    "A logarithm needs a number above 0, and a rank one within the fitted range. "
                    "Remove those rows, or shift the covariate, as in log(x + 1).",
                )
                frame[f"f{index}"] = values
        return frame

    def belong_to(self, terms: Terms) -> Bool[np.ndarray, " column"]:
        wanted = [set(_name(*term).split(":")) for term in terms]
        return np.array([set(term.split(":")) in wanted for term in self.terms])

    def codes_like(self, other: "Columns", terms: Terms) -> bool:
        """Whether the factors of these terms that both have mean the same in both."""
        ours, theirs = self._fitted, other._fitted
        return all(
            self._levels.get(factor) == other._levels.get(factor)
            and np.array_equal(factor.values(ours, ours), factor.values(ours, theirs))
            for factor in {factor for term in terms for factor in term} & {*other._factors}
        )

    def at(self, table: pd.DataFrame) -> Float[np.ndarray, "row column"]:
        if not self._factors:
            return np.ones((len(table), 1))
        _refuse_missing(table, [name for factor in self._factors for name in factor.variables])
        return self._spec.get_model_matrix(self._frame(table), context={}).to_numpy(float)
