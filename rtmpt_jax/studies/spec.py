"""A study's specification, from TOML or a mapping, resolved into conditions."""

import hashlib
import json
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from rtmpt_jax.analysis.contrasts import contrast_rows
from rtmpt_jax.api import load
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.files import PathLike, read_text
from rtmpt_jax.hierarchy.truth import Truth
from rtmpt_jax.problem import Problem
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.studies.design import OPTIONS, design_table, planned_problem
from rtmpt_jax.trees.builtin import BUILTIN
from rtmpt_jax.trees.model import MAX_BYTES, Model, as_model

_SETTINGS = [field.name for field in fields(Settings)]
_OF_A_MODEL = ["model", "formula", "restrictions", *OPTIONS]
_COMMON = ["kind", "datasets", "monitor", "design", "truth", "priors", *_OF_A_MODEL, *_SETTINGS]
_KEYS = {
    "recovery": [*_COMMON, "simulation"],
    "calibration": _COMMON,
    "mimicry": [*_COMMON, "models"],
    "power": [*_COMMON, "contrast", "simulation"],
}


class Rival(NamedTuple):
    model: Model | str
    options: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Condition:
    """One way of making data sets, and the models that each is fitted with."""

    labels: dict[str, Any]
    source: Problem
    population: Any
    """None stands for the prior."""
    fitted: dict[str, Problem]
    followed: pd.DataFrame
    """The catalogue's rows that are compared with the truth; for power, with their weights."""


@dataclass(frozen=True, eq=False)
class Spec:
    kind: str
    datasets: int
    settings: Settings
    monitor: str
    conditions: list[Condition]

    @property
    def models(self) -> list[str]:
        return list(self.conditions[0].fitted)

    def fingerprint(self) -> str:
        """Of everything that decides a data set's result; the number of data sets does not."""
        conditions = [
            (
                c.labels,
                c.source.trials.table.to_csv(),
                [_essence(problem) for problem in (c.source, *c.fitted.values())],
                [(np.round(x, 9) + 0.0).tolist() for x in jax.tree.leaves(c.population)],
                c.followed.filter(["key", "weight"]).to_csv(),
            )
            for c in self.conditions
        ]
        parts = self.kind, asdict(self.settings), self.monitor, self.models, conditions
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _essence(problem: Problem) -> dict[str, Any]:
    """With a tree model as it was understood, so that its comments may change."""
    return problem.describe() | {"model": repr(getattr(problem, "model", None))}


def _table(given: Any, where: str, allowed: Collection[str], required: Collection[str] = ()) -> Any:
    if not isinstance(given, Mapping):
        raise InputError(f"{where} must be a table with keys from {listing(allowed, 30)}.")
    if unknown := set(given) - set(allowed):
        raise InputError(f"{where} has no key '{min(unknown)}'. Use {listing(allowed, 30)}.")
    if missing := set(required) - set(given):
        raise InputError(f"{where} lacks '{min(missing)}'.")
    return given


def _rival(own: Any, shared: Mapping[str, Any], folder: Path) -> Rival:
    own = _table(own, "A model", _OF_A_MODEL) if isinstance(own, Mapping) else {"model": own}
    given = {**shared, **own}
    options = {name: given[name] for name in OPTIONS if name in given}
    if ("model" in given) == ("formula" in given):
        raise InputError("A study needs a tree 'model' or a regression's 'formula'.")
    if "formula" in given:
        return Rival(str(given["formula"]), options)
    known = isinstance(given["model"], Model) or given["model"] in BUILTIN
    model = as_model(given["model"] if known else folder / given["model"])
    return Rival(
        model.restrict(*shared.get("restrictions", []), *own.get("restrictions", [])), options
    )


def _truth(given: Any, folder: Path) -> Truth | None:
    """None stands for the prior."""
    if given == "prior":
        return None
    if isinstance(given, str | Path):
        given = load(folder / given)
    if isinstance(given, Fit):
        return given.problem.truth(given.mode_posteriors[0])
    if isinstance(given, Truth):
        return given
    return Truth(**_table(given, "[truth]", [field.name for field in fields(Truth)], ["means"]))


