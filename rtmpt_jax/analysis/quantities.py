"""Any function of the population's values: as weights, as text, or in Python."""

import re
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from rtmpt_jax.errors import InputError
from rtmpt_jax.estimands import Estimands
from rtmpt_jax.formulas.factors import Factor
from rtmpt_jax.times.process.exponential import PROBABILITY

Weights = Mapping[str, float]
Function = Callable[[Mapping[str, np.ndarray]], np.ndarray]
_MAX_CHARACTERS = 2000
_WITH_CELL = re.compile(r"(?:\w+[-+]?: )?\w+[-+]?\[[^\]]*\]")


def contrast_rows(estimands: Estimands, weights: Weights) -> pd.DataFrame:
    """The rows of the estimands that a contrast weighs."""
    if not (isinstance(weights, Mapping) and weights) or not all(
        isinstance(weight, Real) and np.isfinite(weight) for weight in weights.values()
    ):
        raise InputError(
            "A contrast gives a number to each of some parameters: {'g+': 1, 'g-': -1}."
        )
    rows = estimands.find(list(weights))
    is_probability = [estimands.declared.get(q) == PROBABILITY for q in rows["quantity"]]
    if any(is_probability) and not all(is_probability):
        raise InputError("A contrast cannot add probabilities to other parameters.")
    return rows.assign(weight=[float(weight) for weight in weights.values()])


class _Asked(Mapping[str, np.ndarray]):
    """It notes the keys that a function reads."""

    def __init__(self) -> None:
        self._keys: dict[str, np.ndarray] = {}

    def __getitem__(self, key: str) -> np.ndarray:
        return self._keys.setdefault(key, np.full((2, 2), 1 / (2 + len(self._keys))))

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def _of_text(text: str, estimands: Estimands) -> tuple[list[str], Function]:
    """Keys end in signs, so the longest that fits is taken."""
    keys = {"".join(key.split()): key for key in estimands.rows("population", "mean")["key"]}
    longest_first = sorted(keys.values(), key=len, reverse=True)
    choices = "|".join(re.escape(key).replace(r"\ ", r"\s*") for key in longest_first)
    key = re.compile(rf"(?<![\w.])({choices})(?![\w.\[(])")
    quoted = key.sub(
        lambda m: f"`{keys[''.join(m[0].split())]}`", text.replace("\N{MINUS SIGN}", "-")
    )
    try:
        if len(text) > _MAX_CHARACTERS:
            raise InputError("it is too long")
        factor = Factor(f"I({quoted})")
    except (InputError, RecursionError):
        estimands.find(_WITH_CELL.findall(re.sub("`[^`]*`(?!:)", "", quoted).replace("`", "")))
        raise InputError(
            f"Cannot read '{text[:120]}'. Write it like 'do- - do+' or 'log(do- / do+)', with a "
            "space on each side of a sign that is no part of a parameter's name."
        ) from None

    def function(values: Mapping[str, np.ndarray]) -> np.ndarray:
        table = pd.DataFrame({name: values[name].ravel() for name in factor.variables})
        return factor.values(table, table).reshape(values[factor.variables[0]].shape)

    return factor.variables, function


def _name_of(weights: Weights) -> str:
    parts = []
    for key, weight in weights.items():
        factor = "" if abs(weight) == 1 else f"{abs(weight):.3g} x "
        parts.append(f"{'-' if weight < 0 else '+'} {factor}{key}")
    return " ".join(parts).removeprefix("+ ")


class Quantity(NamedTuple):
    name: str
    rows: pd.DataFrame
    """Of the estimands that it depends on."""
    function: Function

    @classmethod
    def of(cls, given: Weights | str | Function, estimands: Estimands) -> "Quantity":
        if isinstance(given, str):
            keys, function = _of_text(given, estimands)
            quantity = cls(given.strip(), estimands.find(keys), function)
            if quantity.is_linear:
                contrast_rows(estimands, dict.fromkeys(keys, 1.0))
            return quantity
        if callable(given):
            try:
                result = np.asarray(given(asked := _Asked()))
            except (ValueError, TypeError) as error:
                raise InputError(
                    "The function gets arrays of draws, so use NumPy's np.maximum, np.where and "
                    f"np.log in place of max, if and math.log. It failed with: {error}"
                ) from error
            if result.dtype == bool:
                raise InputError("For the probability that something holds, use inequality.")
            if not asked:
                raise InputError(
                    "The function reads no parameter. Write lambda p: p['a'] / p['b']."
                )
            name = given.__name__ if getattr(given, "__name__", "").isidentifier() else "function"
            return cls(f"{name} of {', '.join(asked)}", estimands.find(list(asked)), given)
        rows, weights = contrast_rows(estimands, given), dict(given)
        return cls(
            _name_of(weights), rows, lambda x: np.sum([w * x[k] for k, w in weights.items()], 0)
        )

    def __call__(self, values: Float[np.ndarray, "... row"]) -> Float[np.ndarray, "..."]:
        by_key: Any = dict(zip(self.rows["key"], np.moveaxis(values, -1, 0), strict=True))
        with np.errstate(all="ignore"):
            return np.asarray(self.function(by_key), float)

    @property
    def _probes(self) -> Float[np.ndarray, "2 row"]:
        return np.random.default_rng(0).uniform(0.1, 0.4, (2, len(self.rows)))

    @property
    def is_linear(self) -> bool:
        return bool(
            np.isclose(self(self._probes).sum(), self(self._probes.sum(0, keepdims=True))[0])
        )

    @property
    def if_equal(self) -> float:
        """Its value if all its parameters are equal, such as 1 for a ratio, and otherwise 0."""
        low, high = self(np.outer([0.25, 0.5], np.ones(len(self.rows))))
        return round(float(low), 12) + 0.0 if np.isclose(low, high) else 0.0

    def unit(self, estimands: Estimands) -> str:
        """Ms, if it grows in proportion to parameters that are in ms."""
        parameters = [estimands.declared.get(quantity) for quantity in self.rows["quantity"]]
        in_ms = all(parameter and parameter.link.unit for parameter in parameters)
        return "ms" if in_ms and np.allclose(2 * self(self._probes), self(2 * self._probes)) else ""
