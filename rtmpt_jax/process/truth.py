"""A `Truth` as the coefficients of a tree model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from rtmpt_jax.data.columns import MS
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.hierarchy.truth import Truth
from rtmpt_jax.process.coefficients import Coefficients
from rtmpt_jax.process.generation import PopulationValues
from rtmpt_jax.process.labels import Labels
from rtmpt_jax.process.units import CONTAMINANTS, to_link


def _link(quantity: str, key: str, value: float) -> float:
    if not 0 < value < (1 if quantity in ("probability", CONTAMINANTS) else np.inf):
        raise InputError(f"The true {key} cannot be {value}.")
    return to_link(quantity, value)


def _means(
    given: Mapping[str, float], coefficients: Coefficients, labels: Labels
) -> Float[np.ndarray, " coefficient"]:
    """Each cell or coefficient that is given is an equation. A plain value sets the average."""
    model, every = coefficients.model, coefficients.every
    plain = {model.canonical(k): v for k, v in given.items() if k not in labels.equations}
    if unknown := set(plain) - {"*", *coefficients.parameters}:
        raise InputError(
            f"The truth has no parameter '{min(unknown)}'; it has {listing(labels.equations, 40)}."
        )
    equations = [(key, *labels.equations[key]) for key in given if key in labels.equations]
    mean, lacking = np.zeros(len(every)), []
    for j, (name, quantity) in enumerate(
        zip(coefficients.parameters, coefficients.quantity, strict=True)
    ):
        places, predictor = coefficients.places(every, j), coefficients.predictors.get(j)
        own = [equation for equation in equations if equation[1].parameter == j]
        rows = [row[places] for *_, row in own]
        values = [given[k] if written else _link(quantity, k, given[k]) for k, _, written, _ in own]
        start = np.zeros(len(places))
        determined = bool(rows) and np.linalg.matrix_rank(rows) == len(places)
        only_slopes = all(written for _, _, written, _ in own) and not determined
        if name in plain or ("*" in plain and only_slopes):
            value = _link(quantity, name, plain[name if name in plain else "*"])
            start = value * np.array([every[place].is_location for place in places])
            rows.append(predictor.fixed_basis.mean(0) if predictor else np.ones(1))
            values.append(value)
        elif not determined:
            lacking.append(name + " (its average, or every cell)" * bool(predictor))
            continue
        mean[places] = start + np.linalg.lstsq(np.array(rows), values - np.dot(rows, start))[0]
        if not np.allclose(np.dot(rows, mean[places]), values, atol=1e-6):
            raise InputError(f"The true values of {name} contradict each other, or its formula.")
    if lacking:
        raise InputError(f"The truth lacks a value for {listing(lacking, 30)}.")
    return mean


def population_values(truth: Truth, coefficients: Coefficients, labels: Labels) -> PopulationValues:
    groups, canonical = labels.catalogue.coordinates["group"], coefficients.model.canonical
    mean = np.column_stack([_means(truth.of_group(g), coefficients, labels) for g in groups])
    root = truth.person_factor(labels.varying, canonical)
    persons = np.linalg.solve(labels.readout.persons, root) * labels.signs  # a positive diagonal
    items = np.linalg.solve(labels.readout.items, truth.item_factor(labels.item_effects, canonical))
    scalars = np.array([truth.motor_sd / MS, truth.variance_df, truth.max_motor_sd / MS])
    if not (scalars > 0).all():
        raise InputError("The true motor_sd, variance_df and max_motor_sd must be positive.")
    parts: Any = mean, (persons, np.ones(len(persons))), (items, np.ones(len(items))), *scalars
    return PopulationValues(*parts)
