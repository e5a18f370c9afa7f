"""A study's specification, from TOML or a mapping, resolved into conditions."""

import hashlib
import json
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields
from itertools import product
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rtmpt_jax.api import load
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.files import PathLike, read_text
from rtmpt_jax.process.generation import PopulationValues
from rtmpt_jax.process.priors import PriorArrays, Priors
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.studies.design import Design
from rtmpt_jax.studies.quantities import contrast_weights
from rtmpt_jax.studies.truth import Truth
from rtmpt_jax.trees.builtin import BUILTIN
from rtmpt_jax.trees.model import MAX_BYTES, Model, as_model

_SETTINGS = [field.name for field in fields(Settings)]
_COMMON = ["kind", "datasets", "monitor", "restrictions", "design", "truth", "priors", *_SETTINGS]
_KEYS = {
    "recovery": [*_COMMON, "model"],
    "calibration": [*_COMMON, "model"],
    "mimicry": [*_COMMON, "models"],
    "power": [*_COMMON, "model", "contrast"],
}
_LEAST_OMEGA_SHAPE = 0.5


@dataclass(frozen=True, eq=False)
class Condition:
    """One way of making data sets. Each is fitted with every model of the study."""

    labels: dict[str, Any]
    model: Model
    design: Design
    source: PopulationValues | PriorArrays
    contrast: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Spec:
    kind: str
    datasets: int
    settings: Settings
    monitor: str
    priors: Priors
    models: dict[str, Model]
    conditions: list[Condition]

    def fingerprint(self) -> str:
        """Of everything that decides a data set's result; the number of data sets does not."""
        conditions = [
            (
                c.labels,
                asdict(c.design),
                [np.round(x, 9).tolist() for x in jax.tree.leaves((c.source, c.contrast))],
            )
            for c in self.conditions
        ]
        models = {
            name: ([str(p) for p in m.paths], m.categories, list(m.response_of.items()), m.meaning)
            for name, m in self.models.items()
        }
        parts = self.kind, asdict(self.settings), self.monitor, asdict(self.priors), models
        return hashlib.sha256(json.dumps([parts, conditions], sort_keys=True).encode()).hexdigest()


def _table(given: Any, where: str, allowed: Collection[str], required: Collection[str] = ()) -> Any:
    if not isinstance(given, Mapping):
        raise InputError(f"{where} must be a table with keys from {listing(allowed, 20)}.")
    if unknown := set(given) - set(allowed):
        raise InputError(f"{where} has no key '{min(unknown)}'. Use {listing(allowed, 20)}.")
    if missing := set(required) - set(given):
        raise InputError(f"{where} lacks '{min(missing)}'.")
    return given


def _model(given: Any, folder: Path, restrictions: list[str]) -> Model:
    if isinstance(given, Mapping):
        own = _table(given, "A model", ["model", "restrictions"], ["model"])
        return _model(own["model"], folder, [*restrictions, *own.get("restrictions", [])])
    known = isinstance(given, Model) or given in BUILTIN
    return as_model(given if known else folder / given).restrict(*restrictions)


def _truth(given: Any, folder: Path) -> Truth | None:
    """None stands for the prior."""
    if given == "prior":
        return None
    if isinstance(given, str | Path):
        given = load(folder / given)
    if isinstance(given, Fit):
        return Truth.from_fit(given)
    if isinstance(given, Truth):
        return given
    return Truth(**_table(given, "[truth]", [field.name for field in fields(Truth)], ["means"]))


def _conditions(
    given: Mapping[str, Any], models: dict[str, Model], priors: Priors, folder: Path
) -> list[Condition]:
    kind = given["kind"]
    sizes = _table(given.get("design"), "[design]", ["people", "trials"], ["people", "trials"])
    grid = [
        size if isinstance(size, list) else [size] for size in (sizes["people"], sizes["trials"])
    ]
    if kind != "power" and any(len(axis) != 1 for axis in grid):
        raise InputError("Only a power study takes lists of people and trials.")
    truths = given.get("truth", "prior" if kind == "calibration" else None)
    if kind == "calibration" and truths != "prior":
        raise InputError("A calibration study draws its truth from the prior. Remove [truth].")
    each_its_own = isinstance(truths, Mapping) and set(truths) == set(models)
    conditions = []
    for (name, model), people, trials in product(models.items(), grid[0], grid[1]):
        truth = _truth(truths[name] if each_its_own else truths, folder)
        if truth is None and priors.omega_shape < _LEAST_OMEGA_SHAPE:
            raise InputError(
                "The default prior of omega^2 is too vague to simulate from (its median is near "
                "1e-120). State an informative one in [priors], with omega_shape of at least "
                f"{_LEAST_OMEGA_SHAPE}."
            )
        design = Design.of(model, people, trials, truth.groups if truth else ())
        groups, prior = list(design.people), priors.arrays(model)
        labels: dict[str, Any] = {"generating": name} if kind == "mimicry" else {}
        contrast = None
        if kind == "power":
            labels = {"people": len(design.person_group), "trials": sum(design.trials.values())}
            contrast = contrast_weights(given.get("contrast"), model, groups)
        source = truth.values(model, groups) if truth else prior
        conditions.append(Condition(labels, model, design, source, contrast))
    return conditions


def _resolve(given: Mapping[str, Any], folder: Path, datasets: int | None) -> Spec:
    kind = given["kind"]
    if kind not in _KEYS:
        raise InputError(f"The kind of study must be one of {listing(_KEYS)}, not '{kind}'.")
    _table(given, f"A {kind} study", _KEYS[kind], ["models" if kind == "mimicry" else "model"])
    named = given.get("models") or {"model": given["model"]}
    models = {k: _model(v, folder, given.get("restrictions", [])) for k, v in named.items()}
    if kind == "mimicry" and (
        len(models) < 2 or len({frozenset(m.categories) for m in models.values()}) > 1
    ):
        raise InputError("A mimicry study needs two or more models with the same categories.")
    count, monitor = (
        given.get("datasets", 100) if datasets is None else datasets,
        given.get("monitor", "population"),
    )
    if not isinstance(count, int) or count < 1:
        raise InputError(f"The number of data sets must be a whole number from 1 up, not {count}.")
    if monitor not in ("means", "population"):
        raise InputError(f"monitor must be 'means' or 'population', not '{monitor}'.")
    settings = Settings(**{name: given[name] for name in _SETTINGS if name in given})
    priors = Priors.of(given.get("priors"))
    return Spec(
        kind, count, settings, monitor, priors, models, _conditions(given, models, priors, folder)
    )


def read_spec(source: PathLike | Mapping[str, Any], datasets: int | None = None) -> Spec:
    """Files named in a TOML file are found from its folder."""
    try:
        if isinstance(source, Mapping):
            return _resolve({"kind": "recovery", **source}, Path(), datasets)
        given = tomllib.loads(read_text(source, MAX_BYTES))
        return _resolve({"kind": "recovery", **given}, Path(source).parent, datasets)
    except InputError:
        raise
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"Cannot read the study's specification: {error}") from error
