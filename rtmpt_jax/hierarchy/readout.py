"""From a draw of the hierarchy's values to the terms as written, probabilities and milliseconds."""

from collections.abc import Callable, Iterable, Mapping
from itertools import product
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int

from rtmpt_jax.formulas.predictor import Predictor
from rtmpt_jax.formulas.syntax import PERSON
from rtmpt_jax.hierarchy.effects import spread
from rtmpt_jax.hierarchy.predictors import Predictors, Terms
from rtmpt_jax.hierarchy.state import Values
from rtmpt_jax.hierarchy.structure import Membership, Structure
from rtmpt_jax.parameters.declaration import Derivation, Parameter
from rtmpt_jax.parameters.links import normal_rule
from rtmpt_jax.parameters.table import Derived
from rtmpt_kernels.arrays import as_input
from rtmpt_kernels.fusion import each, total

_MEAN_NODES = 7  # for each source of a derived quantity


class PersonSums(NamedTuple):
    """Each person's link values, as weighted sums of a few rows of the `person_table`."""

    row: Int[Array, "summand label"]
    weight: Float[Array, "summand label person"]


class Section(NamedTuple):
    """How to compute one kind of parameter, such as ``time_plus``, under all its labels."""

    mean: Float[Array, "cell coefficient"]
    effects: tuple[Float[Array, "cell effect"], ...]
    """By layer."""
    fixed: Float[Array, " cell"]
    """The link value of a cell that is not estimated, and otherwise 0."""
    sd: Float[Array, "label effect"]
    people: PersonSums
    people_fixed: Float[Array, " label"]


class Readout(NamedTuple):
    sections: dict[str, Section]
    sources: dict[str, tuple[Section, ...]]
    """For each derived quantity, its sources under its own labels."""
    coefficients: Float[Array, "term coefficient"]
    """To the formulas' coefficients as they are reported."""
    layers: tuple[Float[Array, "term effect"], ...]
    person_levels: tuple[Int[Array, " person"] | None, ...]
    """For each layer in which no person changes."""


class Cells(NamedTuple):
    """The covariates' values at which something is reported, indexed by its labels' endings."""

    population: pd.DataFrame
    people: pd.DataFrame


def cells_of(*sources: Terms) -> Cells:
    """Of one parameter, or of what follows from several."""

    def crossed(variables: Callable[[Predictor], list[str]]) -> pd.DataFrame:
        cells = pd.DataFrame(index=[""])
        for predictor in (terms.predictor for terms in sources):
            more = predictor.cells([name for name in variables(predictor) if name not in cells])
            labels = [first + second for first in cells.index for second in more.index]
            cells = cells.merge(more, how="cross").set_axis(labels)
        return cells

    return Cells(crossed(lambda x: x.formula.variables), crossed(lambda x: x.within_people))


def estimated_sources(predictors: Predictors, derived: Derived) -> list[Terms]:
    meanings = [predictors.table.meaning[key] for key in derived.sources]
    return [predictors.terms[key] for key in meanings if isinstance(key, str)]


def person_rows(predictors: Predictors, terms: Terms) -> dict[str | None, list[int]]:
    """A parameter's rows of the `person_table`: by grouping factor, and its coefficients'."""
    rows: dict[str | None, list[int]] = {None: terms.coefficients}
    first = predictors.coefficient_count
    for grouping in predictors.between_people:
        rows[grouping] = [first + effect for effect in terms.effects[grouping]]
        first += len(predictors.effect_labels(grouping))
    return rows


def person_sums(sums: list[tuple[list[int], Float[np.ndarray, "summand person"]]]) -> PersonSums:
    """From each label's rows and weights."""
    index = np.zeros((max(len(rows) for rows, _ in sums), len(sums)), int)
    weight = np.zeros((*index.shape, sums[0][1].shape[1]))
    for label, (rows, weights) in enumerate(sums):
        index[: len(rows), label], weight[: len(rows), label] = rows, weights
    return PersonSums(as_input(index), as_input(weight))


