"""Read a formula such as ``rt ~ log(x) + (1 + log(x) | person) + (1 | item)``."""

import keyword
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import formulaic
from formulaic.errors import FormulaicError

from rtmpt_jax.data.columns import USUAL_NAMES
from rtmpt_jax.errors import InputError
from rtmpt_jax.formulas.factors import NAME, Factor

MAX_CHARACTERS = 500
_MOST_TERMS = 5000  # by a generous count, before they are expanded
_MASK = "_column_named_"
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


def _without_calls(text: str) -> str:
    """What is left when functions, with all that they enclose, and quoted names are taken out."""
    kept, depth = [], 0
    for token in re.findall(r"`[^`]*`|[\w.]+\(|.", text, re.S):
        if depth or (len(token) > 1 and token.endswith("(")):
            depth += token.endswith("(") - (token == ")")
        elif not token.startswith("`"):
            kept.append(token)
    return "".join(kept)


def _most_terms(summand: str, power: int) -> int:
    """An upper bound on the terms that it expands to."""
    sums = math.prod(1 + len(re.findall("[+/]", part)) for part in re.split(r"[()]", summand))
    return (sums * 2 ** summand.count("*")) ** (power if re.search(r"\^|\*\*", summand) else 1)


def _disguised(name: str, written: str) -> str:
    """Formulaic would take a column such as ``class`` for Python's keyword."""
    return _MASK + name if keyword.iskeyword(name) else written


def _terms(text: str) -> Terms:
    text = re.sub(r"(?<![\w.])as\.factor\(", "factor(", text)
    text = NAME.sub(lambda name: _disguised(name[1] or name[2], name[0]), text)
    outside = _without_calls(text)
    powers = re.findall(r"(?:\^|\*\*)\s*(\S?\d*)", outside)
    if powers not in ([], ["2"], ["3"]):
        raise InputError("it crosses too many terms. For a power of a covariate write I(x^2)")
    power = int(powers[0]) if powers else 1
    if sum(_most_terms(part, power) for part in _summands(outside)) > _MOST_TERMS:
        raise InputError("it crosses too many terms. Write out the interactions that you need")
    if re.search(r"(?<![\w.])\.(?![\w.])", outside):
        raise InputError("'.' for all other columns is not read. Name them, as in rt ~ x + y")
    if "|" in outside:
        raise InputError("write each random term in brackets of its own, as in + (1 | item)")
    if re.search(r"[\w`]\s*(\^|\*\*)", outside):
        raise InputError("for a power of a covariate write I(x^2)")
    try:
        parsed = formulaic.Formula(text.strip() or "1")
    except (FormulaicError, SyntaxError, ValueError, RecursionError):
        raise InputError(
            "look for an unmatched bracket, or a missing or doubled + * or :. A column whose name "
            "has spaces or signs goes in backticks"
        ) from None
    terms = tuple(
        tuple(
            Factor(
                (f"`{f.expr}`" if f.eval_method.value == "lookup" else f.expr).replace(_MASK, "")
            )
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
