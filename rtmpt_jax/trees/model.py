"""A tree model: its paths as written, its responses and its restrictions."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.files import PathLike, read_text
from rtmpt_jax.parameters.table import Entry, ParameterTable
from rtmpt_jax.times import exponential
from rtmpt_jax.times.normal_motor import MOTOR_SD, MOTOR_TIME
from rtmpt_jax.trees.builtin import BUILTIN
from rtmpt_jax.trees.formats import Category, Parsed, Path, parse
from rtmpt_jax.trees.restrictions import listed, restricted

MAX_BYTES = 1_000_000


@dataclass(frozen=True, repr=False)
class Model:
    """An RT-MPT model. Make one with `from_file`, `from_text` or `builtin`."""

    text: str
    restrictions: tuple[str, ...] = ()
    response_map: tuple[tuple[str, str, str], ...] = ()
    """(tree, category, response), in place of the responses in the text."""

    def __post_init__(self) -> None:
        if len(self.text) > MAX_BYTES:
            raise InputError(f"The model is larger than the limit of {MAX_BYTES / 1e6:g} MB.")
        _ = self.meaning  # bad text and bad restrictions fail now

    @classmethod
    def from_text(cls, text: str) -> "Model":
        """Read a model.

        Args:
            text: Its equations, as in an EQN or MDL file.
        """
        return cls(text.removeprefix("\ufeff"))

    @classmethod
    def from_file(cls, path: PathLike) -> "Model":
        """Read a model.

        Args:
            path: An EQN or MDL file, whatever its ending.
        """
        text = read_text(path, MAX_BYTES)
        try:
            return cls(text)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def builtin(cls, name: str) -> "Model":
        """A model that ships with the package.

        Args:
            name: Such as ``"detect_guess"``.
        """
        if name not in BUILTIN:
            raise InputError(f"There is no built-in model '{name}'. Try {listing(BUILTIN, 20)}.")
        return cls(BUILTIN[name])

    def restrict(self, *restrictions: PathLike | Iterable[PathLike]) -> "Model":
        """This model with further restrictions.

        Args:
            restrictions: Like ``"do = dn"``, ``"g = 0.5"`` or ``"g+ = g- = 0"``. Lists of them will
                do too, and a file or a text with one on each line.
        """
        return replace(self, restrictions=(*self.restrictions, *listed(restrictions)))

    def with_responses(self, responses: Mapping[Any, str] | str) -> "Model":
        """This model with other motor times.

        Args:
            responses: Each category's response, by its label or as (tree, category). One string
                gives all categories the same motor time.
        """
        given = {
            tuple(map(str, key)) if isinstance(key, tuple) else str(key): response
            for key, response in (
                dict.fromkeys(self.categories, responses)
                if isinstance(responses, str)
                else responses
            ).items()
        }
        chosen = {c: given.get(c, given.get(c.name)) for c in self.categories}
        if missing := [f"{c.tree}/{c.name}" for c, response in chosen.items() if response is None]:
            raise InputError(f"No response was given for {listing(missing)}.")
        return replace(self, response_map=tuple((*c, str(r)) for c, r in chosen.items()))

    @cached_property
    def _parsed(self) -> Parsed:
        return parse(self.text)

    @property
    def numbered(self) -> bool:
        """Whether trees and categories are known by their position (MDL) and not by labels."""
        return self._parsed.numbered

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(self._parsed.paths)

    @cached_property
    def trees(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(path.tree for path in self.paths))

    @cached_property
    def categories(self) -> tuple[Category, ...]:
        place = {tree: i for i, tree in enumerate(self.trees)}
        return tuple(sorted(self._parsed.categories, key=lambda c: place[c.tree]))

    def paths_to(self, category: Category) -> list[Path]:
        return self._parsed.categories[category]

    @cached_property
    def possible_paths(self) -> tuple[Path, ...]:
        """Those that no constant, and no probability fixed to 0 or 1, rules out."""
        return tuple(
            path
            for path in self.paths
            if path.constant > 0
            and all(self.meaning[edge.process] != float(not edge.plus) for edge in path.edges)
        )

    @cached_property
    def processes(self) -> tuple[str, ...]:
        return tuple(sorted({edge.process for path in self.paths for edge in path.edges}))

    @cached_property
    def response_of(self) -> dict[Category, str]:
        assigned = {Category(tree, name): response for tree, name, response in self.response_map}
        return assigned or self._parsed.responses

    @cached_property
    def responses(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.response_of.values())))

    @cached_property
    def table(self) -> ParameterTable:
        """What the process times and the motor times declare, under the restrictions."""
        of_processes = [
            Entry.of(parameter, process)
            for parameter in exponential.PARAMETERS
            for process in self.processes
        ]
        motor = [Entry.of(MOTOR_TIME, response) for response in self.responses]
        restrictions = [*self._parsed.restrictions, *self.restrictions]
        return ParameterTable((*restricted(of_processes, restrictions), *motor, Entry.of(MOTOR_SD)))

    @cached_property
    def meaning(self) -> dict[str, str | float]:
        """For each probability and time, its fixed value or the parameter that stands for it."""
        entries = self.table.entries
        return {e.key: e.meaning for e in entries if e.parameter.belongs_to == "process"}

    @cached_property
    def free_probabilities(self) -> tuple[str, ...]:
        return self.table.keys(exponential.PROBABILITY)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The labels of what is estimated for each person: probabilities, times, motor times."""
        return self.table.keys(*exponential.PARAMETERS, MOTOR_TIME)

    @property
    def restricted(self) -> list[str]:
        """The restrictions as they were understood, those in the text included."""
        return [f"{name} = {meant}" for name, meant in self.meaning.items() if name != meant]

    def motor_key(self, category: Category) -> str:
        return MOTOR_TIME.key.format(self.response_of[category])

    def trees_with(self, key: str) -> list[str]:
        """Those whose trials depend on an estimated parameter."""
        if key not in self.parameters:
            return list(self.trees)
        using = {c.tree for c in self.categories if self.motor_key(c) == key}
        for path in self.paths:
            if any(key in (self.meaning[e.process], self.meaning[e.time]) for e in path.edges):
                using.add(path.tree)
        return [tree for tree in self.trees if tree in using]

    def __repr__(self) -> str:
        lines = [f"RT-MPT model: {len(self.trees)} trees, {len(self.paths)} paths"]
        for category in self.categories:
            paths = map(str, self.paths_to(category))
            response = self.response_of[category]
            lines.append(f"  {category.tree} / {category.name} -> {response}: {' + '.join(paths)}")
        lines.append(f"Processes: {', '.join(self.processes)}")
        if self.restricted:
            lines.append(f"Restrictions: {', '.join(self.restricted)}")
        lines.append(f"Parameters per person: {', '.join(self.parameters)}, motor SD")
        return "\n".join(lines)


def as_model(given: Model | PathLike) -> Model:
    """A model, a model file, or the name of a built-in model."""
    if isinstance(given, Model):
        return given
    if isinstance(given, str) and given in BUILTIN and not os.path.isfile(given):
        return Model.builtin(given)
    return Model.from_file(given)