def _person_weights(
    predictors: Predictors, terms: Terms, within: pd.DataFrame
) -> list[tuple[list[int], np.ndarray]]:
    """At each cell within people, and at the person's own values of all other variables."""
    predictor, people = terms.predictor, predictors.levels[PERSON]
    between = [v for v in predictor.formula.variables if v not in within]
    theirs = pd.DataFrame(index=people)
    if between:
        first = predictor.rows.groupby(predictor.rows["person"].to_numpy())[between].first()
        # Someone with no trials for this parameter is shown at the most common values.
        theirs = first.reindex(people).fillna(first.mode().iloc[0])
    table, rows = pd.merge(within, theirs, how="cross"), person_rows(predictors, terms)
    weights = np.hstack([predictor.basis_at(table, grouping) for grouping in rows])
    index = [row for part in rows.values() for row in part]
    return [(index, cell.T) for cell in weights.reshape(len(within), len(people), -1)]


def _section(
    predictors: Predictors, parameter: Parameter, rows: Iterable[tuple[str | float, Cells]]
) -> Section:
    """Each row is what a parameter means, and where it is wanted."""
    sizes: dict[str | None, int] = {None: predictors.coefficient_count}
    sizes |= {name: len(predictors.effect_labels(name)) for name in predictors.levels}
    matrices: Mapping[str | None, list[np.ndarray]] = {name: [] for name in sizes}
    sums: list[tuple[list[int], np.ndarray]] = []
    fixed, sds, people_fixed = [], [], []
    for meaning, (cells, within) in rows:
        if not isinstance(meaning, str):
            for name, size in sizes.items():
                matrices[name].append(np.zeros((len(cells), size)))
            sds.append(np.zeros((1, sizes[PERSON])))
            sums += [([], np.zeros((0, predictors.people)))] * len(within)
            fixed += [parameter.link.of(meaning)] * len(cells)
            people_fixed += [parameter.link.of(meaning)] * len(within)
            continue
        terms = predictors.terms[meaning]
        weights = _person_weights(predictors, terms, within)
        for name, size in sizes.items():
            places = terms.effects[name] if name else terms.coefficients
            matrices[name].append(terms.predictor.basis_at(cells, name) @ np.eye(size)[places])
        sds.append(np.eye(sizes[PERSON])[terms.effects[PERSON]])
        sums += weights
        fixed += [0.0] * len(cells)
        people_fixed += [0.0] * len(weights)
    mean, *effects = (as_input(np.vstack(parts)) for parts in matrices.values())
    sd = as_input(np.vstack(sds))
    return Section(
        mean, tuple(effects), as_input(fixed), sd, person_sums(sums), as_input(people_fixed)
    )


def _declared_section(predictors: Predictors, parameter: Parameter) -> Section:
    meanings = [entry.meaning for entry in predictors.table.of(parameter)]
    cells = [cells_of(predictors.terms[x]) if isinstance(x, str) else cells_of() for x in meanings]
    return _section(predictors, parameter, zip(meanings, cells, strict=True))


def _source_sections(predictors: Predictors, derivation: Derivation) -> tuple[Section, ...]:
    derived, meaning = predictors.table.derived_as(derivation.reported_as), predictors.table.meaning
    rows = [(x.sources, cells_of(*estimated_sources(predictors, x))) for x in derived]
    return tuple(
        _section(predictors, source, [(meaning[keys[place]], cells) for keys, cells in rows])
        for place, source in enumerate(derivation.sources)
    )


def readout_of(predictors: Predictors) -> Readout:
    with_laws = [entry.parameter for entry in predictors.laws]
    written = [terms.has_formula for terms in predictors.terms.values() for _ in terms.coefficients]
    levels = [predictors.between_people.get(grouping) for grouping in predictors.levels]
    return Readout(
        sections={
            parameter.name: _declared_section(predictors, parameter)
            for parameter in predictors.table.declared
            if parameter not in with_laws and not parameter.is_outcome
        },
        sources={
            derivation.reported_as.name: _source_sections(predictors, derivation)
            for derivation in predictors.table.derivations
        },
        coefficients=as_input(predictors.transform(reported=True)[written]),
        layers=tuple(as_input(predictors.transform(g, reported=True)) for g in predictors.levels),
        person_levels=tuple(None if level is None else as_input(level) for level in levels),
    )


