"""The EQN and MDL formats, told apart by content."""

import math
import random
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.trees.expressions import MAX_PATHS, Edge, parse_sum

SHARED_RESPONSE = "all"
_DIRECTIVE = re.compile(r'"?(resp|const|const_prob|suppress|suppress_process)\s*:(.*)', re.I)
_MDL_SEPARATOR = re.compile(r'[;,]|(?<=[\w)"]) *\t\s*(?=[\w"])')  # not a tab beside an operator
_LABEL = r"[^\s*()+^/][^\s*()]*(?<![+^/])"
_SPACED = re.compile(rf"({_LABEL})\s+({_LABEL})\s+([\w(.].*)")


class Category(NamedTuple):
    """Labels may recur across trees, so a category is known by both."""

    tree: str
    name: str


class Path(NamedTuple):
    """One way from a tree's root to a category. The constant takes no time."""

    tree: str
    category: str
    edges: tuple[Edge, ...]
    constant: float
    line: int

    def __str__(self) -> str:
        constant = [f"{self.constant:g}"] if self.constant != 1 or not self.edges else []
        return "*".join(constant + [str(edge) for edge in self.edges])


class _Line(NamedTuple):
    number: int
    text: str


@dataclass
class Parsed:
    paths: list[Path] = field(default_factory=list)
    categories: dict[Category, list[Path]] = field(default_factory=dict)
    """Each with the paths to it."""
    responses: dict[Category, str] = field(default_factory=dict)
    restrictions: list[str] = field(default_factory=list)
    numbered: bool = False
    """Whether trees and categories are known by position, as in MDL."""

    def add(self, tree: str, category: str, expression: str, line: _Line) -> None:
        for constant, edges in parse_sum(expression):
            self.paths.append(Path(tree, category, edges, constant, line.number))
            self.categories.setdefault(Category(tree, category), []).append(self.paths[-1])
        if len(self.paths) > MAX_PATHS:
            raise InputError(f"the model has more than the limit of {MAX_PATHS} paths")


@contextmanager
def _naming(line: _Line) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        shown = line.text if len(line.text) < 100 else line.text[:97] + "..."
        raise InputError(f"Cannot read line {line.number}, '{shown}': {error}.") from None


def _fields(text: str) -> list[str]:
    """Split on the first separator that occurs, without quotes or empty cells at the end."""
    separator = next((s for s in ";,\t" if s in text), ";")
    return [part.strip().strip('"') for part in text.rstrip(separator).split(separator)]


def _equation(text: str) -> list[str] | None:
    """Tree, category and expression, if the line has that shape."""
    fields = [part for part in _fields(text) if part]
    if len(fields) == 3 and "*" not in fields[0] + fields[1] and "+" not in fields[:2]:
        return fields
    match = _SPACED.fullmatch(text)
    return list(match.groups()) if match and ";" not in text else None


def _is_heading(first: _Line, rest: list[_Line]) -> bool:
    """An EQN file may open with a count, a title or a header, whose 'tree' recurs nowhere."""
    fields = _equation(first.text)
    if fields is None:
        return "*" not in first.text and "(1-" not in first.text.replace(" ", "")
    with suppress(InputError):
        products = parse_sum(fields[2])
        if len(products) > 1 or not products[0].edges:
            return False
    return all((_equation(line.text) or [""])[0] != fields[0] for line in rest)


def _read_eqn(lines: list[_Line]) -> Parsed:
    parsed = Parsed()
    while len(lines) > 1 and lines[0].number <= 5 and _is_heading(lines[0], lines[1:]):
        lines = lines[1:]
    for line in lines:
        with _naming(line):
            fields = _equation(line.text)
            if fields is None:
                raise InputError("an EQN line is 'tree ; category ; path'")
            parsed.add(fields[0], fields[1], fields[2], line)
    return parsed


