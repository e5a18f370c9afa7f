"""The numbers that users can set in a prior: their declarations, values and checks."""

import math
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from rtmpt_jax.errors import InputError, listing

PerParameter = float | Mapping[str, float]
"""One number, or a mapping such as ``{"g+": 0.05}`` in which ``"*"`` stands for all others."""
_MOST_TYPICAL_TIMES = 200  # a setting beyond so many median response times must be in ms


@dataclass(frozen=True)
class Setting:
    name: str
    default: float | None
    meaning: str
    signed: bool = False
    """Whether it may be 0 or less."""
    below: float = math.inf
    by_parameter: bool = False
    is_time: bool = False
    paper: float | None = None
    """Its value under the preset "paper", where that differs."""
    alone: float | None = None
    """The value under which a person does not differ from the population."""
    factor: float = 1.0

    def times(self, factor: float) -> "Setting":
        """The same setting, for a parameter that takes this multiple of its value."""
        return replace(self, factor=factor)

    def checked(self, given: Any) -> PerParameter | None:
        if given is None and self.default is None:
            return None
        if isinstance(given, Mapping) and self.by_parameter:
            rest = {} if self.default is None else {"*": self.default}
            return rest | {key: self._number(value) for key, value in given.items()}
        return self._number(given)

    def _number(self, value: Any) -> float:
        if not isinstance(value, Real) or not math.isfinite(value):
            raise InputError(f"The prior setting {self.name} needs a number: {value!r}.")
        if float(value) <= 0 and not self.signed:
            raise InputError(f"The prior setting {self.name} must be positive: {value}.")
        if float(value) >= self.below:
            unit = " seconds" if self.is_time else ""
            raise InputError(f"The prior setting {self.name} must be below {self.below:g}{unit}.")
        return float(value)


Lookup = Callable[[Setting | float], float]
"""A setting's value for one parameter, or NaN if it has none. A plain number stands for itself."""
PriorChoice: TypeAlias = "PriorSettings | Mapping[str, Any] | str | None"
"""Settings by name, perhaps with a ``preset`` among them, or just the preset's name."""


def by_name(settings: Iterable[Setting]) -> dict[str, Setting]:
    return {setting.name: setting for setting in settings}


def documented(declared: Mapping[str, Setting]) -> str:
    """The arguments' section of a docstring."""
    lines = [f"{name}: {s.meaning} By default {s.default}." for name, s in declared.items()]
    return "\n    Args:\n" + "\n".join(
        textwrap.fill(line, 100, initial_indent=" " * 8, subsequent_indent=" " * 12)
        for line in lines
    )


class PriorSettings:
    """A value for each setting that a kind of model declares. Each is an attribute too."""

    def __init__(self, declared: Mapping[str, Setting], stated: Mapping[str, Any]) -> None:
        if unknown := set(stated) - set(declared):
            raise InputError(
                f"There is no prior setting '{min(unknown)}': {listing(declared, 40)}."
            )
        self.declared, self._given = declared, dict(stated)
        self.values = {
            name: setting.checked(stated.get(name, setting.default))
            for name, setting in declared.items()
        }

    @staticmethod
    def of(
        declared: Mapping[str, Setting],
        given: PriorChoice,
        defaults: Mapping[str, Any] | None = None,
    ) -> "PriorSettings":
        """``defaults`` stand in for today's, in work that began under others."""
        if isinstance(given, PriorSettings):
            given = given._given
        if not isinstance(given, Mapping | str | None):
            raise InputError("The priors must be Priors, a mapping of their settings, or 'paper'.")
        stated: dict[str, Any] = {"preset": given} if isinstance(given, str) else dict(given or {})
        preset, base = (
            stated.pop("preset", "default"),
            {name: value for name, value in (defaults or {}).items() if name in declared},
        )
        if preset not in ("default", "paper"):
            raise InputError(f"The preset of priors is 'default' or 'paper', not {preset!r}.")
        if preset == "paper":
            base |= paper_values(declared)
        for name, value in stated.items():
            if isinstance(value, Mapping) and base.get(name) is not None:
                stated[name] = {"*": base[name], **value}
        return PriorSettings(declared, base | stated)

    @property
    def stated(self) -> dict[str, Any]:
        """The values that are not the default."""
        return departures(self.values, {name: s.default for name, s in self.declared.items()})

    def number(self, name: str) -> float:
        """Of a setting that is one number for the whole model."""
        value = self.values[name]
        assert isinstance(value, float)
        return value

    def __getattr__(self, name: str) -> PerParameter | None:
        try:
            return vars(self)["values"][name]
        except KeyError:
            raise AttributeError(f"There is no prior setting '{name}'.") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PriorSettings) and self.stated == other.stated

    def __repr__(self) -> str:
        return f"Priors({', '.join(f'{name}={x!r}' for name, x in self.stated.items())})"

    def require_seconds(self, typical_time: float) -> None:
        for name, given in self.stated.items():
            values = given.values() if isinstance(given, Mapping) else [given]
            is_time = self.declared[name].is_time
            if is_time and max(values, default=0) > _MOST_TYPICAL_TIMES * typical_time:
                raise InputError(
                    f"The prior setting {name} is {max(values):g}, but priors are in seconds, and "
                    f"the median response takes {typical_time:.3g} s."
                )

    def for_one_person(self) -> "PriorSettings | None":
        """With the population held at the person, unless the user has said how people differ."""
        alone = {name: s.alone for name, s in self.declared.items() if s.alone is not None}
        if set(self.stated) & set(alone):
            return None
        return PriorSettings(self.declared, self.values | alone)


def paper_values(declared: Mapping[str, Setting]) -> dict[str, float]:
    return {name: s.paper for name, s in declared.items() if s.paper is not None}


def departures(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The values that are not the default. A setting that is added later is not among them."""
    found = {}
    for name, value in values.items():
        default = defaults.get(name)
        if isinstance(value, Mapping):
            value = {key: x for key, x in value.items() if (key, x) != ("*", default)}
        if value != default:
            found[name] = value
    return found


def per_parameter(
    given: PerParameter,
    names: Sequence[str],
    setting: str,
    default: float,
    canonical: Callable[[str], str] = str,
) -> np.ndarray:
    """One value for each of ``names``. ``canonical`` resolves a parameter's other names."""
    if not isinstance(given, Mapping):
        return np.full(len(names), float(given))
    values: dict[str, float] = {}
    for key, value in given.items():
        name = key if key in names else canonical(key)
        if name not in names and key != "*":
            known = listing(names, 30) or "none"
            raise InputError(f"{setting} has no parameter '{key}'; it has {known}.")
        if values.setdefault(name, value) != value:
            raise InputError(f"{setting} gives two values for '{name}' under its equal names.")
    return np.array([values.get(name, values.get("*", default)) for name in names], float)
