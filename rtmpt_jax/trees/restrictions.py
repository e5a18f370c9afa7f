"""Equalities and constants among probabilities (``g``) and times (``g+``, ``g-``)."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.files import read_text
from rtmpt_jax.trees.expressions import NUMBER

_MAX_BYTES = 1_000_000


def is_time(name: str) -> bool:
    return name.endswith(("+", "-"))


def _constant(text: str) -> float | None:
    match = re.fullmatch(rf"({NUMBER})(?:/([1-9]\d*))?", text)
    return float(match[1]) / float(match[2] or 1) if match else None


def _check(terms: list[str | float], known: Sequence[str]) -> None:
    names = [term for term in terms if isinstance(term, str)]
    numbers = [term for term in terms if isinstance(term, float)]
    if len(terms) < 2 or not names:
        raise InputError("write it like 'do = dn', 'g = 0.5' or 'g+ = 0', or name a file of such")
    for name in names:
        if name not in known:
            processes = listing((other for other in known if not is_time(other)), 30)
            raise InputError(f"there is no '{name}'; the processes are {processes}")
    if len({is_time(name) for name in names}) > 1:
        raise InputError("a probability cannot equal a time")
    if is_time(names[0]) and any(numbers):
        raise InputError("a time can only be fixed to 0")
    if not is_time(names[0]) and not all(0 <= number <= 1 for number in numbers):
        raise InputError("a fixed probability must lie between 0 and 1")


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


def resolve(names: Sequence[str], restrictions: Sequence[str]) -> dict[str, str | float]:
    """For each name, its fixed value or the first of the names that it equals."""
    meaning: dict[str, str | float] = {name: name for name in names}
    for restriction in restrictions:
        texts = "".join(restriction.split()).split("=")
        terms = [text if (value := _constant(text)) is None else value for text in texts]
        try:
            _check(terms, names)
            joined = {meaning[term] if isinstance(term, str) else term for term in terms}
            values = [term for term in joined if isinstance(term, float)]
            if len(values) > 1:
                raise InputError("it would fix one parameter to two values")
        except InputError as error:
            raise InputError(f"Cannot apply the restriction '{restriction}': {error}.") from None
        target = values[0] if values else next(name for name in names if name in joined)
        meaning = {name: target if old in joined else old for name, old in meaning.items()}
    return meaning
