"""The priors of an RT-MPT model, by name."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.family import Scalar
from rtmpt_jax.hierarchy.covariance import CovariancePrior
from rtmpt_jax.hierarchy.population import MeanPrior, PopulationPrior
from rtmpt_jax.trees.model import Model

PerParameter = float | Mapping[str, float]
_ANY_SIGN = ("probit_mean", "motor_mean", "scale_mean", "motor_scale_mean")


class PriorArrays(NamedTuple):
    population: PopulationPrior
    variance_df: Scalar
    omega_shape: Scalar
    omega_rate: Scalar


@dataclass(frozen=True)
class Priors:
    """Priors in seconds, with the defaults of the R package ``rtmpt``.

    A `PerParameter` setting is one number, or a mapping such as ``{"g+": 0.05}`` in which the key
    ``"*"`` stands for all others. Motor settings are keyed by response.
    """

    probit_mean: PerParameter = 0.0
    """A population probability's probit is Normal(probit_mean, probit_sd)."""
    probit_sd: PerParameter = 1.0
    rate_shape: PerParameter = 1.0
    """A population rate, which is one over the mean time, is Gamma(rate_shape, rate_rate)."""
    rate_rate: PerParameter = 0.1
    motor_mean: PerParameter = 0.0
    """A population motor mean is Normal(motor_mean, motor_sd)."""
    motor_sd: PerParameter = 10**0.5
    scale_mean: PerParameter = 1.0
    """Effects on probits and log rates are scaled by xi, which is Normal(scale_mean, scale_sd)."""
    scale_sd: PerParameter = 1.0
    extra_df: float = 1.0
    """Their inverse Wishart has this many more degrees of freedom than dimensions."""
    motor_scale_mean: PerParameter = 1.0
    """The same three for the effects on motor means."""
    motor_scale_sd: PerParameter = 1.0
    motor_extra_df: float = 1.0
    variance_df: float = 2.0
    """A person's motor variance is scaled inverse chi-squared(variance_df, omega^2)."""
    omega_shape: float = 0.0025
    """omega^2 is Gamma(omega_shape, omega_rate)."""
    omega_rate: float = 0.5

    def __post_init__(self) -> None:
        for field in fields(self):
            given = getattr(self, field.name)
            keyed = isinstance(given, Mapping) and field.type is PerParameter
            for value in given.values() if keyed else [given]:
                if not isinstance(value, Real) or not math.isfinite(value):
                    raise InputError(f"The prior setting {field.name} needs a number: {value!r}.")
                if value <= 0 and field.name not in _ANY_SIGN:
                    raise InputError(f"The prior setting {field.name} must be positive: {value}.")
            plain = {k: float(v) for k, v in given.items()} if keyed else float(given)
            object.__setattr__(self, field.name, plain)

    @classmethod
    def of(cls, given: "Priors | Mapping[str, Any] | None") -> "Priors":
        if isinstance(given, Priors):
            return given
        known = [field.name for field in fields(cls)]
        if unknown := set(given or {}) - set(known):
            raise InputError(f"There is no prior setting '{min(unknown)}': {listing(known, 20)}.")
        return cls(**(given or {}))

    def _each(self, setting: str, names: Sequence[str], model: Model) -> np.ndarray:
        return per_parameter(
            getattr(self, setting), names, model, setting, getattr(Priors, setting)
        )

    def arrays(self, model: Model) -> PriorArrays:
        probabilities, times, motor = model.free_probabilities, model.free_times, model.responses
        process = probabilities + times

        def row(*parts: tuple[str | float, Sequence[str]]) -> Any:
            return np.concatenate(
                [
                    self._each(what, names, model)
                    if isinstance(what, str)
                    else np.full(len(names), float(what))
                    for what, names in parts
                ]
            )

        mean = MeanPrior(
            location=row(("probit_mean", probabilities), (0, times), ("motor_mean", motor)),
            precision=row(("probit_sd", probabilities), (np.inf, times), ("motor_sd", motor)) ** -2,
            shape=row((0, probabilities), ("rate_shape", times), (0, motor)),
            rate=row((0, probabilities), ("rate_rate", times), (0, motor)),
        )
        covariance = CovariancePrior(
            scale_mean=np.abs(row(("scale_mean", process), ("motor_scale_mean", motor))),
            scale_sd=row(("scale_sd", process), ("motor_scale_sd", motor)),
            df=row(
                (len(process) + self.extra_df, process), (len(motor) + self.motor_extra_df, motor)
            ),
        )
        scalars: Any = np.array([self.variance_df, self.omega_shape, self.omega_rate])
        return PriorArrays(PopulationPrior(mean, covariance), *scalars)


def per_parameter(
    given: PerParameter, names: Sequence[str], model: Model, setting: str, default: float | None
) -> np.ndarray:
    """One value for each free parameter in ``names``. Any of a tied parameter's names will do."""
    if not isinstance(given, Mapping):
        return np.full(len(names), float(given))
    values: dict[str | float, float] = {}
    for key, value in given.items():
        name = key if key in names else model.meaning.get(key, key)
        if name not in names and key != "*":
            raise InputError(f"{setting} has no parameter '{key}'; it has {listing(names, 30)}.")
        if values.setdefault(name, value) != value:
            raise InputError(f"{setting} gives two values for '{name}' under its equal names.")
    chosen = [values.get(name, values.get("*", default)) for name in names]
    if missing := [name for name, value in zip(names, chosen, strict=True) if value is None]:
        raise InputError(f"{setting} lacks a value for {listing(missing, 30)}.")
    return np.array(chosen, float)