def person_table(
    readout: Readout, values: Values, membership: Membership
) -> Float[Array, "row person"]:
    """Each person's group's coefficients, their own effects, and those of their lab or the like."""
    others = zip(values.effects[1:], readout.person_levels[1:], strict=True)
    shared = [effects[:, level] for effects, level in others if level is not None]
    return jnp.concatenate([values.mean @ membership, values.effects[0], *shared])


def of_people(sums: PersonSums, table: Float[Array, "row person"]) -> Float[Array, "label person"]:
    return (sums.weight * table[sums.row]).sum(0)


def _covariance(first: Section, second: Section, values: Values) -> Float[Array, " cell"]:
    """Of two link values, over people and other levels."""
    layers = zip(first.effects, values.covariances, second.effects, strict=True)
    return total([((left @ covariance) * right).sum(1) for left, covariance, right in layers])


def _medians(section: Section, values: Values) -> Float[Array, "cell group"]:
    return section.mean @ values.mean + section.fixed[:, None]


def _people(section: Section, table: Array) -> Float[Array, "label person"]:
    return of_people(section.people, table) + section.people_fixed[:, None]


def _derived(
    derivation: Derivation, sections: tuple[Section, ...], values: Values, table: Array
) -> dict[str, Array]:
    """For the median person, for each person, and by quadrature for their mean."""

    def at(links: Iterable[Array]) -> Array:
        pairs = zip(derivation.sources, links, strict=True)
        return derivation.function(*(source.link.natural(link) for source, link in pairs))

    medians, size = jnp.stack([_medians(x, values) for x in sections]), len(sections)
    covariance = jnp.array([[_covariance(x, y, values) for x in sections] for y in sections]).T
    roots = each(jnp.linalg.cholesky, covariance * (1 + 1e-9 * np.eye(size)) + 1e-12 * np.eye(size))
    nodes, weights = (np.array(list(product(x, repeat=size))) for x in normal_rule(_MEAN_NODES))
    spread = medians[..., None] + jnp.einsum("cij,nj->icn", roots, nodes)[:, :, None]
    name = derivation.reported_as.name
    return {
        name: at(medians),
        f"person_{name}": at(_people(section, table) for section in sections),
        f"mean_{name}": at(spread) @ weights.prod(1),
    }


def report(
    structure: Structure, readout: Readout, values: Values, membership: Membership
) -> dict[str, Array]:
    """The variables that `Labels` names."""
    sd, correlation = spread(values.covariances[0], readout.layers[0])
    reported = {"sd_parameter": sd, "correlation": correlation}
    reported["coefficient"] = readout.coefficients @ values.mean
    for number, layer in enumerate(structure.layers[1:], 1):
        name, transform = layer.name, readout.layers[number]
        reported[f"sd_{name}"], reported[f"{name}_correlation"] = spread(
            values.covariances[number], transform
        )
        reported[f"{name}_effect"] = transform @ values.effects[number]
    for placed in structure.estimated:
        if placed.law is not None:
            name, natural = placed.parameter.name, placed.parameter.link.natural
            law, of_law = structure.laws[placed.law], values.laws[placed.law]
            reported |= {
                name: natural(law.typical(of_law)),
                f"person_{name}": natural(of_law.person),
            }
    table = person_table(readout, values, membership)
    for parameter in (x for x in structure.declared if x.name in readout.sections):
        name, link, section = parameter.name, parameter.link, readout.sections[parameter.name]
        median, people = _medians(section, values), _people(section, table)
        variance = _covariance(section, section, values)
        reported |= {name: link.natural(median), f"person_{name}": link.natural(people)}
        reported[f"sd_{name}"] = section.sd @ sd
        if (mean := link.of_mean(median, jnp.expand_dims(variance, 1))) is not None:
            reported[f"mean_{name}"] = link.natural(mean)
    for derivation in structure.derivations:
        sections = readout.sources[derivation.reported_as.name]
        for name, rows in _derived(derivation, sections, values, table).items():
            reported[name] = jnp.concatenate([reported[name], rows]) if name in reported else rows
    return reported
