"""A study's specification, from TOML or a mapping, resolved into conditions."""

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rtmpt_jax.analysis.quantities import contrast_rows
from rtmpt_jax.api import load
from rtmpt_jax.data.raw import texts
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.files import PathLike, read_text
from rtmpt_jax.hierarchy.population import Population
from rtmpt_jax.models import regression, tree
from rtmpt_jax.models.bound import BoundModel
from rtmpt_jax.parameters.settings import PriorSettings
from rtmpt_jax.parameters.truth import Truth
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.studies.defaults import Defaults, completed
from rtmpt_jax.studies.design import OPTIONS, Formulas, design_table, planned_model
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
    model: Model | Formulas
    options: dict[str, Any]
    priors: PriorSettings


@dataclass(frozen=True, eq=False)
class Condition:
    """One way of making data sets, and the models that each is fitted with."""

    labels: dict[str, Any]
    design: pd.DataFrame
    deadline: dict[str, Any]
    """That of the ``fitted`` models and that of the ``simulation``: in ms, a column, or None."""
    truth: Truth | None
    """None stands for the prior."""
    source: BoundModel
    population: Population | None
    """The truth, as `Target.draw` takes it."""
    fitted: dict[str, BoundModel]
    followed: pd.DataFrame
    """The rows of the estimands that are compared with the truth; for power, with their weights."""


@dataclass(frozen=True, eq=False)
class Spec:
    kind: str
    datasets: int
    settings: Settings
    monitor: str
    conditions: list[Condition]
    defaults: Defaults

    @property
    def models(self) -> list[str]:
        return list(self.conditions[0].fitted)


def _table(given: Any, where: str, allowed: Collection[str], required: Collection[str] = ()) -> Any:
    if not isinstance(given, Mapping):
        raise InputError(f"{where} must be a table with keys from {listing(allowed, 30)}.")
    if unknown := set(given) - set(allowed):
        raise InputError(f"{where} has no key '{min(unknown)}'. Use {listing(allowed, 30)}.")
    if missing := set(required) - set(given):
        raise InputError(f"{where} lacks '{min(missing)}'.")
    return given


def _rival(rival: Any, shared: Mapping[str, Any], folder: Path, defaults: Defaults) -> Rival:
    rival = (
        _table(rival, "A model", _OF_A_MODEL) if isinstance(rival, Mapping) else {"model": rival}
    )
    given = {**shared, **rival}
    options = {name: given[name] for name in OPTIONS if name in given}
    if ("model" in given) == ("formula" in given):
        raise InputError("A study needs a tree 'model' or a regression's 'formula'.")
    if "formula" in given:
        options = {"contaminants": defaults["options"]["contaminants"]} | options
        name, formula = (
            options.get("distribution", regression.DEFAULT_DISTRIBUTION),
            given["formula"],
        )
        priors = PriorSettings.of(
            regression.settings_for(name), shared.get("priors"), defaults[name]
        )
        return Rival((formula,) if isinstance(formula, str) else tuple(formula), options, priors)
    known = isinstance(given["model"], Model) or given["model"] in BUILTIN
    model = as_model(given["model"] if known else folder / given["model"])
    for stated in (shared.get("restrictions", []), rival.get("restrictions", [])):
        is_file = isinstance(stated, str) and "=" not in stated
        model = model.restrict(folder / stated if is_file else stated)
    kinds = options.get("process_times", Model.process_times), options.get("motor_times")
    declared = tree.settings_for(model.with_times(*kinds))
    priors = PriorSettings.of(declared, shared.get("priors"), defaults[tree.FAMILY])
    return Rival(model, defaults["options"] | options, priors)


def _truth(given: Any, folder: Path, defaults: Defaults) -> Truth | None:
    """None stands for the prior."""
    if given == "prior":
        return None
    if isinstance(given, str | Path):
        given = load(folder / given)
    if isinstance(given, Fit):
        return given.bound.truth(given.mode_posteriors[0])
    if isinstance(given, Truth):
        return given
    if isinstance(given, Mapping) and given.get("correlations"):
        return Truth(**given)  # it gives the upgrade step
    stated = _table(given, "[truth]", [field.name for field in fields(Truth)], ["means"])
    return Truth(**{**defaults["truth"], **stated})


def _designs(given: Mapping[str, Any], folder: Path) -> list[tuple[Any, Any, Any]]:
    """Each one's people, trials and plan."""
    sizes = _table(given.get("design"), "[design]", ["people", "trials", "plan"])
    grid = [x if isinstance(x, list) else [x] for x in (sizes.get("people"), sizes.get("trials"))]
    if given["kind"] != "power" and any(len(axis) != 1 for axis in grid):
        raise InputError("Only a power study takes lists of people and trials.")
    plan = sizes.get("plan")
    return list(product(grid[0], grid[1], [folder / plan if isinstance(plan, str) else plan]))


