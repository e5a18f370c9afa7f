"""Equalities, constants and inequalities among probabilities (``g``) and times (``g+``, ``g-``)."""

import math
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.files import read_text
from rtmpt_jax.parameters.table import Entry
from rtmpt_jax.trees.expressions import NUMBER

_MAX_BYTES = 1_000_000
_SIGN = re.compile(r"([<>])=?(?![^\[]*\])")  # but not in a cell's label


def constant(text: str) -> float | None:
    match = re.fullmatch(rf"(-?(?:{NUMBER}))(?:/([1-9]\d*))?", text)
    return float(match[1]) / float(match[2] or 1) if match else None


def _check(terms: list[str | float], known: Mapping[str, Entry]) -> None:
    keys = [term for term in terms if isinstance(term, str)]
    numbers = [term for term in terms if isinstance(term, float)]
    if len(terms) < 2 or not keys:
        raise InputError("write it like 'do = dn', 'g = 0.5' or 'g+ = 0', or name a file of such")
    if unknown := [key for key in keys if key not in known]:
        if "[" in unknown[0]:
            of_nodes = listing([key for key in known if "[" in key], 30)
            named = of_nodes or "threshold[...], drift[...] and start[...] for other process times"
            raise InputError(f"there is no '{unknown[0]}'; there are {named}")
        processes = listing(dict.fromkeys(entry.name for entry in known.values()), 30)
        raise InputError(f"there is no '{unknown[0]}'; the processes are {processes}")
    noun, *others = sorted({known[key].parameter.noun for key in keys})
    if others:
        raise InputError(f"a {noun} cannot equal a {others[0]}")
    low, high = known[keys[0]].parameter.fixable or (math.nan, math.nan)
    if not all(low <= number <= high for number in numbers):
        raise InputError(
            f"a {noun} can only be fixed to {low:g}"
            if low == high
            else f"a fixed {noun} must lie between {low:g} and {high:g}"
        )


def listed(given: Any) -> Iterator[str]:
    """Single restrictions, from text with one on each line, a file of that, or lists of these."""
    if isinstance(given, os.PathLike) or (isinstance(given, str) and os.path.isfile(given)):
        given = read_text(given, _MAX_BYTES)
    if isinstance(given, str):
        lines = (line.partition("#")[0] for line in given.splitlines())
        yield from filter(None, (part.strip() for line in lines for part in line.split(";")))
    elif isinstance(given, Iterable) and not isinstance(given, Mapping):
        for part in given:
            yield from listed(part)
    else:
        raise InputError(f"A restriction is text such as 'g = 0.5', not {given!r}.")


def restricted(entries: Sequence[Entry], restrictions: Sequence[str]) -> tuple[Entry, ...]:
    """The entries, each meaning its fixed value or the first of those that it equals."""
    known = {entry.key: entry for entry in entries}
    meaning = {entry.key: entry.meaning for entry in entries}
    for restriction in restrictions:
        texts = "".join(restriction.split()).split("=")
        terms = [text if (value := constant(text)) is None else value for text in texts]
        try:
            _check(terms, known)
            joined = {meaning[term] if isinstance(term, str) else term for term in terms}
            values = [term for term in joined if isinstance(term, float)]
            if len(values) > 1:
                raise InputError("it would fix one parameter to two values")
        except InputError as error:
            raise InputError(f"Cannot apply the restriction '{restriction}': {error}.") from None
        target = values[0] if values else next(key for key in known if key in joined)
        meaning = {key: target if old in joined else old for key, old in meaning.items()}
    return tuple(entry._replace(meaning=meaning[entry.key]) for entry in entries)


def pruned(entries: Sequence[Entry], used: Collection[str]) -> tuple[Entry, ...]:
    """Without the processes that no path uses, and with no time for an outcome that none does."""
    first: dict[str | float, str] = {}
    kept = []
    for entry in (entry for entry in entries if entry.name in used):
        meaning = entry.meaning if entry.key in used else 0.0
        if isinstance(meaning, str):
            meaning = first.setdefault(meaning, entry.key)
        kept.append(entry._replace(meaning=meaning))
    return tuple(kept)


def is_inequality(text: str) -> bool:
    return bool(_SIGN.search(text))


def chain_of(inequality: str) -> list[str]:
    """Its keys and numbers, smallest first."""
    signs, terms = set(_SIGN.findall(inequality)), _SIGN.split(inequality)[::2]
    terms = [" ".join(term.split()) for term in terms]
    if len(signs) != 1 or not all(terms) or any("=" in term.partition("[")[0] for term in terms):
        raise InputError(
            f"Cannot read '{inequality}'. Write it like 'g1 < g2 < g3', 'C+ > A+' or 'g > 0.5', "
            "with one kind of sign, and give any equality apart."
        )
    return terms if signs == {"<"} else terms[::-1]
