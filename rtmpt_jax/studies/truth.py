"""The population that data are simulated from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.process.generation import PopulationValues
from rtmpt_jax.process.priors import PerParameter, Priors, per_parameter
from rtmpt_jax.process.problem import ProcessProblem
from rtmpt_jax.process.units import MS, to_link
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.trees.model import Model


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
    """Population values, named as in `Model.parameters`: ``g``, ``g-``, ``g+``, ``motor[old]``."""

    means: Mapping[str, float | Mapping[str, float]]
    """Probabilities, and times in ms. A value may be a mapping by group."""
    sds: PerParameter = field(default_factory=dict)
    """SDs across people: of probits, of log times, and of motor times in ms. By default 0."""
    correlations: Sequence[Sequence[Any]] = ()
    """Entries like ``("do", "dn", 0.5)``. Other pairs are independent given the rest."""
    motor_sd: float = 50.0
    """omega, in ms. A person's motor variance is scaled inverse chi-squared about its square."""
    variance_df: float = Priors.variance_df
    max_motor_sd: float = math.inf
    """A person's motor SD is drawn again while it is above this, in ms."""

    @property
    def groups(self) -> tuple[str, ...]:
        by_group = [value for value in self.means.values() if isinstance(value, Mapping)]
        return tuple(dict.fromkeys(group for value in by_group for group in value))

    @classmethod
    def from_fit(cls, fit: Fit) -> "Truth":
        """A fit's posterior medians, with the mean correlations, in its heaviest mode."""
        problem, posterior = fit.problem, fit.mode_posteriors[0]
        assert isinstance(problem, ProcessProblem)
        labels, draws = problem.estimates(posterior, "population")
        medians = labels.assign(median=np.median(draws, axis=(0, 1))).set_index(
            ["quantity", "name"]
        )
        means, sds = {}, {}
        for quantity, name, index in problem.model.names:
            label, rows = problem.model.parameters[index], medians.loc[[(quantity, name)]]
            means[label] = dict(zip(rows["group"], rows["median"], strict=True))
            sds[label] = float(medians.loc[[(f"sd_{quantity}", name)], "median"].iloc[0])
        pairs, values = problem.estimates(posterior, "correlation")
        return cls(
            means,
            sds,
            pairs.assign(value=values.mean((0, 1))).to_numpy().tolist(),
            motor_sd=float(posterior["motor_sd"].median()),
            variance_df=problem.priors.variance_df,
            max_motor_sd=float(posterior["person_motor_sd"].median(["chain", "draw"]).max()),
        )

    def _correlation(self, model: Model) -> Float[np.ndarray, "parameter parameter"]:
        names = model.parameters
        known = np.where(np.eye(len(names)), 1.0, np.nan)
        for entry in self.correlations:
            pair = [model.meaning.get(name, name) for name in entry[:2]]
            valid = len(entry) == 3 and set(pair) <= set(names) and pair[0] != pair[1]
            if not (valid and isinstance(entry[2], Real) and abs(float(entry[2])) < 1):
                raise InputError(
                    f"The correlation {list(entry)} needs two of {listing(names, 30)}, and a value "
                    "between -1 and 1."
                )
            i, j = map(names.index, pair)
            known[i, j] = known[j, i] = entry[2]
        return _completed(known)

    def values(self, model: Model, groups: Sequence[str]) -> PopulationValues:
        names = model.parameters
        quantity = {index: kind for kind, _, index in model.names}
        mean = np.empty((len(names), len(groups)))
        for column, group in enumerate(groups):
            own: Any = {
                k: v.get(group) if isinstance(v, Mapping) else v for k, v in self.means.items()
            }
            values = per_parameter(own, names, model, f"The truth of group '{group}'", None)
            for index, value in enumerate(values):
                if not 0 < value < (1 if quantity[index] == "probability" else np.inf):
                    raise InputError(f"The true {names[index]} cannot be {value}.")
                mean[index, column] = to_link(quantity[index], value)
        sd = per_parameter(self.sds, names, model, "The true SDs", 0.0)
        scalars: Any = np.array([self.motor_sd / MS, self.variance_df, self.max_motor_sd / MS])
        if not ((sd >= 0).all() and (scalars > 0).all()):
            raise InputError("The true SDs cannot be negative, and motor_sd must be positive.")
        sd[-len(model.responses) :] /= MS
        arrays: Any = mean, sd[:, None] * np.linalg.cholesky(self._correlation(model)), sd
        return PopulationValues(*arrays, *scalars)
