"""Parse the algebra on one line of a model into paths. Nothing is evaluated or simplified."""

import re
from typing import NamedTuple

from rtmpt_jax.errors import InputError

MAX_PATHS = 5000
MAX_NESTING = 20
MAX_EDGES = 30
NAME = r"[^\W\d][\w.]*"
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TOKEN = re.compile(rf"{NAME}|{NUMBER}|\*\*|\S")


class Edge(NamedTuple):
    """One outcome of a process: ``g`` is its plus outcome and ``(1-g)`` its minus outcome."""

    process: str
    plus: bool

    def __str__(self) -> str:
        return self.process if self.plus else f"(1-{self.process})"

    @property
    def time(self) -> str:
        """The name of the outcome's completion time, such as ``g+``."""
        return self.process + ("+" if self.plus else "-")


class Product(NamedTuple):
    constant: float
    edges: tuple[Edge, ...]


def parse_sum(text: str) -> list[Product]:
    """The products in a sum, with their edges in the order written."""
    parser = _Parser(text)
    products = parser.sum(0)
    if parser.next:
        raise parser.unexpected()
    return products


def _number(products: list[Product]) -> float | None:
    return None if any(p.edges for p in products) else sum(p.constant for p in products)


def _multiply(left: list[Product], right: list[Product]) -> list[Product]:
    if len(left) * len(right) > MAX_PATHS:
        raise InputError(f"it expands to more than the limit of {MAX_PATHS} paths")
    products = [Product(a.constant * b.constant, a.edges + b.edges) for a in left for b in right]
    if max(len(product.edges) for product in products) > MAX_EDGES:
        raise InputError(f"a path has more than the limit of {MAX_EDGES} processes")
    return products


def _difference(left: list[Product], right: list[Product]) -> list[Product]:
    first, second = _number(left), _number(right)
    if first is not None and second is not None and first >= second:
        return [Product(first - second, ())]
    if first == 1 and len(right) == 1 and right[0].constant == 1 and len(right[0].edges) == 1:
        (edge,) = right[0].edges
        return [Product(1, (Edge(edge.process, not edge.plus),))]
    raise InputError(
        "a minus sign can only make the complement of one process, as in (1-g). Write each path "
        "as a product of such factors. For a node with three branches use two nodes, as in a, "
        "(1-a)*b and (1-a)*(1-b), and give the link between them no time with 'a- = 0'"
    )


class _Parser:
    """Recursive descent over sums, products, powers and brackets."""

    def __init__(self, text: str) -> None:
        self.tokens = _TOKEN.findall(text.replace("\N{MINUS SIGN}", "-"))[::-1]

    @property
    def next(self) -> str:
        return self.tokens[-1] if self.tokens else ""

    def take(self, *symbols: str) -> bool:
        return self.next in symbols and bool(self.tokens.pop())

    def unexpected(self) -> InputError:
        if not self.next:
            return InputError("it ends too early; a factor or a closing bracket is missing")
        if re.fullmatch(rf"{NAME}|{NUMBER}|\(", self.next):
            return InputError(
                f"'*' or '+' is missing before '{self.next}'. Functions are not allowed, and a "
                "comment starts with '#'"
            )
        return InputError(f"'{self.next}' does not belong there")

    def sum(self, nesting: int) -> list[Product]:
        if nesting > MAX_NESTING:
            raise InputError(f"brackets are nested deeper than the limit of {MAX_NESTING}")
        products = self.product(nesting)
        while self.next in ("+", "-"):
            if self.tokens.pop() == "-":
                products = _difference(products, self.product(nesting))
            else:
                products += self.product(nesting)
            if len(products) > MAX_PATHS:
                raise InputError(f"it has more than the limit of {MAX_PATHS} paths")
        return products

    def product(self, nesting: int) -> list[Product]:
        products = self.power(nesting)
        while self.next in ("*", "/"):
            if self.tokens.pop() == "*":
                products = _multiply(products, self.power(nesting))
            elif divisor := _number(self.power(nesting)):
                products = _multiply(products, [Product(1 / divisor, ())])
            else:
                raise InputError("only a positive number can divide; write the number itself")
        return products

    def power(self, nesting: int) -> list[Product]:
        products = base = self.factor(nesting)
        if self.take("^", "**"):
            exponent = _number(self.factor(nesting))
            if exponent not in range(1, MAX_EDGES + 1):
                raise InputError(f"a power must be a whole number from 1 to {MAX_EDGES}")
            for _ in range(int(exponent or 1) - 1):
                products = _multiply(products, base)
        return products

    def factor(self, nesting: int) -> list[Product]:
        if self.take("("):
            products = self.sum(nesting + 1)
            if not self.take(")"):
                raise self.unexpected()
            value = _number(products)
            return products if value is None else [Product(value, ())]
        if re.fullmatch(NUMBER, self.next):
            return [Product(float(self.tokens.pop()), ())]
        if re.fullmatch(NAME, self.next):
            return [Product(1, (Edge(self.tokens.pop(), True),))]
        raise self.unexpected()
