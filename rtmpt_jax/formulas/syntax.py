"""Read a formula such as ``rt ~ log(x) + (1 + log(x) | person) + (1 | item)``."""

import keyword
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import formulaic
from formulaic.errors import FormulaicError

from rtmpt_jax.data.columns import USUAL_NAMES, spelling
from rtmpt_jax.errors import InputError
from rtmpt_jax.formulas.factors import NAME, Factor

MAX_CHARACTERS = 500
PERSON = "person"
_MOST_TERMS = 5000  # by a generous count, before they are expanded
_MASK = "_column_named_"
_BAR = re.compile(r"\(([^|]*)(\|\|?)([^|]*)\)")
_SHARED = re.compile(r"\+?\s*shared\((.+)\)")
_FACTOR = r"\(\s*(?P<factor>`[^`]*`|[\w.]+(?:\([^()]*\))?)\s*,\s*"
_RELEVEL = re.compile(
    rf"""(?<![\w.])relevel{_FACTOR}(?:ref\s*=\s*)?(?P<level>"[^"]+"|'[^']+'|[\w.-]+)\s*\)"""
)
_SUM_CODING = re.compile(rf"""(?<![\w.])C{_FACTOR}["']?(?:contr\.)?[sS]um["']?\s*\)""")

Terms = tuple[tuple[Factor, ...], ...]
"""Each term is a product of factors. The intercept has none."""


class Bracket(NamedTuple):
    """A random term, such as ``(1 + x | item)``."""

    terms: Terms
    correlated: bool
    by: tuple[str, ...]
    """The columns whose combinations are its levels. The people's is called `PERSON`."""


class Coding(NamedTuple):
    reference: str | None
    """None stands for sum coding."""


@dataclass(frozen=True)
class Formula:
    text: str
    person_column: str
    target: str
    fixed: Terms
    brackets: tuple[Bracket, ...]
    """They include an intercept for people, if the text has no term for them."""
    people_within: tuple[str, ...]
    """The columns that people are nested in, as in ``(1 | lab/person)``."""
    codings: Mapping[str, Coding]
    """By column, where it is not treatment coding against the first level."""
    shared: Terms
    """The fixed terms whose effects it has in common with other parameters."""

    @property
    def targets(self) -> list[str]:
        """A tree's formula may be for several parameters, as in ``do, dn ~ x``."""
        return [name.strip() for name in re.split(r",(?![^\[]*\])", self.target)]

    def by_role(self, target: str, item_column: str | None) -> str:
        """The text, with the columns of people and items called ``person`` and ``item``."""

        def role(column: re.Match[str]) -> str:
            name = _as_column(column[0], self.person_column)
            return PERSON if name == PERSON else "item" if name == item_column else column[0]

        def after_bar(bar: re.Match[str]) -> str:
            return "| " + re.sub(r"`[^`]*`|[^/:]+", role, bar[1].strip()) + ")"

        return f"{target} ~" + re.sub(r"\|([^|()]*)\)", after_bar, self.text.partition("~")[2])

    @property
    def factors(self) -> list[Factor]:
        every = [*self.fixed, *(term for bracket in self.brackets for term in bracket.terms)]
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
            depth += 1 if token.endswith("(") else -1 if token == ")" else 0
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


def _without_codings(text: str) -> tuple[str, dict[str, Coding]]:
    """The text with plain factors in place of ``relevel(f, "b")`` and ``C(f, sum)``."""
    codings: dict[str, Coding] = {}

    def noted(call: re.Match[str]) -> str:
        column = NAME.search(call["factor"])
        reference = call.groupdict().get("level")
        coding = Coding(reference and spelling(reference.strip("\"'")))
        if not column or codings.setdefault(column[1] or column[2], coding) != coding:
            raise InputError(f"give {call['factor']} one coding throughout")
        return call["factor"]

    text = _SUM_CODING.sub(noted, _RELEVEL.sub(noted, text))
    if re.search(r"(?<![\w.])(relevel|C)\(", text):
        raise InputError("write a factor's coding as relevel(f, ref='b') or as C(f, sum)")
    return text, codings


def _as_column(written: str, person_column: str) -> str:
    name = written.strip().strip("`")
    return PERSON if name.lower() in (*USUAL_NAMES["person"], person_column.lower()) else name


def _groupings(written: str, person_column: str) -> list[tuple[str, ...]]:
    """What follows a bar: ``a/b`` is ``a`` and ``a:b``, as in lme4."""
    tokens = re.findall(r"`[^`]*`|[/:]|[^/:`]+", written.strip())
    tokens = [token.strip() for token in tokens if token.strip()]
    names, signs = tokens[::2], tokens[1::2]
    is_name = [re.fullmatch(r"`[^`]+`|[^/:+*()]+", name) for name in names]
    if len(names) != len(signs) + 1 or not all(is_name) or set(signs) - {"/", ":"}:
        raise InputError(
            f"after the bar comes a column, or columns joined by : or /, not '{written.strip()}'"
        )
    columns = [_as_column(name, person_column) for name in names]
    ends = [place + 1 for place, sign in enumerate([*signs, "/"]) if sign == "/"]
    return [tuple(dict.fromkeys(columns[:end])) for end in ends]


def _with_people(brackets: list[Bracket]) -> tuple[list[Bracket], tuple[str, ...]]:
    """The brackets with one for people, and the columns that the people are nested in."""
    named = {frozenset(bracket.by): bracket.by for bracket in brackets}
    if frozenset([PERSON]) in named:
        return brackets, ()
    outer = [by for key, by in named.items() if PERSON not in key and key | {PERSON} in named]
    if not outer:
        return [Bracket(((),), True, (PERSON,)), *brackets], ()
    within = max(outer, key=len)

    def by_person(by: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(column for column in by if column not in within) if PERSON in by else by

    return [bracket._replace(by=by_person(bracket.by)) for bracket in brackets], within


def _parse(text: str, person_column: str) -> Formula:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"it is longer than the limit of {MAX_CHARACTERS} characters")
    target, *sides = (side.strip() for side in text.split("~"))
    if len(sides) != 1 or not target or not sides[0]:
        raise InputError("it needs one '~', with something on each side")
    right_side, codings = _without_codings(sides[0])
    fixed, brackets = [], []
    shared: Terms = ()
    for part in _summands(right_side):
        if bar := _BAR.fullmatch(part.removeprefix("+").strip()):
            terms, correlated = _terms(bar[1]), bar[2] == "|"
            brackets += [Bracket(terms, correlated, by) for by in _groupings(bar[3], person_column)]
        elif marked := _SHARED.fullmatch(part.strip()):
            shared += tuple(filter(None, _terms(marked[1])))
            fixed.append(f"+ {marked[1]}")
        else:
            fixed.append(part)
    brackets, within = _with_people(brackets)
    terms = _terms("".join(fixed).removeprefix("+"))
    return Formula(
        text, person_column, target.strip("`"), terms, tuple(brackets), within, codings, shared
    )


def parse(text: str, person_column: str = "person") -> Formula:
    try:
        return _parse(text.replace("\N{MINUS SIGN}", "-"), person_column)
    except InputError as error:
        raise InputError(f"Cannot read the formula '{text[:120]}': {error}.") from None
