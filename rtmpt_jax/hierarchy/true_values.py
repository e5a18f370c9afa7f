"""Between a `Truth` and the hierarchy's coefficients and covariances."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from jaxtyping import Float

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.estimands import Estimands, draws_of
from rtmpt_jax.formulas.groupings import ITEM
from rtmpt_jax.formulas.syntax import PERSON
from rtmpt_jax.hierarchy.equations import equations_of
from rtmpt_jax.hierarchy.population import Population
from rtmpt_jax.hierarchy.predictors import Predictors, Terms
from rtmpt_jax.hierarchy.prior import PriorReader
from rtmpt_jax.parameters.links import Linear
from rtmpt_jax.parameters.table import INTERCEPT, Entry
from rtmpt_jax.parameters.truth import Truth
from rtmpt_kernels.arrays import as_input

_MOST_SD = 5.0  # of a log or a probit


def _link(entry: Entry, key: str, value: float) -> float:
    link = entry.parameter.link.of(value)
    if not np.isfinite(link):
        raise InputError(f"The true {key} cannot be {value}.")
    return link


def _coefficients(
    terms: Terms, given: Mapping[str, float], fallback: float | None
) -> Float[np.ndarray, " basis"] | None:
    """Each cell or coefficient that is given is an equation. A plain value sets the average, and
    any slope that is not given beside it is 0."""
    entry, predictor = terms.entry, terms.predictor
    equations = {key: equation for key, equation in equations_of(terms).items() if key in given}
    rows = [equation.weights for equation in equations.values()]
    values = [
        given[key] if equation.is_coefficient else _link(entry, key, given[key])
        for key, equation in equations.items()
    ]
    start = np.zeros(len(terms.coefficients))
    determined = bool(rows) and np.linalg.matrix_rank(rows) == len(start)
    only_slopes = all(equation.is_coefficient for equation in equations.values()) and not determined
    if (average := given.get(entry.key, fallback if only_slopes else None)) is not None:
        values.append(_link(entry, entry.key, average))
        rows.append(predictor.fixed_basis.mean(0))
        start = values[-1] * predictor.is_location
        intercept = entry.coefficient(INTERCEPT)
        if only_slopes and intercept in terms.coefficient_labels and intercept not in equations:
            written = zip(terms.coefficient_labels, predictor.transform, strict=True)
            zeros = [weights for label, weights in written if label not in (*equations, intercept)]
            rows, values = rows + zeros, values + [0.0] * len(zeros)
    elif not determined:
        return None
    solution = start + np.linalg.lstsq(np.array(rows), values - np.dot(rows, start))[0]
    if not np.allclose(np.dot(rows, solution), values, atol=1e-6):
        raise InputError(f"The true values of {entry.key} contradict each other, or its formula.")
    return solution


def _given(truth: Truth, group: str, predictors: Predictors) -> dict[str, float]:
    """One group's means, under the keys of the estimated parameters."""
    known = [entry.key for entry, law in predictors.laws.items() if law.has_true_mean]
    known += [k for key, terms in predictors.terms.items() for k in (key, *equations_of(terms))]
    given: dict[str, float] = {}
    for key, value in truth.of_group(group).items():
        meant = predictors.table.canonical(key)
        if meant not in ("*", *known):
            raise InputError(f"The truth has no parameter '{key}'; it has {listing(known, 40)}.")
        if given.setdefault(meant, value) != value:
            raise InputError(f"The true values of {meant} contradict each other.")
    for labels in predictors.shared_labels:
        if stated := [given[label] for label in labels if label in given]:
            given = dict.fromkeys(labels, stated[0]) | given
    return given


def _means(truth: Truth, given: Mapping[str, float], predictors: Predictors) -> np.ndarray:
    means, lacking = np.full(predictors.coefficient_count, np.nan), []
    for key, terms in predictors.terms.items():
        law = terms.entry.parameter.person_law
        usual = law.usual_mean(truth) if law else None
        solution = _coefficients(terms, given, given.get("*") if usual is None else usual)
        if solution is not None:
            if (np.abs(means[terms.coefficients] - solution) > 1e-6).any():
                raise InputError(f"The true values of {key} contradict the effect that it shares.")
            means[terms.coefficients] = solution
        elif terms.entry.parameter.is_outcome:
            lacking += [label for label in terms.coefficient_labels if label not in given]
        else:
            lacking.append(f"{key} (its average, or every cell)" if terms.has_formula else key)
    if "*" not in given:
        lacking += [
            e.key for e, law in predictors.laws.items() if law.has_true_mean and e.key not in given
        ]
    if lacking:
        raise InputError(f"The truth lacks a value for {listing(lacking, 30)}.")
    return means


