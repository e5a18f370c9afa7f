"""Compute one factor of a formula, such as ``log(frequency)``. No text is ever run as code."""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rtmpt_jax.errors import InputError, listing

_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "abs": np.abs,
    "I": np.positive,
}
FUNCTIONS = (*_ELEMENTWISE, "rank", "scale", "factor")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
NAME = re.compile(r"`([^`]+)`|(?<![\w.])([^\W\d][\w.]*)(?![\w.]|\s*\()")
"""A column's name: in backticks, or a word that is not a function's."""


Declared = Mapping[str, Sequence[str]]
"""The levels of the factors that came with an order of their own."""


def level_label(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


@dataclass(frozen=True)
class Factor:
    text: str

    def __post_init__(self) -> None:
        body = self._tree.args[0] if self._is_call(self._tree, "factor") else self._tree
        self._check(body)

    @cached_property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(quoted or plain for quoted, plain in NAME.findall(self.text)))

    @cached_property
    def _tree(self) -> Any:
        code = NAME.sub(lambda m: f"_{self.variables.index(m[1] or m[2])}", self.text)
        try:
            return ast.parse(code.replace("^", "**"), mode="eval").body
        except SyntaxError:
            raise InputError(f"cannot read the term '{self.text}'") from None

    @staticmethod
    def _is_call(node: ast.AST, *names: str) -> bool:
        return (
            isinstance(node, ast.Call)
            and getattr(node.func, "id", None) in names
            and len(node.args) == 1
            and not node.keywords
        )

    def _check(self, node: Any) -> None:
        if self._is_call(node, *FUNCTIONS[:-1]):
            self._check(node.args[0])
        elif isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            self._check(node.left)
            self._check(node.right)
        elif isinstance(node, ast.UnaryOp) and type(node.op) in _OPERATORS:
            self._check(node.operand)
        elif not self.variables or not (
            isinstance(node, ast.Name) or type(getattr(node, "value", None)) in (int, float)
        ):
            raise InputError(
                f"the term '{self.text}' is not allowed. A term holds columns, numbers, + - * / ^ "
                f"and these functions of one argument: {listing(FUNCTIONS, 20)}"
            )

    def _variable(self, node: ast.Name) -> str:
        return self.variables[int(node.id[1:])]

    def is_categorical(self, fitted: pd.DataFrame) -> bool:
        if isinstance(self._tree, ast.Name):
            return not pd.api.types.is_numeric_dtype(fitted[self.variables[0]])
        return self._is_call(self._tree, "factor")

    def declared(self, orders: Declared) -> Sequence[str]:
        return orders.get(self.variables[0], ())

    def values(self, table: pd.DataFrame, fitted: pd.DataFrame) -> np.ndarray:
        """Labels or numbers for each row of ``table``. Ranks and scales are those of ``fitted``."""
        if not self.is_categorical(fitted):
            return self._numbers(self._tree, table, fitted)
        node = self._tree if isinstance(self._tree, ast.Name) else self._tree.args[0]
        if isinstance(node, ast.Name):
            return table[self._variable(node)].map(level_label).to_numpy(object)
        return np.array([level_label(x) for x in self._numbers(node, table, fitted)], object)

    def _numbers(self, node: Any, table: pd.DataFrame, fitted: pd.DataFrame) -> np.ndarray:
        def of(part: ast.AST, rows: pd.DataFrame = table) -> np.ndarray:
            return self._numbers(part, rows, fitted)

        if isinstance(node, ast.Constant):
            return np.full(len(table), float(repr(node.value)))
        if isinstance(node, ast.Name):
            name = self._variable(node)
            if not pd.api.types.is_numeric_dtype(table[name]):
                found = listing(map(repr, table[name].unique()), 4)
                raise InputError(f"The term {self.text} needs numbers, but {name} holds {found}.")
            return table[name].to_numpy(float)
        with np.errstate(all="ignore"):
            if isinstance(node, ast.UnaryOp):
                return -of(node.operand)
            if isinstance(node, ast.BinOp):
                return _OPERATORS[type(node.op)](of(node.left), of(node.right))
            x = of(node.args[0])
            if node.func.id in _ELEMENTWISE:
                return _ELEMENTWISE[node.func.id](x)
            known = x if table is fitted else of(node.args[0], fitted)
            if not np.isfinite(known).all():
                return x
            if node.func.id == "scale":
                return (x - known.mean()) / (known.std(ddof=1) or 1)
            return _rank(x, known, fitted.get("item"))


def _rank(x: np.ndarray, known: np.ndarray, item: pd.Series | None) -> np.ndarray:
    """From 1 for the smallest: among items if each has one value, or else among distinct values.

    Ties share their mean rank, and values in between are interpolated.
    """
    ranked = np.unique(known)
    if item is not None:
        pairs = pd.DataFrame({"item": item.to_numpy(), "value": known}).drop_duplicates()
        ranked = pairs["value"].to_numpy() if pairs["item"].is_unique else ranked
    values, counts = np.unique(ranked, return_counts=True)
    return np.interp(x, values, counts.cumsum() - (counts - 1) / 2, left=np.nan, right=np.nan)
