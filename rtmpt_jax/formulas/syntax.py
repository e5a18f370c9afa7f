"""Read a formula such as ``rt ~ log(x) + (1 + log(x) | person) + (1 | item)``."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import formulaic
from formulaic.errors import FormulaicError

from rtmpt_jax.data.columns import USUAL_NAMES
from rtmpt_jax.errors import InputError
from rtmpt_jax.formulas.factors import Factor

MAX_CHARACTERS = 500
_MOST_CROSSINGS = 4  # each one doubles the number of terms
_BAR = re.compile(r"\(([^|]*)(\|\|?)([^|]*)\)")

Terms = tuple[tuple[Factor, ...], ...]
"""Each term is a product of factors. The intercept has none."""


class Random(NamedTuple):
    """One bracket with a bar."""

    terms: Terms
    correlated: bool


@dataclass(frozen=True)
class Formula:
    text: str
    person_column: str
    target: str
    fixed: Terms
    person: tuple[Random, ...]
    """An intercept, if the text has no term for people."""
    item: tuple[Random, ...]
    item_column: str | None

    def by_role(self, target: str) -> str:
        """The text, with the columns after the bars called ``person`` and ``item``."""

        def role(bar: re.Match[str]) -> str:
            return "| item)" if bar[1].strip().strip("`") == self.item_column else "| person)"

        return f"{target} ~" + re.sub(r"\|([^|()]*)\)", role, self.text.partition("~")[2])

    @property
    def factors(self) -> list[Factor]:
        every = [*self.fixed, *(t for part in (*self.person, *self.item) for t in part.terms)]
        return list(dict.fromkeys(factor for term in every for factor in term))

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for factor in self.factors for name in factor.variables))


def _summands(text: str) -> Iterator[str]:
    """Split before each plus or minus that is outside all brackets."""
    depth = start = 0
    for token in re.finditer(r"`[^`]*`|[()+-]", text):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0 and token[0] in "+-":
            yield text[start : token.start()]
            start = token.start()
    yield text[start:]


def _terms(text: str) -> Terms:
    outside = re.sub(r"\w+\([^()]*\)|`[^`]*`", "", text)
    powers = re.findall(r"(?:\^|\*\*)\s*(\S?\d*)", outside)
    too_many = any(part.count("*") > _MOST_CROSSINGS for part in _summands(outside))
    if too_many or outside.count("(") > 8 or powers not in ([], ["2"], ["3"]):
        raise InputError("it crosses too many terms. For a power of a covariate write I(x^2)")
    if "|" in outside:
        raise InputError("write each random term in brackets of its own, as in + (1 | item)")
    if re.search(r"[\w`]\s*(\^|\*\*)", outside):
        raise InputError("for a power of a covariate write I(x^2)")
    try:
        parsed = formulaic.Formula(text.strip() or "1")
    except (FormulaicError, SyntaxError, ValueError) as error:
        raise InputError(str(error).splitlines()[0].rstrip(".")) from None
    terms = tuple(
        tuple(
            Factor(f"`{f.expr}`" if f.eval_method.value == "lookup" else f.expr)
            for f in term.factors
            if f.expr != "1"
        )
        for term in parsed
    )
    if not terms:
        raise InputError("a part of it has no term at all")
    return terms


def _parse(text: str, person_column: str) -> Formula:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"it is longer than the limit of {MAX_CHARACTERS} characters")
    target, *sides = (side.strip() for side in text.split("~"))
    if len(sides) != 1 or not target or not sides[0]:
        raise InputError("it needs one '~', with something on each side")
    fixed: list[str] = []
    brackets: dict[str | None, list[Random]] = {}
    for part in _summands(sides[0]):
        if not (bar := _BAR.fullmatch(part.removeprefix("+").strip())):
            fixed.append(part)
            continue
        name = bar[3].strip().strip("`")
        if re.search(r"[/:+*()]", name) or not name:
            raise InputError(f"after the bar comes the name of one column, not '{name}'")
        key = None if name.lower() in (*USUAL_NAMES["person"], person_column.lower()) else name
        brackets.setdefault(key, []).append(Random(_terms(bar[1]), bar[2] == "|"))
    person = brackets.pop(None, [Random(((),), True)])
    if len(brackets) > 1:
        raise InputError("besides the person, only one column (the item) can have random effects")
    item_column, item = next(iter(brackets.items()), (None, []))
    terms = _terms("".join(fixed).removeprefix("+"))
    return Formula(
        text, person_column, target.strip("`"), terms, tuple(person), tuple(item), item_column
    )


def parse(text: str, person_column: str = "person") -> Formula:
    try:
        return _parse(text.replace("\N{MINUS SIGN}", "-"), person_column)
    except InputError as error:
        raise InputError(f"Cannot read the formula '{text[:120]}': {error}.") from None
