"""Lay a design out for the kernels: copy the trees, or give each trial parameters of its own."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Int

from rtmpt_jax.formulas.syntax import PERSON
from rtmpt_jax.hierarchy.predictors import Grain, Predictors
from rtmpt_jax.hierarchy.structure import Grid
from rtmpt_jax.likelihoods.contaminants import CONTAMINANTS
from rtmpt_jax.likelihoods.protocol import Arrangement
from rtmpt_jax.likelihoods.tree.closed_form import ClosedForm
from rtmpt_jax.likelihoods.tree.inverted import Inverted, harmonics_for
from rtmpt_jax.likelihoods.tree.likelihood import Packing, TreeLayout
from rtmpt_jax.target import Responses
from rtmpt_jax.times.motor import MOTOR_SD, MOTOR_TAIL
from rtmpt_jax.times.process.exponential import PROBABILITY
from rtmpt_jax.trees.expressions import MAX_PATHS
from rtmpt_jax.trees.lowering import Copy, has_closed_form, lower
from rtmpt_jax.trees.model import Model
from rtmpt_kernels.arrays import as_input
from rtmpt_kernels.packing import rounded_up, tile_width

Cells = Int[np.ndarray, "trial parameter"]
"""For each of the model's `parameters`."""
_MOST_COPIES = 200
_EXTREME = 10  # times this far from the median, either way, are too much for plain nodes
_OF_A_UNIT = MOTOR_SD, MOTOR_TAIL, CONTAMINANTS


def _numbered(*columns: np.ndarray) -> Int[np.ndarray, " trial"]:
    """The distinct combinations, in their sorted order."""
    table = pd.DataFrame(dict(enumerate(columns)))
    return table.groupby(list(table)).ngroup().to_numpy()


def few_copies(model: Model, rows: pd.DataFrame, cell: Cells) -> bool:
    """Whether the trees can be copied for these cells."""
    if not cell.any():
        return True
    trees = pd.DataFrame(cell).assign(tree=rows["tree"].to_numpy()).drop_duplicates()["tree"]
    paths = trees.map(pd.Series([path.tree for path in model.paths]).value_counts())
    return len(trees) <= _MOST_COPIES and paths.sum() <= MAX_PATHS


def copies_for(
    model: Model, rows: pd.DataFrame, cell: Cells
) -> tuple[tuple[Copy, ...], Int[np.ndarray, " trial"]]:
    """The copies of the trees that these cells call for, and each trial's."""
    counts, tree = cell.max(0) + 1, pd.Index(model.trees).get_indexer(rows["tree"])
    unused = np.setdiff1d(np.arange(len(model.trees)), tree)
    keys = np.column_stack([np.append(tree, unused), np.pad(cell, ((0, len(unused)), (0, 0)))])
    copy, first = _numbered(*keys.T), counts.cumsum() - counts
    distinct = keys[np.unique(copy, return_index=True)[1]]
    copies = tuple(Copy(int(key[0]), tuple((first + key[1:]).tolist())) for key in distinct)
    return copies, copy[: len(cell)]


def _packing(
    counts: Int[np.ndarray, "category unit"],
    *,
    nodes: bool,
    spare: bool,
    mixture: bool,
    is_inverted: bool,
) -> Packing:
    """Sizes that suit cells of about these counts. ``spare`` ones hold for any other counts."""
    typical = counts.sum() / (counts > 0).sum()
    width = tile_width(typical / 2 if spare and nodes else typical)  # spare ones pad more
    worst_case = (counts.sum() + counts.size * (width - 1)) // width
    needed = int((-(-counts // width)).sum())
    tiles = worst_case if spare else rounded_up(needed, bits=3 if nodes else 4)
    # The gradient's error grows with the norm of the counts, and falls sixfold per two nodes.
    enough = 8 + 2 * max(0, math.ceil(math.log(np.linalg.norm(counts) / 450, 6)))
    if is_inverted:  # such densities rise more steeply, and nodes cost little beside transforms
        enough += 8
    if mixture:  # its log density bends sharply where the contaminants take over
        enough += 6
        nodes = nodes and enough * counts.size < tiles * width
    count = enough if spare else min(enough, counts.max())
    return Packing(int(tiles), width, int(count) if nodes else 0)


def arrange(
    model: Model, predictors: Predictors, responses: Responses, planned: bool
) -> Arrangement:
    """The responses of a ``planned`` design are placeholders, so shapes must hold for any."""
    rows, table, person = predictors.rows, predictors.table, predictors.codes[PERSON]
    grains = {entry.key: predictors.grain(entry.key) for entry in table.estimated}
    cell = np.column_stack([predictors.cells(key) for key in model.parameters])
    per_trial = Grain.TRIAL in grains.values() or not few_copies(model, rows, cell)
    if per_trial:
        cell, unit = np.zeros_like(cell), np.arange(len(rows))
    else:  # the kernels take a unit's motor SD, tail and rate of contaminants to be one value
        unit = _numbered(person, *map(predictors.cells, table.keys(*_OF_A_UNIT)))
    units, (copies, copy) = int(unit.max()) + 1, copies_for(model, rows, cell)

    grids, row_of = {}, dict(zip(model.parameters, cell.T, strict=True))
    alone = [(parameter,) for parameter in (PROBABILITY, model.motor.mean, *_OF_A_UNIT)]
    for together in (model.kind.parameters, *alone):  # the kernels take each as one array
        keys = table.keys(*together)
        changes = any(grains[key] is not Grain.PERSON for key in keys)
        by_unit = changes if per_trial else units > predictors.people
        for key in keys:
            row = row_of.get(key, np.zeros_like(unit))
            grids[key] = Grid(row, unit if by_unit else person, by_unit)

    lowered, times = lower(model, copies), bool(table.keys(model.motor.mean))
    mixture, is_inverted = bool(table.keys(CONTAMINANTS)), not has_closed_form(model)
    first = lowered.copy_categories[0][copy]
    first_category = lowered.category_source[first]
    packing = Packing(len(rows), 1, 0)
    if not per_trial:
        counts = np.zeros((lowered.layout.categories, units), int)
        np.add.at(counts, (responses.category + first - first_category, unit), 1)
        if planned:
            by_copy = pd.DataFrame(counts).groupby(lowered.category_copy).transform("mean")
            counts = np.ceil(by_copy.to_numpy()).astype(int)
        rt = responses.rt[responses.rt < np.inf]
        is_tame = np.abs(np.log(rt / np.median(rt))).max() < np.log(_EXTREME)
        nodes = times and (mixture or bool(is_tame))
        packing = _packing(
            counts, nodes=nodes, spare=planned, mixture=mixture, is_inverted=is_inverted
        )

    occasion = _numbered(unit, copy, *rows.filter(["deadline"]).to_numpy().T)
    example = np.unique(occasion, return_index=True)[1]
    layout = unit, copy, first - first_category, unit[example], copy[example]
    shared = model, copies, units, per_trial, times, packing
    inverted = Inverted(*shared, contaminants=mixture)
    if is_inverted and not planned:
        harmonics = harmonics_for(np.asarray(responses.rt), person, mixture)
        inverted = replace(inverted, harmonics=harmonics)
    return Arrangement(
        likelihood=inverted if is_inverted else ClosedForm(*shared),
        layout=TreeLayout._make(map(as_input, layout)),
        grids=grids,
        unit=unit,
        occasion=occasion,
        occasions=len(example),
        first_category=first_category,
        choices=lowered.choices[copy],
    )
