"""A tree model: its paths as written, its responses and its restrictions."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.files import PathLike, read_text
from rtmpt_jax.trees.builtin import BUILTIN
from rtmpt_jax.trees.formats import Category, Parsed, Path, parse
from rtmpt_jax.trees.restrictions import is_time, listed, resolve

MAX_BYTES = 1_000_000
SIGNS = {"probability": "", "time_minus": "-", "time_plus": "+"}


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
        """Read EQN or MDL text."""
        return cls(text.removeprefix("\ufeff"))

    @classmethod
    def from_file(cls, path: PathLike) -> "Model":
        """Read an EQN or MDL file, whatever its ending."""
        text = read_text(path, MAX_BYTES)
        try:
            return cls(text)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def builtin(cls, name: str) -> "Model":
        """A model that ships with the package, such as ``"detect_guess"``."""
        if name not in BUILTIN:
            raise InputError(f"There is no built-in model '{name}'. Try {listing(BUILTIN, 20)}.")
        return cls(BUILTIN[name])

    def restrict(self, *restrictions: PathLike | Iterable[PathLike]) -> "Model":
        """This model with restrictions like ``"do = dn"``, ``"g = 0.5"`` or ``"g+ = g- = 0"``.

        Lists of them will do too, and a file or a text with one on each line.
        """
        return replace(self, restrictions=(*self.restrictions, *listed(restrictions)))

    def with_responses(self, responses: Mapping[Any, str] | str) -> "Model":
        """This model with other motor times.

        Keys are category labels or (tree, category) pairs. One string gives all categories the
        same motor time.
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
        own = {Category(tree, name): response for tree, name, response in self.response_map}
        return own or self._parsed.responses

    @cached_property
    def responses(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.response_of.values())))

    @cached_property
    def meaning(self) -> dict[str, str | float]:
        """For each probability and time, its fixed value or the parameter that stands for it."""
        names = [process + sign for sign in SIGNS.values() for process in self.processes]
        return resolve(names, [*self._parsed.restrictions, *self.restrictions])

    @cached_property
    def free_probabilities(self) -> tuple[str, ...]:
        return tuple(n for n, meant in self.meaning.items() if n == meant and not is_time(n))

    @cached_property
    def free_times(self) -> tuple[str, ...]:
        return tuple(n for n, meant in self.meaning.items() if n == meant and is_time(n))

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The labels of what is estimated for each person: probabilities, times, motor times."""
        motor = tuple(f"motor[{response}]" for response in self.responses)
        return self.free_probabilities + self.free_times + motor

    @cached_property
    def quantities(self) -> tuple[str, ...]:
        """What kind of value each of `parameters` is."""
        times = ["time_plus" if name.endswith("+") else "time_minus" for name in self.free_times]
        motor = ["motor_time"] * len(self.responses)
        return (*["probability"] * len(self.free_probabilities), *times, *motor)

    @property
    def restricted(self) -> list[str]:
        """The restrictions as they were understood, those in the text included."""
        return [f"{name} = {meant}" for name, meant in self.meaning.items() if name != meant]

    def canonical(self, key: str) -> str:
        """A key such as ``do+[weak]`` or ``do: x``, under the name that stands for its equals."""
        name = re.split(r"[\[:]", key)[0]
        meant = self.meaning.get(name)
        return meant + key[len(name) :] if isinstance(meant, str) else key

    def parameters_in(self, tree: str) -> set[str]:
        edges = [edge for path in self.paths if path.tree == tree for edge in path.edges]
        meant = {self.meaning[name] for edge in edges for name in (edge.process, edge.time)}
        motor = {f"motor[{self.response_of[c]}]" for c in self.categories if c.tree == tree}
        return {name for name in meant if isinstance(name, str)} | motor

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
