"""Marginal means and their differences, from predictions at every combination of some factors."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from rtmpt_jax.errors import InputError
from rtmpt_jax.formulas.factors import level_label
from rtmpt_jax.hierarchy.prediction import Draws, Predictand
from rtmpt_jax.hierarchy.predictors import Predictors

_MOST_CELLS = 2000
Levels = dict[str, list]
"""By variable."""


def levels_of(predictors: Predictors, predictand: Predictand, named: Sequence[str] = ()) -> Levels:
    """A covariate with many values is held at its median, or at three quantiles if it is named."""
    found: Levels = {"group": predictors.groups} if len(predictors.groups) > 1 else {}
    for predictor in (terms.predictor for terms in predictand.sources):
        for name in (name for name in predictor.formula.variables if name not in found):
            if predictor.is_discrete(name) or name in named:
                found[name] = predictor.cells([name])[name].tolist()
            else:
                found[name] = [predictor.rows[name].quantile(0.5, interpolation="nearest")]
    return found


def crossed(levels: Levels) -> pd.DataFrame:
    """The last variable changes fastest."""
    return pd.DataFrame(list(product(*levels.values())), columns=list(levels))


def has_few_cells(levels: Levels) -> bool:
    return math.prod(map(len, levels.values())) <= _MOST_CELLS


class Difference(NamedTuple):
    label: str
    at: str
    """The levels of the factors that are held still."""
    draws: Float[np.ndarray, "chain draw"]


class Factorial:
    def __init__(self, levels: Levels, predicted: Callable[[pd.DataFrame], Draws]) -> None:
        if not has_few_cells(levels):
            raise InputError(
                f"The factors have over {_MOST_CELLS:,} combinations. Use predict for those you "
                "need."
            )
        draws, self.levels = predicted(crossed(levels)), levels
        self._cells = draws.reshape(*draws.shape[:2], *map(len, levels.values()))

    def means(self, by: Sequence[str]) -> Float[np.ndarray, "chain draw *level"]:
        """With equal weights for the levels of all other factors."""
        axes = [2 + list(self.levels).index(name) for name in by]
        first = np.moveaxis(self._cells, axes, list(range(2, 2 + len(by))))
        return first.mean(tuple(range(2 + len(by), first.ndim)))

    def differences(self, of: Sequence[str], by: Sequence[str] = ()) -> list[Difference]:
        """Between each pair of a factor's levels. With several factors, of those differences."""
        means, found = self.means([*by, *of]), []
        labels = {name: list(map(level_label, levels)) for name, levels in self.levels.items()}
        for place in np.ndindex(*(len(labels[name]) for name in by)):
            at = ", ".join(f"{x}={labels[x][i]}" for x, i in zip(by, place, strict=True))
            for pairs in product(*(combinations(range(len(labels[x])), 2) for x in of)):
                named = list(zip((labels[name] for name in of), pairs, strict=True))
                signs = [np.eye(len(x))[i] - np.eye(len(x))[j] for x, (i, j) in named]
                parts = [f"{x[i]} - {x[j]}" for x, (i, j) in named]
                label = " x ".join(f"({part})" for part in parts) if of[1:] else parts[0]
                draws = np.tensordot(means[:, :, *place], reduce(np.multiply.outer, signs), len(of))
                found.append(Difference(label, at, draws))
        return found
