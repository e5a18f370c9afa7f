"""Lay a design out for the kernels: copy the trees, or give each trial parameters of its own."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from rtmpt_jax.data.columns import natural_order
from rtmpt_jax.data.trials import level_codes
from rtmpt_jax.hierarchy.effects import Layer
from rtmpt_jax.process.arrays import Occasions, Plan, Structure
from rtmpt_jax.process.coefficients import Coefficients
from rtmpt_jax.process.units import CONTAMINANTS, MOTOR_UNIT
from rtmpt_jax.trees.expressions import MAX_PATHS
from rtmpt_jax.trees.lowering import Copy

_MOST_COPIES = 200


def _few(coefficients: Coefficients, cell: Int[np.ndarray, "trial parameter"]) -> bool:
    """Whether the trees can be copied for these cells."""
    model, rows = coefficients.model, coefficients.rows
    trees = pd.DataFrame(cell).assign(tree=rows["tree"].to_numpy()).drop_duplicates()["tree"]
    paths = trees.map(pd.Series([path.tree for path in model.paths]).value_counts())
    return not cell.any() or (len(trees) <= _MOST_COPIES and paths.sum() <= MAX_PATHS)


def _cells(coefficients: Coefficients) -> Int[np.ndarray, "trial parameter"] | None:
    """Each trial's cell of each parameter's design within people, if there are few of them."""
    model, rows = coefficients.model, coefficients.rows
    cell = np.zeros((len(rows), len(model.parameters)), int)
    for j, predictor in coefficients.predictors.items():
        within = predictor.within_people
        if coefficients.items or not all(map(predictor.is_discrete, within)):
            return None
        if within:
            cell[coefficients.applies[j], j] = predictor.rows.groupby(within).ngroup()
    return cell if _few(coefficients, cell) else None


def _copies(
    coefficients: Coefficients, cell: Int[np.ndarray, "trial parameter"]
) -> tuple[tuple[Copy, ...], Int[np.ndarray, " trial"], Int[np.ndarray, " parameter"]]:
    """The copies of the trees that these cells call for, each trial's, and each first slot."""
    model, reach = coefficients.model, cell.max(0) + 1
    tree, first = (
        pd.Index(model.trees).get_indexer(coefficients.rows["tree"]),
        reach.cumsum() - reach,
    )
    unused = np.setdiff1d(np.arange(len(model.trees)), tree)
    keys = np.column_stack([np.append(tree, unused), np.pad(cell, ((0, len(unused)), (0, 0)))])
    copy = pd.DataFrame(keys).groupby(list(range(keys.shape[1]))).ngroup().to_numpy()
    distinct = keys[np.unique(copy, return_index=True)[1]]
    copies = tuple(Copy(int(key[0]), tuple((first + key[1:]).tolist())) for key in distinct)
    return copies, copy[: len(cell)], first


def copies_for_counts(coefficients: Coefficients) -> tuple[Copy, ...] | None:
    """The trees in each condition that changes a probability within people, if there are few.

    Items are no conditions, and a continuous covariate counts as above or below its mean.
    """
    model = coefficients.model
    cell = np.zeros((len(coefficients.rows), len(model.parameters)), int)
    for j, predictor in coefficients.predictors.items():
        if j < len(model.free_probabilities) and (within := predictor.within_people):
            rows = predictor.rows
            keys = [
                rows[v] if predictor.is_discrete(v) else rows[v] > rows[v].mean() for v in within
            ]
            cell[coefficients.applies[j], j] = rows.groupby([k.to_numpy() for k in keys]).ngroup()
    return _copies(coefficients, cell)[0] if _few(coefficients, cell) else None


