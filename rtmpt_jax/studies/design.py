"""How many people do how many trials of each tree."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from rtmpt_jax.data.tables import MAX_TRIALS
from rtmpt_jax.data.trials import ONE_GROUP
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.process.posterior import ProcessPosterior, Shape
from rtmpt_jax.trees.lowering import lower
from rtmpt_jax.trees.model import Model

Counts = int | Mapping[str, int]


def _checked(counts: Mapping[str, Any], what: str, least: int) -> dict[str, int]:
    whole = all(isinstance(n, Integral) and int(n) >= least for n in counts.values())
    if not whole or not sum(counts.values()):
        raise InputError(f"The numbers of {what} must be whole and positive, not {dict(counts)}.")
    return {str(name): int(count) for name, count in counts.items()}


@dataclass(frozen=True)
class Design:
    people: dict[str, int]
    """By group."""
    trials: dict[str, int]
    """For each person, by tree."""

    @classmethod
    def of(
        cls, model: Model, people: Counts, trials: Counts, groups: tuple[str, ...] = ()
    ) -> "Design":
        """One number stands for each group, or for each tree."""
        if not isinstance(people, Mapping):
            people = dict.fromkeys(groups or (ONE_GROUP,), people)
        if not isinstance(trials, Mapping):
            trials = dict.fromkeys(model.trees, trials)
        design = cls(_checked(people, "people", 1), _checked(trials, "trials", 0))
        if set(design.trials) != set(model.trees):
            raise InputError(
                f"The design has trials for {listing(trials, 30)}, but the model's trees are "
                f"{listing(model.trees, 30)}."
            )
        if sum(design.people.values()) * sum(design.trials.values()) > MAX_TRIALS:
            raise InputError(f"The design has more than the limit of {MAX_TRIALS:,} trials.")
        return design

    @property
    def person_group(self) -> Int[np.ndarray, " person"]:
        return np.repeat(np.arange(len(self.people)), list(self.people.values()))

    @property
    def matrix(self) -> Float[np.ndarray, "group person"]:
        return np.eye(len(self.people))[:, self.person_group]

    def rows(self, model: Model) -> tuple[Int[np.ndarray, " trial"], Int[np.ndarray, " trial"]]:
        """Each trial's person and tree."""
        trees = np.repeat(np.arange(len(model.trees)), [self.trials[t] for t in model.trees])
        persons = len(self.person_group)
        return np.repeat(np.arange(persons), len(trees)), np.tile(trees, persons)

    def family(self, model: Model) -> ProcessPosterior:
        """With shapes that hold for every data set of this design."""
        tree = lower(model).category_tree
        even = np.array([self.trials[t] for t in model.trees])[tree] / np.bincount(tree)[tree]
        counts = np.tile(np.ceil(even).astype(int)[:, None], len(self.person_group))
        return ProcessPosterior(model, Shape.for_counts(counts, len(self.people), spare_tiles=True))
