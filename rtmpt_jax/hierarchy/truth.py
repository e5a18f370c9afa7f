"""The population that data are simulated from."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Float

from rtmpt_jax.catalogue import Catalogue, draws_of
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.hierarchy.settings import PerParameter, per_parameter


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
    """Population values, under the names that `contrast` takes: ``g``, ``g+``, ``motor[old]``."""

    means: Mapping[str, float | Mapping[str, float]]
    """Probabilities, times in ms, and coefficients. A value may be a mapping by group."""
    sds: PerParameter = field(default_factory=dict)
    """SDs across people: of probits, of log times, and of motor times in ms. By default 0."""
    correlations: InitVar[Sequence[Sequence[Any]]] = ()
    """Refused, since it was of log rates. See ``person_correlations``."""
    item_sds: PerParameter = field(default_factory=dict)
    """SDs across items, on the same scales."""
    motor_sd: float = 50.0
    """omega, in ms. A person's motor variance is scaled inverse chi-squared about its square."""
    variance_df: float = 2.0
    max_motor_sd: float = math.inf
    """A person's motor SD is drawn again while it is above this, in ms."""
    person_correlations: Sequence[Sequence[Any]] = ()
    """Entries like ``("do", "g+", 0.5)``, of probits, log times and motor times. Other pairs are
    independent given the rest."""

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
        means = {k: v.get(group) if isinstance(v, Mapping) else v for k, v in self.means.items()}
        if lacking := [key for key, value in means.items() if not isinstance(value, Real)]:
            raise InputError(f"The truth lacks a number for {listing(lacking)} in group '{group}'.")
        return dict[str, Any](means)

    @classmethod
    def central(cls, catalogue: Catalogue, posterior: xr.Dataset, keys: Sequence[str]) -> "Truth":
        """The posterior medians of the means with these keys and of the SDs; mean correlations."""
        groups = catalogue.coordinates["group"]
        means = {}
        for key in keys:
            rows = catalogue.find([f"{key} in {g}" if len(groups) > 1 else key for g in groups])
            medians = np.median(draws_of(posterior, rows), axis=(0, 1))
            means[key] = dict(zip(groups, medians.tolist(), strict=True))
        centre = posterior.median(["chain", "draw"])
        sds = centre["sd_parameter"].to_series().to_dict()
        item_sds = centre["sd_item"].to_series().to_dict() if "sd_item" in centre else {}
        pairs = catalogue.rows("correlation").query("variable == 'correlation'")
        pairs = pairs.assign(value=draws_of(posterior, pairs).mean((0, 1)))
        correlations = pairs[["parameter", "other_parameter", "value"]].to_numpy().tolist()
        return cls(means, sds, item_sds=item_sds, person_correlations=correlations)

    def _sds(self, field: str, names: Sequence[str], canonical: Callable[[str], str]) -> np.ndarray:
        sd = per_parameter(getattr(self, field), names, f"The truth's {field}", 0.0, canonical)
        if not (np.isfinite(sd) & (sd >= 0)).all():
            raise InputError("The true SDs cannot be negative.")
        return sd

    def item_factor(
        self, names: Sequence[str], canonical: Callable[[str], str] = str
    ) -> Float[np.ndarray, "name name"]:
        return np.diag(self._sds("item_sds", names, canonical))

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
        return self._sds("sds", names, canonical)[:, None] * np.linalg.cholesky(_completed(known))
