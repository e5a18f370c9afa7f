"""A tree model: its paths as written, its responses and its restrictions."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

from rtmpt_jax.data.columns import natural_order
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.files import PathLike, read_text
from rtmpt_jax.parameters.table import Entry, ParameterTable
from rtmpt_jax.times import PROCESS_TIMES
from rtmpt_jax.times.motor import MOTOR_TIME, MOTOR_TIMES, MotorTimes
from rtmpt_jax.times.process import exponential
from rtmpt_jax.times.process.kind import ProcessTimes
from rtmpt_jax.trees.builtin import BUILTIN
from rtmpt_jax.trees.expressions import Edge
from rtmpt_jax.trees.formats import Category, Parsed, Path, parse
from rtmpt_jax.trees.restrictions import chain_of, is_inequality, listed, pruned, restricted

MAX_BYTES = 1_000_000
_NODE_NAMES = {p.name for kind in PROCESS_TIMES.values() for p in kind.parameters if "[" in p.key}
_OF_A_NODE = re.compile(rf"\b({'|'.join(sorted(_NODE_NAMES))})\s*\[")


@dataclass(frozen=True, repr=False)
class Model:
    """An RT-MPT model. Make one with `from_file`, `from_text` or `builtin`."""

    text: str
    restrictions: tuple[str, ...] = ()
    response_map: tuple[tuple[str, str, str], ...] = ()
    """(tree, category, response), in place of the responses in the text."""
    process_times: str = "exponential"
    motor_times: str = "normal"
    """A fit sets these two, by `with_times`."""

    def __post_init__(self) -> None:
        if len(self.text) > MAX_BYTES:
            raise InputError(f"The model is larger than the limit of {MAX_BYTES / 1e6:g} MB.")
        _ = self.table, list(map(chain_of, self.inequalities))  # bad text fails now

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
            restrictions: Like ``"do = dn"``, ``"g = 0.5"``, ``"g+ = g- = 0"``, ``"g1 < g2 < g3"``
                or, for other kinds of process time, ``"start[g] = 0.5"``. Lists of them will do
                too, and a file or a text with one on each line.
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

    def with_times(self, process_times: str, motor_times: str | None = None) -> "Model":
        """This model under some kinds of time.

        Args:
            process_times, motor_times: As in `fit`.
        """
        processes, motor = kinds_named(process_times, motor_times)
        if processes == "exponential" and self._of_nodes:
            raise InputError(
                f"Exponential process times have no parameter for '{self._of_nodes[0]}' to "
                "restrict. Choose the process times wald or diffusion."
            )
        return replace(self, process_times=processes, motor_times=motor)

    @property
    def kind(self) -> ProcessTimes:
        return PROCESS_TIMES[self.process_times]

    @property
    def motor(self) -> MotorTimes:
        return MOTOR_TIMES[self.motor_times]

    @property
    def stated_times(self) -> dict[str, str]:
        """The arguments of `with_times`, unless they are those of the paper's Option 1."""
        times = {"process_times": self.process_times, "motor_times": self.motor_times}
        return {} if tuple(times.values()) == (Model.process_times, Model.motor_times) else times

    @cached_property
    def _parsed(self) -> Parsed:
        return parse(self.text)

    @property
    def numbered(self) -> bool:
        """Whether trees and categories are known by their position (MDL) and not by labels."""
        return self._parsed.numbered

    @cached_property
    def paths(self) -> tuple[Path, ...]:
        """Without those that a probability of 0 or 1 rules out. A category that loses all its
        paths has the constant 0."""
        meaning, written = self._written.meaning, self._parsed.paths
        is_open = [all(meaning[e.process] != float(not e.plus) for e in x.edges) for x in written]
        kept = list(compress(written, is_open))
        closed = self._parsed.categories.keys() - {path[:2] for path in kept}
        zeros = {x[:2]: x._replace(edges=(), constant=0.0) for x in written if x[:2] in closed}
        return (*kept, *zeros.values())

    @property
    def is_pruned(self) -> bool:
        return self.paths != tuple(self._parsed.paths)

    @cached_property
    def trees(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(path.tree for path in self._parsed.paths))

    @cached_property
    def categories(self) -> tuple[Category, ...]:
        place = {tree: i for i, tree in enumerate(self.trees)}
        return tuple(sorted(self._parsed.categories, key=lambda c: place[c.tree]))

    @cached_property
    def _paths_to(self) -> dict[Category, list[Path]]:
        found: dict[Category, list[Path]] = {}
        for path in self.paths:
            found.setdefault(Category(path.tree, path.category), []).append(path)
        return found

    def paths_to(self, category: Category) -> list[Path]:
        return self._paths_to[category]

    @property
    def possible_paths(self) -> tuple[Path, ...]:
        return tuple(path for path in self.paths if path.constant > 0)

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

    @property
    def _equalities(self) -> list[str]:
        stated = [*self._parsed.restrictions, *self.restrictions]
        return [text for text in stated if not is_inequality(text)]

    @property
    def inequalities(self) -> list[str]:
        """They hold among the population's values, so they change the prior and not the table."""
        return list(filter(is_inequality, self.restrictions))

    @property
    def _of_nodes(self) -> list[str]:
        """The restrictions that wait for a kind of process time that has their parameters."""
        return list(filter(_OF_A_NODE.search, self._equalities))

    @cached_property
    def _written(self) -> ParameterTable:
        """The probabilities and the mean times of the text, under the other restrictions."""
        processes = sorted({edge.process for path in self._parsed.paths for edge in path.edges})
        entries = [Entry.of(x, process) for x in exponential.PARAMETERS for process in processes]
        stated = [text for text in self._equalities if not _OF_A_NODE.search(text)]
        return ParameterTable(restricted(entries, stated))

    @cached_property
    def _plain(self) -> ParameterTable:
        if not self.is_pruned:
            return self._written
        used = {key for path in self.paths for e in path.edges for key in (e.process, e.time)}
        return ParameterTable(pruned(self._written.entries, used))

    @cached_property
    def table(self) -> ParameterTable:
        """What the process times and the motor times declare, under the restrictions."""
        table = self.kind.table(self._plain)
        if self.process_times != "exponential":
            texts = [
                x for text in self._of_nodes for x in self.kind.spelled_out("".join(text.split()))
            ]
            table = replace(table, entries=restricted(table.entries, texts))
        motor = [Entry.of(self.motor.mean, response) for response in self.responses]
        return table.plus([*motor, *map(Entry.of, self.motor.others)])

    @property
    def meaning(self) -> dict[str, str | float]:
        """For each probability and time, its fixed value or the one that stands for it."""
        return self._plain.meaning

    @cached_property
    def free_probabilities(self) -> tuple[str, ...]:
        """Those that are parameters themselves."""
        return self.table.keys(exponential.PROBABILITY)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The labels of what is estimated for each person: probabilities, times, motor times."""
        return self.table.keys(exponential.PROBABILITY, *self.kind.parameters, self.motor.mean)

    @property
    def restricted(self) -> list[str]:
        """The restrictions as they were understood, those in the text included."""
        plain = [f"{key} = {meant}" for key, meant in self._written.meaning.items() if key != meant]
        of_nodes = [" = ".join("".join(text.split()).split("=")) for text in self._of_nodes]
        return [*plain, *of_nodes, *(" < ".join(chain_of(text)) for text in self.inequalities)]

    def is_timed(self, edge: Edge) -> bool:
        return isinstance(self.meaning[edge.time], str)

    def has_node(self, edge: Edge) -> bool:
        """Whether the parameters of its process time bear on it, by its time or its chance."""
        return self.is_timed(edge) or edge.process not in self.table.meaning

    def _depends_on(self, edge: Edge) -> list[str | float]:
        keys = self.kind.node_keys(*edge) if self.has_node(edge) else ()
        return [self.table.meaning.get(key, key) for key in (edge.process, *keys)]

    def motor_key(self, category: Category) -> str:
        return MOTOR_TIME.key.format(self.response_of[category])

    def trees_with(self, key: str) -> list[str]:
        """Those whose trials depend on an estimated parameter."""
        if key not in self.parameters:
            return list(self.trees)
        using = {c.tree for c in self.categories if self.motor_key(c) == key}
        for path in self.paths:
            if any(key in self._depends_on(edge) for edge in path.edges):
                using.add(path.tree)
        return [tree for tree in self.trees if tree in using]

    def __repr__(self) -> str:
        return self.described(natural_order)

    def described(self, order: Callable[[Iterable[str]], list[str]]) -> str:
        """With its processes in this order."""
        lines = [f"RT-MPT model: {len(self.trees)} trees, {len(self.paths)} paths"]
        for category in self.categories:
            paths = map(str, self.paths_to(category))
            response = self.response_of[category]
            lines.append(f"  {category.tree} / {category.name} -> {response}: {' + '.join(paths)}")
        lines.append(f"Processes: {', '.join(order(self.processes))}")
        if self.restricted:
            lines.append(f"Restrictions: {', '.join(self.restricted)}")
        if self.stated_times:
            lines.append(f"Times: {self.process_times} processes, {self.motor_times} motor")
        others = [parameter.noun for parameter in self.motor.others]
        keys = []
        for parameter in (exponential.PROBABILITY, *self.kind.parameters, self.motor.mean):
            named = {x.name: x.key for x in self.table.estimated if x.parameter == parameter}
            keys += [named[name] for name in order(named)]
        lines.append(f"Parameters per person: {', '.join([*keys, *others])}")
        return "\n".join(lines)


def kinds_named(process_times: str, motor_times: str | None) -> tuple[str, str]:
    """With the usual motor time, if none is given."""
    if process_times not in PROCESS_TIMES:
        raise InputError(
            f"There are no process times '{process_times}'. Choose from {listing(PROCESS_TIMES)}."
        )
    if motor_times is not None and motor_times not in MOTOR_TIMES:
        raise InputError(
            f"There are no motor times '{motor_times}'. Choose from {listing(MOTOR_TIMES)}."
        )
    return process_times, motor_times or PROCESS_TIMES[process_times].usual_motor


def as_model(given: Model | PathLike) -> Model:
    """A model, a model file, or the name of a built-in model."""
    if isinstance(given, Model):
        return given
    if isinstance(given, str) and given in BUILTIN and not os.path.isfile(given):
        return Model.builtin(given)
    return Model.from_file(given)