def _as_stored(rows: pd.DataFrame) -> pd.DataFrame:
    """A fit's record has its values by place. The index keeps the order of the summary."""
    return rows.iloc[np.lexsort((rows["place"], pd.factorize(rows["variable"])[0]))]


def _conditions(
    given: Mapping[str, Any], rivals: dict[str, Rival], folder: Path, defaults: Defaults
) -> list[Condition]:
    kind = given["kind"]
    truths = given.get("truth", "prior" if kind == "calibration" else None)
    if kind == "calibration" and truths != "prior":
        raise InputError("A calibration study draws its truth from the prior. Remove [truth].")
    each_its_own = isinstance(truths, Mapping) and set(truths) == set(rivals)
    deadline = _table(given.get("simulation", {}), "[simulation]", ["deadline"])
    conditions = []
    for (name, (model, options, priors)), (people, trials, plan) in product(
        rivals.items(), _designs(given, folder)
    ):
        truth = _truth(truths[name] if each_its_own else truths, folder, defaults)
        table = design_table(model, people, trials, plan, truth.groups if truth else ())
        fitted = {k: planned_model(r.model, table, r.options, r.priors) for k, r in rivals.items()}
        source = fitted[name]
        if deadline:
            source = planned_model(
                model, table, options | deadline | {"timeouts": "unrecorded"}, priors
            )
        labels: dict[str, Any] = {"generating": name} if kind == "mimicry" else {}
        followed = _as_stored(source.estimands.rows("population", "correlation"))
        if kind == "power":
            count = table["person"].nunique()
            labels = {"people": count, "trials": round(len(table) / count)}
            followed = contrast_rows(source.estimands, given.get("contrast", {}))
        deadlines = {"fitted": options.get("deadline"), "simulation": deadline.get("deadline")}
        population = source.population(truth)
        conditions.append(
            Condition(labels, table, deadlines, truth, source, population, fitted, followed)
        )
    return conditions


def _check_rivals(rivals: dict[str, Rival]) -> None:
    outcomes = {
        (
            frozenset(getattr(model, "categories", ())),
            *(options.get(name) for name in ("deadline", "timeouts")),
            options.get("times", True),
            frozenset(texts(options.get("untimed"))),
        )
        for model, options, _ in rivals.values()
    }
    if len(rivals) < 2 or len(outcomes) > 1:
        raise InputError(
            "A mimicry study needs two or more models with the same categories and deadline."
        )


def _resolve(
    given: Mapping[str, Any], folder: Path, datasets: int | None, defaults: Defaults
) -> Spec:
    kind = given["kind"]
    if kind not in _KEYS:
        raise InputError(f"The kind of study must be one of {listing(_KEYS)}, not '{kind}'.")
    _table(given, f"A {kind} study", _KEYS[kind], ["models"] if kind == "mimicry" else [])
    rivals = {
        k: _rival(v, given, folder, defaults) for k, v in given.get("models", {"model": {}}).items()
    }
    if kind == "mimicry":
        _check_rivals(rivals)
    count = given.get("datasets", 100) if datasets is None else datasets
    if not isinstance(count, int) or count < 1:
        raise InputError(f"The number of data sets must be a whole number from 1 up, not {count}.")
    stated = defaults["settings"] | dict(given)
    stated.setdefault("max_iterations", defaults["max_iterations"].get(stated["sampler"]))
    monitor = stated["monitor"]
    if monitor not in ("means", "population"):
        raise InputError(f"monitor must be 'means' or 'population', not '{monitor}'.")
    settings = Settings(**{name: stated[name] for name in _SETTINGS})
    conditions = _conditions(given, rivals, folder, defaults)
    for bound in conditions[0].fitted.values():
        bound.sampler(settings.sampler)  # one that cannot fit the model fails now
    return Spec(kind, count, settings, monitor, conditions, defaults)


def read_spec(
    source: PathLike | Mapping[str, Any],
    datasets: int | None = None,
    recorded: Defaults | None = None,
) -> Spec:
    """Files named in a TOML file are found from its folder.

    ``recorded`` are the defaults of a study that has begun.
    """
    defaults = completed(recorded or {})
    try:
        if isinstance(source, Mapping):
            return _resolve({"kind": "recovery", **source}, Path(), datasets, defaults)
        given = tomllib.loads(read_text(source, MAX_BYTES))
        return _resolve({"kind": "recovery", **given}, Path(source).parent, datasets, defaults)
    except InputError:
        raise
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(f"Cannot read the study's specification: {error}") from error
