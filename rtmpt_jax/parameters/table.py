"""The parameter table: every parameter of one model, under each of its names."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from rtmpt_jax.parameters.declaration import Derivation, Parameter

INTERCEPT = "Intercept"


class Entry(NamedTuple):
    parameter: Parameter
    name: str
    """In the summary, such as ``do``."""
    key: str
    """In restrictions, formulas, priors, truths and contrasts, such as ``do+``."""
    meaning: str | float
    """The key of the estimated entry that stands for it, or its fixed value."""

    @classmethod
    def of(cls, parameter: Parameter, name: str | None = None) -> "Entry":
        """Of a process or a response with this name, or else of the person."""
        name = parameter.name if name is None else name
        key = parameter.key.format(name)
        return cls(parameter, name, key, key)

    def coefficient(self, term: str) -> str:
        """The label of one of its formula's terms."""
        return term if self.parameter.is_outcome else f"{self.key}: {term}"

    def effect(self, term: str) -> str:
        """The label of a term in its formula's brackets."""
        is_level = term == INTERCEPT and not self.parameter.is_outcome
        return self.key if is_level else self.coefficient(term)


class Derived(NamedTuple):
    derivation: Derivation
    name: str
    sources: tuple[str, ...]
    """Their keys."""


@dataclass(frozen=True)
class ParameterTable:
    entries: tuple[Entry, ...]
    """In the order of the summary."""
    left_out: tuple[Entry, ...] = ()
    """Of a fit that does without them. Formulas and priors for these are passed over."""
    derived: tuple[Derived, ...] = ()

    @cached_property
    def estimated(self) -> tuple[Entry, ...]:
        return tuple(entry for entry in self.entries if entry.key == entry.meaning)

    @property
    def declared(self) -> list[Parameter]:
        return list(dict.fromkeys(entry.parameter for entry in self.entries))

    def keys(self, *parameters: Parameter) -> tuple[str, ...]:
        """Of the estimated entries of these kinds."""
        return tuple(entry.key for entry in self.estimated if entry.parameter in parameters)

    def of(self, parameter: Parameter) -> tuple[Entry, ...]:
        return tuple(entry for entry in self.entries if entry.parameter == parameter)

    def only(self, parameter: Parameter) -> "ParameterTable":
        kept = self.of(parameter)
        return ParameterTable(kept, tuple(entry for entry in self.entries if entry not in kept))

    def plus(self, entries: Iterable[Entry]) -> "ParameterTable":
        return replace(self, entries=(*self.entries, *entries))

    def derived_as(self, parameter: Parameter) -> list[Derived]:
        return [x for x in self.derived if x.derivation.reported_as == parameter]

    @property
    def derivations(self) -> tuple[Derivation, ...]:
        return tuple(dict.fromkeys(x.derivation for x in self.derived))

    @cached_property
    def meaning(self) -> dict[str, str | float]:
        return {entry.key: entry.meaning for entry in (*self.entries, *self.left_out)}

    def canonical(self, key: str) -> str:
        """A key such as ``do+[weak]`` or ``do: x``, under the name that stands for its equals."""
        names = [name for name in self.meaning if f"{key}:".startswith((f"{name}[", f"{name}:"))]
        name = max(names, key=len, default=key)
        meant = self.meaning.get(name)
        return meant + key[len(name) :] if isinstance(meant, str) else key
