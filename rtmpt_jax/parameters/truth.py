"""The population that data are simulated from."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.parameters.settings import PerParameter, per_parameter


def _completed(known: Float[np.ndarray, "size size"]) -> Float[np.ndarray, "size size"]:
    """Fill the NaNs so that the determinant is largest (Dempster 1972), by scaling each pair."""
    pairs = np.argwhere(np.triu(np.isfinite(known), 1))
    matrix = np.eye(len(known))
    for _ in range(500):
        for pair in pairs:
            block = np.ix_(pair, pair)
            regression = np.linalg.solve(matrix[block], matrix[pair])
            matrix = matrix + regression.T @ (known[block] - matrix[block]) @ regression
        if np.nanmax(np.abs(matrix - known)) < 1e-10:
            return matrix
    raise InputError("No population can have all of these correlations at once.")


@dataclass(frozen=True)
class Truth:
    """Population values, under the names that `contrast` takes: ``g``, ``g+``, ``motor[old]``.

    Args:
        means: Probabilities, times in ms, and coefficients. A value may be a mapping by group.
        sds: SDs across people: of probits, of log times, and of motor times and shifts in ms. One
            number, or a mapping in which ``"*"`` stands for the rest. By default 0.
        correlations: Refused, since it was of log rates. See ``person_correlations``.
        item_sds: SDs across items, on the same scales. Those across another grouping factor have
            keys like ``"Intercept by list"``.
        motor_sd: omega, in ms. A person's motor variance is scaled inverse chi-squared about its
            square.
        variance_df: The degrees of freedom of that law.
        max_motor_sd: A person's motor SD is drawn again while it is above this, in ms.
        person_correlations: Entries like ``("do", "g+", 0.5)``, of probits, log times and motor
            times. Other pairs are independent given the rest.
    """

    means: Mapping[str, float | Mapping[str, float]]
    sds: PerParameter = field(default_factory=dict)
    correlations: InitVar[Sequence[Sequence[Any]]] = ()
    item_sds: PerParameter = field(default_factory=dict)
    motor_sd: float = 50.0
    variance_df: float = 2.0
    max_motor_sd: float = math.inf
    person_correlations: Sequence[Sequence[Any]] = ()

    def __post_init__(self, correlations: Sequence[Sequence[Any]]) -> None:
        if len(correlations):
            raise InputError(
                "The truth's 'correlations' were of log rates. Rename them 'person_correlations', "
                "which are of log times, and change the sign of each that pairs a process time, "
                "such as g+, with anything but another process time."
            )

    @property
    def groups(self) -> tuple[str, ...]:
        by_group = [value for value in self.means.values() if isinstance(value, Mapping)]
        return tuple(dict.fromkeys(group for value in by_group for group in value))

    def of_group(self, group: str) -> dict[str, float]:
        means = {
            key: value.get(group, math.nan) if isinstance(value, Mapping) else value
            for key, value in self.means.items()
        }
        if lacking := [key for key, x in means.items() if not isinstance(x, Real) or math.isnan(x)]:
            raise InputError(f"The truth lacks a number for {listing(lacking)} in group '{group}'.")
        return means

    def sds_of(
        self, field: str, names: Sequence[str], canonical: Callable[[str], str]
    ) -> np.ndarray:
        """The field "sds" or "item_sds", for each of these effects."""
        sd = per_parameter(getattr(self, field), names, f"The truth's {field}", 0.0, canonical)
        if not (np.isfinite(sd) & (sd >= 0)).all():
            raise InputError("The true SDs cannot be negative.")
        return sd

    def person_factor(
        self, names: Sequence[str], canonical: Callable[[str], str] = str
    ) -> Float[np.ndarray, "name name"]:
        """The Cholesky factor of the covariance across people, in users' units."""
        known = np.where(np.eye(len(names)), 1.0, np.nan)
        for entry in self.person_correlations:
            pair = [canonical(name) for name in entry[:2]]
            valid = len(entry) == 3 and set(pair) <= set(names) and pair[0] != pair[1]
            if not (valid and isinstance(entry[2], Real) and abs(float(entry[2])) < 1):
                raise InputError(
                    f"The correlation {list(entry)} needs two of {listing(names, 30)}, and a value "
                    "between -1 and 1."
                )
            i, j = map(names.index, pair)
            known[i, j] = known[j, i] = entry[2]
        return self.sds_of("sds", names, canonical)[:, None] * np.linalg.cholesky(_completed(known))
