"""What the priors of both families share: settings by name, and their checks."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logit

from rtmpt_jax.data.trials import Trials
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.hierarchy.contaminants import Contaminant
from rtmpt_jax.hierarchy.covariance import CovariancePrior

PerParameter = float | Mapping[str, float]
PriorChoice = Mapping[str, Any] | str | None
"""Settings by name, perhaps with a ``preset`` among them, or just the preset's name."""
_TIMES = ("time_low", "time_high", "motor_mean", "contaminant_time")
_MOST_TYPICAL_TIMES = 200  # a setting beyond so many median response times must be in ms
SLOPE_SCALE = 0.3  # of people's effects on a slope, relative to those on an intercept


@dataclass(frozen=True, kw_only=True)
class SharedPriors:
    item_scale_mean: float = 0.0
    """Item effects are scaled by xi, which is Normal(item_scale_mean, item_scale_sd)."""
    item_scale_sd: float = 0.5
    item_extra_df: float = 1.0
    """Their inverse Wishart has this many more degrees of freedom than dimensions."""
    contaminant_rate: float = 0.02
    """The logit of the typical rate of contaminants is normal about the logit of this,"""
    contaminant_logit_sd: float = 1.5
    contaminant_time: float = 1.0
    """and their times are log-normal, with this median"""
    contaminant_log_sd: float = 2.0

    PAPER: ClassVar[Mapping[str, float]] = {}
    """Where the preset "paper" departs from the defaults."""
    ALONE: ClassVar[Mapping[str, float]] = {"scale_mean": 0.0, "scale_sd": 1e-3}
    """Settings under which a person does not differ from the population."""

    def __post_init__(self) -> None:
        for field in fields(self):
            given, name = getattr(self, field.name), field.name
            if given is None and field.default is None:
                continue
            keyed = isinstance(given, Mapping) and field.type is not float
            for value in given.values() if keyed else [given]:
                if not isinstance(value, Real) or not math.isfinite(value):
                    raise InputError(f"The prior setting {name} needs a number: {value!r}.")
                if value <= 0 and not name.endswith(("_mean", "_low")):
                    raise InputError(f"The prior setting {name} must be positive: {value}.")
            plain = {k: float(v) for k, v in given.items()} if keyed else float(given)
            object.__setattr__(self, name, plain)
        if self.contaminant_rate >= 1:
            raise InputError("The prior setting contaminant_rate must be below 1.")

    @classmethod
    def stated(cls, given: "Self | PriorChoice") -> dict[str, Any]:
        """The settings that were chosen, by name or through a preset."""
        if isinstance(given, cls):
            return {name: x for name, x in asdict(given).items() if x != getattr(cls, name)}
        if not isinstance(given, Mapping | str | None):
            raise InputError(
                f"The priors must be {cls.__name__}, a mapping of its settings, or 'paper'."
            )
        settings = {"preset": given} if isinstance(given, str) else dict(given or {})
        preset = settings.pop("preset", "default")
        if preset not in ("default", "paper"):
            raise InputError(f"The preset of priors is 'default' or 'paper', not {preset!r}.")
        known = [field.name for field in fields(cls)]
        if unknown := set(settings) - set(known):
            raise InputError(f"There is no prior setting '{min(unknown)}': {listing(known, 30)}.")
        return cls._laid_over(cls.PAPER if preset == "paper" else {}, settings)

    @classmethod
    def _laid_over(cls, base: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
        """A setting by parameter takes the value in ``base`` for the parameters that it omits."""
        other = {name: x for name, x in base.items() if x != getattr(cls, name)}
        return other | {
            name: {"*": other[name], **x} if isinstance(x, Mapping) and name in other else x
            for name, x in settings.items()
        }

    @classmethod
    def of(cls, given: "Self | PriorChoice", defaults: Mapping[str, Any] | None = None) -> Self:
        """``defaults`` stand in for today's, in work that began under others."""
        return cls(**cls._laid_over(defaults or {}, cls.stated(given)))

    def _require_seconds(self, trials: Trials) -> None:
        typical = trials.table["rt"].median() if "rt" in trials.table else math.inf
        for name, given in self.stated(self).items():
            values = given.values() if isinstance(given, Mapping) else [given]
            if name in _TIMES and max(values, default=0) > _MOST_TYPICAL_TIMES * typical:
                raise InputError(
                    f"The prior setting {name} is {max(values):g}, but priors are in seconds, and "
                    f"the median response takes {typical:.3g} s."
                )

    def suited_to(self, trials: Trials) -> tuple[Trials, Self]:
        """One person says nothing about how people differ, so by default is the population."""
        self._require_seconds(trials)
        if trials.table["person"].nunique() > 1:
            return trials, self
        if set(self.stated(self)) & set(self.ALONE):
            note = (
                "There is only one person, so how far the population lies from them is the "
                "prior's guess. Report their own values: persons.csv or `fit.summary('person')`."
            )
            return replace(trials, notes=(*trials.notes, note)), self
        note = (
            "There is only one person, so the estimates are theirs and not a population's. SDs "
            "and correlations across people cannot be estimated, and the SDs are held near 0."
        )
        return replace(trials, notes=(*trials.notes, note)), replace(self, **self.ALONE)

    def described(self) -> dict[str, Any]:
        """As JSON values that mean the same whatever the defaults."""
        settings = asdict(self)
        for name, given in settings.items():
            if isinstance(given, Mapping) and (default := getattr(type(self), name)) is not None:
                settings[name] = {"*": default, **given}
        return settings

    @property
    def contaminant(self) -> Contaminant:
        parts: Any = np.log(self.contaminant_time), np.float64(self.contaminant_log_sd)
        return Contaminant(*parts)

    @property
    def contaminant_logit(self) -> float:
        return float(logit(self.contaminant_rate))

    def items(self, blocks: Sequence[int], units: Sequence[float]) -> CovariancePrior:
        df = np.repeat(blocks, blocks) + self.item_extra_df if len(blocks) else np.empty(0)
        scales = np.outer([abs(self.item_scale_mean), self.item_scale_sd], units)
        parts: Any = *scales, df
        return CovariancePrior(*parts)

    def _shared_words(self, items: bool, contaminants: bool) -> str:
        item = (
            f" Item effects had a scaled inverse-Wishart prior (dimension + {self.item_extra_df:g} "
            f"degrees of freedom, scales Normal({self.item_scale_mean:g}, {self.item_scale_sd:g}))."
        )
        contaminant = (
            f" Contaminant times were log-normal (median {self.contaminant_time:g} s, log SD "
            f"{self.contaminant_log_sd:g}), and the mean logit of people's contaminant rates was "
            f"Normal({self.contaminant_logit:.3g}, {self.contaminant_logit_sd:g})."
        )
        return item * items + contaminant * contaminants


def per_parameter(
    given: PerParameter,
    names: Sequence[str],
    setting: str,
    default: float | None,
    canonical: Callable[[str], str] = str,
) -> np.ndarray:
    """One value for each of ``names``. ``canonical`` resolves the names of tied parameters."""
    if not isinstance(given, Mapping):
        return np.full(len(names), float(given))
    values: dict[str, float] = {}
    for key, value in given.items():
        name = key if key in names else canonical(key)
        if name not in names and key != "*":
            raise InputError(f"{setting} has no parameter '{key}'; it has {listing(names, 30)}.")
        if values.setdefault(name, value) != value:
            raise InputError(f"{setting} gives two values for '{name}' under its equal names.")
    chosen = [values.get(name, values.get("*", default)) for name in names]
    if missing := [name for name, value in zip(names, chosen, strict=True) if value is None]:
        raise InputError(f"{setting} lacks a value for {listing(missing, 30)}.")
    return np.array(chosen, float)
