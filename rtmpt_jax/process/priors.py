"""The priors of an RT-MPT model, by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rtmpt_jax.hierarchy.covariance import CovariancePrior
from rtmpt_jax.hierarchy.population import MeanPrior, PopulationPrior
from rtmpt_jax.hierarchy.settings import SLOPE_SCALE, PerParameter, SharedPriors, per_parameter
from rtmpt_jax.process.arrays import PriorArrays, Structure


@dataclass(frozen=True, kw_only=True)
class Priors(SharedPriors):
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
    effect_sd: float = 0.5
    """A formula's standardised effects are Normal(0, effect_sd), and a fifth of that on motor
    times in seconds."""

    def arrays(self, structure: Structure) -> PriorArrays:
        model, persons = structure.model, structure.persons
        probabilities, times, motor = model.free_probabilities, model.free_times, model.responses
        process = probabilities + times
        parameter, _, located = np.array(structure.coefficients).T

        def row(*parts: tuple[str | float, Sequence[str]], contaminant: float = 0.0) -> Any:
            """A value for each coefficient, from those of its parameter."""
            values = [
                per_parameter(
                    getattr(self, what), names, what, getattr(Priors, what), model.canonical
                )
                if isinstance(what, str)
                else np.full(len(names), float(what))
                for what, names in parts
            ]
            return np.concatenate([*values, [contaminant]])[parameter]

        location = row(
            ("probit_mean", probabilities),
            (0, times),
            ("motor_mean", motor),
            contaminant=self.contaminant_logit,
        )
        sd = row(
            ("probit_sd", probabilities),
            (np.inf, times),
            ("motor_sd", motor),
            contaminant=self.contaminant_logit_sd,
        )
        precision: Any = np.where(located, sd, self.effect_sd * np.array(structure.units)) ** -2.0
        mean = MeanPrior(
            location * located,
            precision,
            shape=row((0, probabilities), ("rate_shape", times), (0, motor)) * located,
            rate=row((0, probabilities), ("rate_rate", times), (0, motor)) * located,
        )
        shrink = np.where(located, 1, SLOPE_SCALE)
        scale_mean = shrink * np.abs(row(("scale_mean", process), ("motor_scale_mean", motor)))
        scale_sd = shrink * row(("scale_sd", process), ("motor_scale_sd", motor), contaminant=1)
        extra = row((self.extra_df, process), (self.motor_extra_df, motor), contaminant=1)
        covariance = CovariancePrior(
            scale_mean[: persons.size],
            scale_sd[: persons.size],
            extra[: persons.size] + np.repeat(persons.blocks, persons.blocks),
        )
        scalars: Any = np.array([self.variance_df, self.omega_shape, self.omega_rate])
        items = self.items(structure.items.blocks, structure.items.units)
        return PriorArrays(PopulationPrior(mean, covariance), items, self.contaminant, *scalars)

    def words(self, structure: Structure) -> str:
        def law(name: str, *settings: str) -> str:
            def shown(setting: str) -> str:
                value = getattr(self, setting)
                if not isinstance(value, Mapping):
                    return f"{value:.3g}"
                own = [f"{v:.3g} for {key}" for key, v in value.items() if key != "*"]
                return f"[{', '.join(own)}, else {value.get('*', getattr(Priors, setting)):.3g}]"

            return f"{name}({', '.join(map(shown, settings))})"

        text = (
            "Priors (in seconds; normals with their SD, gammas with shape and rate) were "
            f"{law('Normal', 'probit_mean', 'probit_sd')} for population probits. Person effects "
            f"had a scaled inverse-Wishart prior (dimension + {self.extra_df:g} degrees of "
            f"freedom, scales {law('Normal', 'scale_mean', 'scale_sd')})."
        )
        if structure.times:
            text += (
                f" Population process rates were {law('Gamma', 'rate_shape', 'rate_rate')} and "
                f"motor means {law('Normal', 'motor_mean', 'motor_sd')}, with person effects of "
                f"their own (dimension + {self.motor_extra_df:g} degrees of freedom, scales "
                f"{law('Normal', 'motor_scale_mean', 'motor_scale_sd')}). People's motor variances "
                f"were scaled inverse chi-squared with {self.variance_df:g} degrees of freedom and "
                f"a {law('Gamma', 'omega_shape', 'omega_rate')} scale."
            )
        if structure.with_formula:
            text += f" Standardised effects of covariates were Normal(0, {self.effect_sd:g})."
        return text + self._shared_words(bool(structure.items.size), structure.contaminants)
