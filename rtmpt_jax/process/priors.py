"""The priors of an RT-MPT model, by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaincinv

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.hierarchy.covariance import CovariancePrior
from rtmpt_jax.hierarchy.population import MeanPrior, PopulationPrior
from rtmpt_jax.hierarchy.settings import SLOPE_SCALE, PerParameter, SharedPriors, per_parameter
from rtmpt_jax.process.arrays import PriorArrays, Structure
from rtmpt_jax.trees.model import Model

_FLAT_REACH = gammaincinv(0.25, 0.95) ** 0.25  # exp(-x^4) has 95% of its mass within this of 0


@dataclass(frozen=True, kw_only=True)
class Priors(SharedPriors):
    """Priors in seconds. ``priors="paper"`` gives those of the R package ``rtmpt`` instead.

    A `PerParameter` setting is one number, or a mapping such as ``{"g+": 0.05}`` in which the key
    ``"*"`` stands for all others. Motor settings are keyed by response.
    """

    probit_mean: PerParameter = 0.0
    """A population probability's probit is Normal(probit_mean, probit_sd)."""
    probit_sd: PerParameter = 1.0
    time_low: PerParameter = 0.006
    """A population's process time lies from time_low to time_high with probability .95. Its log
    has a flat-topped density, exp(-x^4) when standardised,"""
    time_high: PerParameter = 2.5
    rate_shape: PerParameter | None = None
    """unless either of these two is given for it. Then one over the time is Gamma(rate_shape,
    rate_rate), and the other of the two is by default the paper's."""
    rate_rate: PerParameter | None = None
    motor_mean: PerParameter = 0.5
    """A population motor mean is Normal(motor_mean, motor_sd)."""
    motor_sd: PerParameter = 1.0
    scale_mean: PerParameter = 1.0
    """Effects on probits and log rates are scaled by xi, which is Normal(scale_mean, scale_sd)."""
    scale_sd: PerParameter = 1.0
    extra_df: float = 1.0
    """Their inverse Wishart has this many more degrees of freedom than dimensions."""
    motor_scale_mean: PerParameter = 0.0
    """The same three for the effects on motor means."""
    motor_scale_sd: PerParameter = 0.3
    motor_extra_df: float = 1.0
    variance_df: float = 2.0
    """A person's motor variance is scaled inverse chi-squared(variance_df, omega^2)."""
    omega_shape: float = 0.5
    """omega^2 is Gamma(omega_shape, omega_rate)."""
    omega_rate: float = 5.0
    effect_sd: float = 0.5
    """A formula's standardised effects are Normal(0, effect_sd), and a fifth of that on motor
    times in seconds."""

    PAPER: ClassVar[Mapping[str, float]] = {
        "rate_shape": 1.0,
        "rate_rate": 0.1,
        "motor_mean": 0.0,
        "motor_sd": 10**0.5,
        "motor_scale_mean": 1.0,
        "motor_scale_sd": 1.0,
        "omega_shape": 0.0025,
        "omega_rate": 0.5,
    }
    ALONE: ClassVar[Mapping[str, float]] = {
        **SharedPriors.ALONE,
        "motor_scale_mean": 0.0,
        "motor_scale_sd": 1e-4,
        "variance_df": 1000.0,
    }

    def _each(self, setting: str, names: Sequence[str], model: Model) -> np.ndarray:
        """A setting's value for each of these parameters, and NaN where it has none."""
        given, default = getattr(self, setting), getattr(Priors, setting)
        default = np.nan if default is None else default
        given = default if given is None else given
        return per_parameter(given, names, setting, default, model.canonical)

    def _log_rates(self, model: Model) -> MeanPrior:
        times = model.free_times
        low, high, shape, rate = (
            self._each(setting, times, model)
            for setting in ("time_low", "time_high", "rate_shape", "rate_rate")
        )
        if not ((low > 0) & (low < high)).all():
            raise InputError(
                "The prior's time_low must lie between 0 and time_high. They are in seconds, and "
                f"by default {Priors.time_low} and {Priors.time_high}."
            )
        is_gamma = np.isfinite(shape) | np.isfinite(rate)
        has_range = (low != Priors.time_low) | (high != Priors.time_high)
        if twice := list(np.array(times)[is_gamma & has_range]):
            raise InputError(
                f"There are two priors for {listing(twice)}: time_low or time_high, and "
                "rate_shape, rate_rate or the preset 'paper'. Give only one."
            )
        parts: Any = (
            ~is_gamma * -np.log(low * high) / 2,
            np.zeros(len(times)),
            is_gamma * np.nan_to_num(shape, nan=self.PAPER["rate_shape"]),
            is_gamma * np.nan_to_num(rate, nan=self.PAPER["rate_rate"]),
            ~is_gamma * (2 * _FLAT_REACH / np.log(high / low)) ** 4,
        )
        return MeanPrior(*parts)

    def arrays(self, structure: Structure) -> PriorArrays:
        model, persons = structure.model, structure.persons
        probabilities, times, motor = model.free_probabilities, model.free_times, model.responses
        process = probabilities + times
        parameter, _, located = np.array(structure.coefficients).T

        def row(*parts: tuple[str | float, Sequence[str]], contaminant: float = 0.0) -> Any:
            """A value for each coefficient, from those of its parameter."""
            values = [
                self._each(what, names, model) if isinstance(what, str) else [what] * len(names)
                for what, names in parts
            ]
            return np.concatenate([*values, [contaminant]])[parameter]

        def normal(mean: Any, sd: Any) -> np.ndarray:
            return np.array([mean, sd**-2.0, 0 * sd, 0 * sd, 0 * sd])

        by_parameter = np.column_stack(
            [
                normal(
                    *(self._each(s, probabilities, model) for s in ("probit_mean", "probit_sd"))
                ),
                self._log_rates(model),
                normal(*(self._each(s, motor, model) for s in ("motor_mean", "motor_sd"))),
                normal(self.contaminant_logit, self.contaminant_logit_sd),
            ]
        )
        effect_sd = self.effect_sd * np.array(structure.units)
        mean = MeanPrior(
            *np.where(located, by_parameter[:, parameter], normal(0 * effect_sd, effect_sd))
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

    def _words_on_times(self, model: Model) -> str:
        laws: dict[str, list[str]] = {}
        prior = self._log_rates(model)
        lows, highs = (self._each(s, model.free_times, model) for s in ("time_low", "time_high"))
        for name, shape, rate, low, high in zip(
            model.free_times, prior.shape, prior.rate, lows, highs, strict=True
        ):
            law = (
                f"a Gamma({shape:.3g}, {rate:.3g}) prior on their rates"
                if shape
                else "a generalised normal prior of power 4 on their logs, with 95% of its mass "
                f"from {low:.3g} to {high:.3g}"
            )
            laws.setdefault(law, []).append(name)
        return "".join(
            f" Population process times{f' ({listing(names, 200)})' * (len(laws) > 1)} had {law}."
            for law, names in laws.items()
        )

    def words(self, structure: Structure) -> str:
        def law(name: str, *settings: str) -> str:
            def shown(setting: str) -> str:
                value = self.described()[setting]
                if not isinstance(value, Mapping):
                    return f"{value:.3g}"
                own = [f"{v:.3g} for {key}" for key, v in value.items() if key != "*"]
                return f"[{', '.join(own)}, else {value['*']:.3g}]"

            return f"{name}({', '.join(map(shown, settings))})"

        text = (
            "Priors (in seconds; normals with their SD, gammas with shape and rate) were "
            f"{law('Normal', 'probit_mean', 'probit_sd')} for population probits. Person effects "
            f"had a scaled inverse-Wishart prior (dimension + {self.extra_df:g} degrees of "
            f"freedom, scales {law('Normal', 'scale_mean', 'scale_sd')})."
        )
        if structure.times:
            text += (
                f"{self._words_on_times(structure.model)} Population motor means were "
                f"{law('Normal', 'motor_mean', 'motor_sd')}, with person effects of "
                f"their own (dimension + {self.motor_extra_df:g} degrees of freedom, scales "
                f"{law('Normal', 'motor_scale_mean', 'motor_scale_sd')}). People's motor variances "
                f"were scaled inverse chi-squared with {self.variance_df:g} degrees of freedom and "
                f"a {law('Gamma', 'omega_shape', 'omega_rate')} scale."
            )
        if structure.with_formula:
            text += f" Standardised effects of covariates were Normal(0, {self.effect_sd:g})."
        return text + self._shared_words(bool(structure.items.size), structure.contaminants)
