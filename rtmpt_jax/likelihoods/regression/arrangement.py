"""Lay a regression's trials out in tiles of one person each. A tile is a unit."""

import numpy as np

from rtmpt_jax.formulas.syntax import PERSON
from rtmpt_jax.hierarchy.predictors import Grain, Predictors, Terms
from rtmpt_jax.hierarchy.readout import PersonSums, person_rows, person_sums
from rtmpt_jax.hierarchy.structure import Grid
from rtmpt_jax.likelihoods.contaminants import CONTAMINANTS
from rtmpt_jax.likelihoods.protocol import Arrangement
from rtmpt_jax.likelihoods.regression.likelihood import RegressionLayout, RegressionLikelihood
from rtmpt_jax.parameters.table import INTERCEPT
from rtmpt_jax.times.regression.shifted import RATE, Shifted
from rtmpt_kernels.arrays import as_input
from rtmpt_kernels.packing import rounded_up, seats, tile_width


def _person_coefficients(predictors: Predictors, rate: Terms) -> PersonSums:
    """For each of the people's terms, the sum of all coefficients and effects of that name."""
    predictor, rows = rate.predictor, person_rows(predictors, rate)
    sums = []
    for term in predictor.person.names:
        weights = []
        for grouping in rows:
            columns = predictor.varying[grouping] if grouping else predictor.fixed
            transform = predictor.varying[grouping].transform if grouping else predictor.transform
            weights += list(transform[[name == term for name in columns.names]].sum(0))
        index = [row for part in rows.values() for row in part]
        sums.append((index, np.outer(weights, np.ones(predictors.people))))
    return person_sums(sums)


def arrange(distribution: Shifted, predictors: Predictors, planned: bool) -> Arrangement:
    person, rate = predictors.codes[PERSON], predictors.terms[RATE.name]
    count = np.bincount(person)
    width = tile_width(count.mean())
    row, tile = seats(person, np.arange(len(person)), count, width)
    if not planned:  # a few trials get a tile to themselves, to round the number of tiles up
        needed = int(tile.max()) + 1
        apart = np.flatnonzero(row > 0)[: rounded_up(needed, bits=4) - needed]
        row[apart], tile[apart] = 0, needed + np.arange(len(apart))
    by_trial, by_person = Grid(row, tile, True), Grid(np.zeros_like(row), tile, True)
    every = predictors.terms.values()
    likelihood = RegressionLikelihood(
        distribution,
        tiles=by_trial.shape,
        terms=sum(len(x) for terms in every for x in (terms.coefficients, *terms.effects.values())),
        with_formula=frozenset(terms.entry.key for terms in every if terms.has_formula),
        contaminants=CONTAMINANTS.key in predictors.terms,
    )
    slopes = [i for i, name in enumerate(rate.predictor.fixed.names) if name != INTERCEPT]
    return Arrangement(
        likelihood=likelihood,
        layout=RegressionLayout(
            as_input(by_trial.place),
            as_input(np.array(slopes, int)),
            _person_coefficients(predictors, rate),
        ),
        grids={
            entry.key: by_person if predictors.grain(entry.key) is Grain.PERSON else by_trial
            for entry in predictors.table.estimated
        },
        unit=tile,
        occasion=by_trial.place,
        occasions=int(np.prod(by_trial.shape)),
        first_category=np.zeros_like(tile),
        choices=np.ones_like(tile),
    )