def _read_mdl(lines: list[_Line]) -> Parsed:
    parsed = Parsed(numbered=True)
    tree, previous = -1, -1
    for category, line in enumerate(lines):
        tree += line.number != previous + 1
        previous = line.number
        cells = _MDL_SEPARATOR.split(line.text.rstrip(";,"))
        expression, *response = (cell.strip().strip('"').strip() for cell in cells)
        with _naming(line):
            if len(response) > 1:
                raise InputError(
                    "a line is 'tree ; category ; path' (EQN) or 'path + path ; response' (MDL), "
                    "in that order. Start any remark with '#'"
                )
            parsed.add(str(tree), str(category), expression, line)
        if response:
            parsed.responses[Category(str(tree), str(category))] = response[0]
    return parsed


def _read_directive(parsed: Parsed, kind: str, body: str) -> None:
    if kind == "resp":
        fields = _fields(body) if re.search("[;,]", body) else body.split()
        if len(fields) != 3:
            raise InputError("write 'resp: tree ; category ; response'")
        category = Category(fields[0], fields[1])
        if category not in parsed.categories:
            raise InputError(f"tree '{category.tree}' has no category '{category.name}'")
        if parsed.responses.setdefault(category, fields[2]) != fields[2]:
            raise InputError("that category already has another response")
    else:
        suffix = " = 0" if kind.startswith("suppress") else ""
        parsed.restrictions += [item + suffix for item in _fields(body) if item]


def _complete_responses(parsed: Parsed) -> None:
    categories = parsed.categories
    if not parsed.responses:
        names = [category.name for category in categories]
        by_code = all(name.isdigit() for name in names) and len(set(names)) < len(names)
        parsed.responses = {c: c.name if by_code else SHARED_RESPONSE for c in categories}
    for path in parsed.paths:
        if Category(path.tree, path.category) not in parsed.responses:
            raise InputError(
                f"Category '{path.category}' of tree '{path.tree}' (line {path.line}) has no "
                "response. Give one to every category or to none."
            )


def _check_sums(paths: list[Path]) -> None:
    """A polynomial that is 1 at a few random points is 1 everywhere."""
    generator = random.Random(0)
    by_tree: dict[str, list[Path]] = {}
    for path in paths:
        by_tree.setdefault(path.tree, []).append(path)
    for tree, members in by_tree.items():
        names = dict.fromkeys(edge.process for path in members for edge in path.edges)
        for _ in range(3):
            p = {name: generator.uniform(0.2, 0.8) for name in names}
            total = sum(
                path.constant
                * math.prod(p[name] if plus else 1 - p[name] for name, plus in path.edges)
                for path in members
            )
            if not abs(total - 1) < 1e-9:
                raise InputError(
                    f"The paths of tree '{tree}' (line {members[0].line} to line "
                    f"{members[-1].line}) do not sum to 1: they give {total:.6g} at "
                    f"{listing(f'{name} = {value:.2f}' for name, value in p.items())}. Look for a "
                    "path that is missing, doubled or mistyped, and write thirds as 1/3."
                )


def parse(text: str) -> Parsed:
    """Read and check a model's text."""
    stripped = (line.partition("#")[0].strip() for line in re.split(r"\r\n?|\n", text))
    lines = [_Line(n, line) for n, line in enumerate(stripped, 1) if line.strip(";,")]
    if len(lines) > 2 * MAX_PATHS:
        raise InputError(f"The model has more than the limit of {MAX_PATHS} paths.")
    body = [line for line in lines if not _DIRECTIVE.fullmatch(line.text)]
    if not body:
        raise InputError("The model has no equations.")
    equations = sum(_equation(line.text) is not None for line in body)
    parsed = _read_eqn(body) if 2 * equations > len(body) else _read_mdl(body)
    for line in lines:
        if match := _DIRECTIVE.fullmatch(line.text):
            with _naming(line):
                _read_directive(parsed, match[1].lower(), match[2].strip())
    _check_sums(parsed.paths)
    _complete_responses(parsed)
    return parsed
