"""Conditions on a table's rows, such as ``block > 1 and task == 'main'``. None is run as code."""

import ast
import operator
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from rtmpt_jax.data import columns as cells
from rtmpt_jax.errors import InputError, listing

Rows = Bool[np.ndarray, " row"]
_MAX_CHARACTERS = 2000
_ORDERINGS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_AS_IN_R = {"&": "and", "&&": "and", "|": "or", "||": "or", "!": "not", "=": "==", "%in%": "in"}
_AS_IN_R["is.na"] = "missing"
_WORDS = ("and", "or", "not", "in", "missing", "is.na")
_TOKEN = re.compile(
    r"""(?P<text>'[^']*'|"[^"]*")|`(?P<quoted>[^`]+)`|(?P<number>\d[\d.]*(?![\w.]))"""
    r"|(?P<list>(?<![\w.])c(?=\())|(?P<word>\w[\w.]*)|(?P<sign>[=!<>]=|&&?|\|\|?|[!=]|%in%)"
)
_LOOKS_LIKE_ONE = re.compile(r"[=<>]|\bin\s*[(\[]|%in%|\b(missing|is\.na)\s*\(")


def is_condition(text: str) -> bool:
    return bool(_LOOKS_LIKE_ONE.search(text))


@dataclass(frozen=True)
class Condition:
    text: str

    @cached_property
    def _read(self) -> tuple[Any, list[str]]:
        """Its syntax tree, in which a name or a value is a place in the list that follows."""
        pieces: list[str] = []

        def coded(token: re.Match[str]) -> str:
            if token["sign"] or token["word"] in _WORDS:
                return f" {_AS_IN_R.get(token[0], token[0])} "
            if token["list"]:
                return ""
            pieces.append(token["text"][1:-1] if token["text"] else token["quoted"] or token[0])
            return f"_{len(pieces) - 1}"

        try:
            code = _TOKEN.sub(coded, self.text).strip()
            if len(self.text) <= _MAX_CHARACTERS:
                return ast.parse(code, mode="eval").body, pieces
        except (SyntaxError, RecursionError, MemoryError):
            pass
        raise self._unreadable()

    def _unreadable(self) -> InputError:
        return InputError(
            f"Cannot read the condition '{self.text[:120]}'. Compare a column with a value, as in "
            "block > 1, task == 'main', person not in (3, 7) or missing(rt), and join such with "
            "and, or, not. A column whose name has spaces goes in backticks."
        )

    def _piece(self, node: Any) -> str:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return "-" + self._piece(node.operand)
        if not isinstance(node, ast.Name) or node.id in _WORDS:
            raise self._unreadable()
        return self._read[1][int(node.id[1:])]

    @property
    def compared(self) -> list[str]:
        """The columns whose values it compares."""
        comparisons = (x for x in ast.walk(self._read[0]) if isinstance(x, ast.Compare))
        return [self._piece(comparison.left) for comparison in comparisons]

    @property
    def names(self) -> list[str]:
        """Of its columns and its values."""
        return self._read[1]

    def holds(self, table: pd.DataFrame) -> Rows:
        return self._holds(self._read[0], table)

    def _holds(self, node: Any, table: pd.DataFrame) -> Rows:
        match node:
            case ast.BoolOp(op, parts):
                join = np.all if isinstance(op, ast.And) else np.any
                return join([self._holds(part, table) for part in parts], axis=0)
            case ast.UnaryOp(ast.Not(), part):
                return ~self._holds(part, table)
            case ast.Call(ast.Name("missing"), [name], []):
                return cells.has_no_value(self._column(name, table)).to_numpy()
            case ast.Compare(name, [op], [value]) if type(op) in _ORDERINGS:
                return self._ordered(self._column(name, table), op, self._piece(value))
            case ast.Compare(
                name, [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn() as op], [right]
            ):
                values = right.elts if isinstance(right, ast.Tuple | ast.List) else [right]
                column = self._column(name, table)
                among = np.any([self._equal(column, self._piece(x)) for x in values], axis=0)
                return ~among if isinstance(op, ast.NotEq | ast.NotIn) else among
        raise self._unreadable()

    def _column(self, node: Any, table: pd.DataFrame) -> pd.Series:
        name = self._piece(node)
        column = cells.find_column(table, name, (name,))
        if column is None:
            raise InputError(
                f"The condition '{self.text}' needs a column '{name}'; the table has "
                f"{listing(table.columns, 20)}."
            )
        return column

    def _ordered(self, column: pd.Series, op: ast.cmpop, value: str) -> Rows:
        """An empty cell is neither above nor below."""
        numbers, (bound,) = cells.numbers(column), cells.numbers(pd.Series([value]))
        if np.isnan(bound):
            raise InputError(f"In the condition '{self.text}', {value} must be a number.")
        problem = f"The condition '{self.text}' needs numbers, but {column.name} has none"
        is_text = numbers.isna() & ~cells.has_no_value(column)
        cells.refuse_rows(column, is_text, problem, "Correct or empty those cells.")
        return _ORDERINGS[type(op)](numbers, bound).to_numpy()

    def _equal(self, column: pd.Series, value: str) -> Rows:
        """As it is spelled, or else in any letter case, or else as a number."""
        labels, wanted = cells.text(column), cells.spelling(value)
        (number,) = cells.numbers(pd.Series([value]))
        for equal in (
            labels == wanted,
            labels.str.casefold() == wanted.casefold(),
            cells.numbers(column) == number,
        ):
            if equal.any():
                return equal.to_numpy()
        raise InputError(
            f"The condition '{self.text}' names {value!r}, but {column.name} is never that. It is "
            f"{listing(map(repr, cells.natural_order(labels)), 12)}."
        )