def _designs(given: Mapping[str, Any], folder: Path) -> list[tuple[Any, Any, Any]]:
    """Each one's people, trials and plan."""
    sizes = _table(given.get("design"), "[design]", ["people", "trials", "plan"])
    grid = [x if isinstance(x, list) else [x] for x in (sizes.get("people"), sizes.get("trials"))]
    if given["kind"] != "power" and any(len(axis) != 1 for axis in grid):
        raise InputError("Only a power study takes lists of people and trials.")
    plan = sizes.get("plan")
    return list(product(grid[0], grid[1], [folder / plan if isinstance(plan, str) else plan]))


def _conditions(
    given: Mapping[str, Any], rivals: dict[str, Rival], folder: Path
) -> list[Condition]:
    kind, priors = given["kind"], given.get("priors")
    truths = given.get("truth", "prior" if kind == "calibration" else None)
    if kind == "calibration" and truths != "prior":
        raise InputError("A calibration study draws its truth from the prior. Remove [truth].")
    each_its_own = isinstance(truths, Mapping) and set(truths) == set(rivals)
    deadline = _table(given.get("simulation", {}), "[simulation]", ["deadline"])
    conditions = []
    for (name, (model, options)), (people, trials, plan) in product(
        rivals.items(), _designs(given, folder)
    ):
        truth = _truth(truths[name] if each_its_own else truths, folder)
        table = design_table(model, people, trials, plan, truth.groups if truth else ())
        fitted = {k: planned_problem(r.model, table, r.options, priors) for k, r in rivals.items()}
        source = fitted[name]
        if deadline:
            source = planned_problem(
                model, table, options | deadline | {"timeouts": "unrecorded"}, priors
            )
        labels: dict[str, Any] = {"generating": name} if kind == "mimicry" else {}
        followed = source.catalogue.rows("population", "correlation")
        if kind == "power":
            count = table["person"].nunique()
            labels = {"people": count, "trials": round(len(table) / count)}
            followed = contrast_rows(source.catalogue, given.get("contrast", {}))
        conditions.append(Condition(labels, source, source.population(truth), fitted, followed))
    return conditions


def _check_rivals(rivals: dict[str, Rival]) -> None:
    outcomes = {
        (
            frozenset(getattr(model, "categories", ())),
            *(options.get(name) for name in ("deadline", "timeouts")),
            options.get("times", True),
        )
        for model, options in rivals.values()
    }
    if len(rivals) < 2 or len(outcomes) > 1:
        raise InputError(
            "A mimicry study needs two or more models with the same categories and deadline."
        )


def _resolve(given: Mapping[str, Any], folder: Path, datasets: int | None) -> Spec:
    kind = given["kind"]
    if kind not in _KEYS:
        raise InputError(f"The kind of study must be one of {listing(_KEYS)}, not '{kind}'.")
    _table(given, f"A {kind} study", _KEYS[kind], ["models"] * (kind == "mimicry"))
    rivals = {k: _rival(v, given, folder) for k, v in given.get("models", {"model": {}}).items()}
    if kind == "mimicry":
        _check_rivals(rivals)
    count = given.get("datasets", 100) if datasets is None else datasets
    if not isinstance(count, int) or count < 1:
        raise InputError(f"The number of data sets must be a whole number from 1 up, not {count}.")
    monitor = given.get("monitor", "population")
    if monitor not in ("means", "population"):
        raise InputError(f"monitor must be 'means' or 'population', not '{monitor}'.")
    settings = Settings(**{name: given[name] for name in _SETTINGS if name in given})
    conditions = _conditions(given, rivals, folder)
    for problem in conditions[0].fitted.values():
        problem.sampler(settings.sampler)  # one that cannot fit the model fails now
    return Spec(kind, count, settings, monitor, conditions)


def read_spec(source: PathLike | Mapping[str, Any], datasets: int | None = None) -> Spec:
    """Files named in a TOML file are found from its folder."""
    try:
        if isinstance(source, Mapping):
            return _resolve({"kind": "recovery", **source}, Path(), datasets)
        given = tomllib.loads(read_text(source, MAX_BYTES))
        return _resolve({"kind": "recovery", **given}, Path(source).parent, datasets)
    except InputError:
        raise
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(f"Cannot read the study's specification: {error}") from error