def _level_keys(predictors: Predictors, grouping: str) -> list[str]:
    """Those of a grouping factor's effects among the truth's ``item_sds``."""
    ending = "" if grouping == ITEM else f" by {grouping}"
    return [label + ending for label in predictors.effect_labels(grouping)]


def population_of(truth: Truth, predictors: Predictors) -> Population:
    given = [_given(truth, group, predictors) for group in predictors.groups]
    mean = np.column_stack([_means(truth, of_group, predictors) for of_group in given])

    effects, canonical = predictors.effect_labels(PERSON), predictors.table.canonical
    names = effects + [entry.key for entry, law in predictors.laws.items() if law.has_true_mean]
    root = truth.person_factor(names, canonical)
    sds = dict(zip(names, np.linalg.norm(root, axis=1), strict=True))
    for key, terms in predictors.terms.items():
        if not isinstance(terms.entry.parameter.link, Linear) and sds.get(key, 0) > _MOST_SD:
            raise InputError(
                f"The true SD of {key} is {sds[key]:g}, but it is on the scale of the "
                "coefficients, such as a log or a probit, and not in ms. A usual one is 0.1 to 0.5."
            )
    transform = predictors.transform(PERSON, reported=True)
    signs = [
        np.sign(terms.entry.parameter.link.coefficient_scale)
        for terms in predictors.terms.values()
        for _ in terms.effects[PERSON]
    ]
    roots = [np.linalg.solve(transform, root[: len(effects), : len(effects)]) * signs]
    for key, terms in predictors.terms.items():
        if terms.entry.parameter.is_averaged and not terms.has_formula:
            link = terms.entry.parameter.link
            mean[terms.coefficients] -= link.of_mean(np.zeros(1), np.array(sds[key] ** 2))

    others = {name: _level_keys(predictors, name) for name in predictors.levels if name != PERSON}
    keys = [key for of_grouping in others.values() for key in of_grouping]

    def level_key(key: str) -> str:
        effect, by, grouping = key.removesuffix(f" by {ITEM}").partition(" by ")
        return canonical(effect) + by + grouping

    level_sds = dict(zip(keys, truth.sds_of("item_sds", keys, level_key), strict=True))
    for name, of_grouping in others.items():
        written = np.diag([level_sds[key] for key in of_grouping])
        roots.append(np.linalg.solve(predictors.transform(name, reported=True), written))

    laws = []
    for entry, law in predictors.laws.items():
        centre = sd = np.nan
        if law.has_true_mean:
            centre = _link(entry, entry.key, given[0].get(entry.key, given[0].get("*", np.nan)))
            sd = sds[entry.key] / entry.parameter.link.coefficient_scale
        laws.append(law.true_population(truth, centre, sd))
    return Population(as_input(mean), tuple(map(as_input, roots)), tuple(laws))


def central_truth(
    predictors: Predictors, estimands: Estimands, priors: PriorReader, posterior: xr.Dataset
) -> Truth:
    """The posterior medians of the means and of the SDs, and the mean correlations."""
    groups, means = predictors.groups, {}
    for key in predictors.coefficient_labels:
        rows = estimands.find([f"{key} in {g}" if len(groups) > 1 else key for g in groups])
        medians = np.median(draws_of(posterior, rows), axis=(0, 1))
        means[key] = dict(zip(groups, medians.tolist(), strict=True))

    def median(variable: str) -> list[float]:
        return posterior[variable].median(["chain", "draw"]).to_numpy().tolist()

    sds = dict(zip(predictors.effect_labels(PERSON), median("sd_parameter"), strict=True))
    level_sds: dict[str, float] = {}
    for name, _ in predictors.groupings[1:]:
        level_sds |= zip(_level_keys(predictors, name), median(f"sd_{name}"), strict=True)
    pairs = estimands.rows("correlation").query("variable == 'correlation'")
    pairs = pairs.assign(value=draws_of(posterior, pairs).mean((0, 1)))
    correlations = pairs[["parameter", "other_parameter", "value"]].to_numpy().tolist()
    truth = Truth(means, sds, item_sds=level_sds, person_correlations=correlations)
    for entry, law in predictors.laws.items():
        truth = law.with_estimates(truth, entry.key, posterior, priors.lookup(entry))
    return truth