def _layers(
    coefficients: Coefficients, persons: int, items: int
) -> tuple[Layer, Layer, list[float]]:
    unit = [MOTOR_UNIT if quantity == "motor_time" else 1.0 for quantity in coefficients.quantity]
    kinds = [coefficients.quantity[c.parameter] for c in coefficients.varying]
    motor, contaminants = kinds.count("motor_time"), kinds.count(CONTAMINANTS)
    blocks = tuple(
        size for size in (len(kinds) - motor - contaminants, motor, contaminants) if size
    )
    item_blocks = tuple(b for p in coefficients.predictors.values() for b in p.item.blocks)
    units = [unit[c.parameter] for c in coefficients.every]
    return (
        Layer("person", blocks, persons, tuple(units[: len(kinds)])),
        Layer("item", item_blocks, items, tuple(unit[c.parameter] for c in coefficients.items)),
        units,
    )


def lay_out(
    coefficients: Coefficients, *, times: bool, timeouts: str | None
) -> tuple[Structure, Plan]:
    model, rows, every = coefficients.model, coefficients.rows, coefficients.every
    person = level_codes(rows["person"])
    persons, groups = person.max() + 1, len(natural_order(rows["group"]))
    item = level_codes(rows["item"]) if coefficients.items else np.zeros(len(rows), int)
    items = item.max() + 1 if coefficients.items else 0

    shared = _cells(coefficients)
    cell = np.zeros((len(rows), len(model.parameters)), int) if shared is None else shared
    unit = np.arange(len(rows)) if shared is None else person
    reach, (copies, copy, first) = cell.max(0) + 1, _copies(coefficients, cell)

    weight = np.zeros((reach.max(), len(every), unit.max() + 1))
    item_weight = np.zeros((len(coefficients.items), weight.shape[-1]))
    absorbed = np.zeros((len(every), len(coefficients.items), items))
    support = []
    for k, (j, column, _) in enumerate(every):
        own = np.zeros((reach[j] if j < len(reach) else 0, weight.shape[-1]))
        if predictor := coefficients.predictors.get(j):
            applies = coefficients.applies[j]
            own[cell[applies, j], unit[applies]] = predictor.fixed_basis[:, column]
        else:
            own[:] = 1
        bears = np.flatnonzero(np.abs(own).max(1) > 1e-9)
        weight[: len(bears), k] = own[bears]
        support.append(tuple(int(first[j] + slot) for slot in bears))
    for j, predictor in coefficients.predictors.items():
        if effects := coefficients.places(coefficients.items, j):
            applies = coefficients.applies[j]
            item_weight[np.ix_(effects, unit[applies])] = predictor.item_basis.T
            fixed = coefficients.places(every, j)
            absorbed[np.ix_(fixed, effects)] = predictor.absorbed(item[applies], items)

    deadline = rows["deadline"].to_numpy() if timeouts else np.full(len(rows), np.inf)
    conditions = pd.DataFrame({"unit": unit, "copy": copy, "deadline": deadline})
    occasion = conditions.groupby(list(conditions)).ngroup().to_numpy()
    _, example, count = np.unique(occasion, return_index=True, return_counts=True)
    of_unit = np.unique(unit, return_index=True)[1]
    of_person = np.unique(person, return_index=True)[1]

    person_layer, item_layer, units = _layers(coefficients, int(persons), int(items))
    structure = Structure(
        model=model,
        copies=copies,
        coefficients=tuple(every),
        support=tuple(support),
        units=tuple(units),
        item_slots=tuple(int(first[c.parameter]) for c in coefficients.items),
        persons=person_layer,
        items=item_layer,
        groups=groups,
        with_formula=tuple(coefficients.predictors),
        per_trial=shared is None,
        times=times,
        contaminants=CONTAMINANTS in coefficients.quantity,
        timeouts=timeouts,
    )
    occasions: Any = *(x[example] for x in (person, unit, copy, deadline)), count.astype(float)
    arrays: Any = (
        np.eye(groups)[:, level_codes(rows["group"])[of_person]],
        person,
        unit,
        copy,
        occasion,
        Occasions(*occasions),
        person[of_unit],
        weight[: max(map(len, support))],
        item[of_unit],
        item_weight,
        absorbed,
    )
    return structure, Plan(*arrays)
