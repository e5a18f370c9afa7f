"""A parameter's link values at any covariates and for any people, from a fit's named parameters."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float, Int

from rtmpt_jax.data.columns import natural_order
from rtmpt_jax.devices.programs import precision
from rtmpt_jax.formulas.syntax import PERSON
from rtmpt_jax.hierarchy.predictors import Predictors, Terms
from rtmpt_jax.hierarchy.readout import estimated_sources
from rtmpt_jax.parameters.declaration import Derivation
from rtmpt_jax.parameters.table import Derived

Draws = Float[np.ndarray, "chain draw row"]
NEWCOMERS = 128


class Who(NamedTuple):
    """Whom each row of a table is for."""

    draws: xr.Dataset
    """Named parameters."""
    levels: Mapping[str, Int[np.ndarray, " row"]]
    """Its place among the levels of some grouping factors. The others have no effect."""
    group: Int[np.ndarray, " row"]


def typical(predictors: Predictors, draws: xr.Dataset, table: pd.DataFrame) -> Who:
    """Someone with average parameters, in each row's group if there are several."""
    if len(predictors.groups) == 1:
        return Who(draws, {}, np.zeros(len(table), int))
    return Who(draws, {}, pd.Index(predictors.groups).get_indexer(table["group"]))


def known(predictors: Predictors, draws: xr.Dataset, table: pd.DataFrame) -> Who:
    """Each row's person, with their group and their lab or the like."""
    person = pd.Index(predictors.levels[PERSON]).get_indexer(table[PERSON])
    levels = {name: level[person] for name, level in predictors.between_people.items()}
    return Who(draws, levels, predictors.membership.argmax(0)[person])


def with_newcomers(
    predictors: Predictors, draws: xr.Dataset, groupings: Iterable[str], seed: int
) -> xr.Dataset:
    """The draws, with new levels of these grouping factors in place of the fitted ones.

    They come in opposite pairs, so that their mean has little noise. A parameter with a law of its
    own takes evenly spaced quantiles of the fitted people's values.
    """
    generator, shape = np.random.default_rng(seed), (draws.sizes["chain"], draws.sizes["draw"])
    new: dict[str, tuple] = {}
    for name in groupings:
        covariance = draws[f"{name}_covariance"].to_numpy()
        z = generator.normal(size=(*shape, covariance.shape[-1], NEWCOMERS // 2))
        effects = np.linalg.cholesky(covariance) @ np.concatenate([z, -z], axis=-1)
        new[f"{name}_effect"] = ("chain", "draw", f"{name}_term", "newcomer"), effects
    for entry in predictors.laws:
        ranks = generator.permutation((np.arange(NEWCOMERS) + 0.5) / NEWCOMERS) * predictors.people
        values = np.sort(draws[entry.key].to_numpy())[..., ranks.astype(int)]
        new[entry.key] = ("chain", "draw", "newcomer"), values
    return draws.assign(new)


def link_at(predictors: Predictors, terms: Terms, who: Who, table: pd.DataFrame) -> Draws:
    mean = who.draws["mean"].sel(coefficient=terms.coefficient_labels).to_numpy()
    in_group = np.eye(len(predictors.groups))[who.group]
    weights = terms.predictor.fixed.at(table)[:, :, None] * in_group[:, None]
    link = np.tensordot(mean, weights, ([2, 3], [1, 2]))
    for name, level in who.levels.items():
        effects = who.draws[f"{name}_effect"].to_numpy()[:, :, terms.effects[name]]
        link += (effects[..., level] * terms.predictor.varying[name].at(table).T).sum(2)
    return link


def variance_at(predictors: Predictors, terms: Terms, who: Who, table: pd.DataFrame) -> Draws:
    """That of the link value within a person, over items and the like that have no level."""
    variance = np.zeros((who.draws.sizes["chain"], who.draws.sizes["draw"], len(table)))
    for name, places in terms.effects.items():
        if name not in (*predictors.between_people, *who.levels):
            covariance = who.draws[f"{name}_covariance"].to_numpy()[..., places, :][..., places]
            weights = terms.predictor.varying[name].at(table).T
            variance += (covariance @ weights * weights).sum(2)
    return variance


class Predictand(NamedTuple):
    """Something that can be predicted."""

    labels: dict[str, str]
    unit: str
    sources: Sequence[Terms]
    at: Callable[[Who, pd.DataFrame], Draws]

    @property
    def variables(self) -> list[str]:
        formulas = (terms.predictor.formula for terms in self.sources)
        return list(dict.fromkeys(name for formula in formulas for name in formula.variables))


def _predictand(predictors: Predictors, derived: Derived) -> Predictand:
    entries = {entry.key: entry for entry in predictors.table.entries}

    def value(key: str, who: Who, table: pd.DataFrame) -> np.ndarray | float:
        parameter, _, _, meaning = entries[key]
        if not isinstance(meaning, str):
            return meaning
        return parameter.link.natural(link_at(predictors, predictors.terms[meaning], who, table))

    def at(who: Who, table: pd.DataFrame) -> Draws:
        values = np.broadcast_arrays(*(value(key, who, table) for key in derived.sources))
        with precision(), jax.default_device("cpu"):
            return np.asarray(derived.derivation.function(*values))

    reported_as = derived.derivation.reported_as
    labels = {"quantity": reported_as.name, "name": derived.name}
    return Predictand(labels, reported_as.link.unit, estimated_sources(predictors, derived), at)


def predictands_of(predictors: Predictors) -> dict[str, Predictand]:
    """By key: all that is derived, and each parameter that is normal across people."""
    as_they_are = [
        Derived(Derivation(x.parameter, (x.parameter,), lambda value: value), x.name, (x.key,))
        for x in predictors.table.entries
        if x not in predictors.laws and not x.parameter.is_outcome
    ]
    every = [*predictors.table.derived, *as_they_are]
    kinds, names = [x.derivation.reported_as for x in every], natural_order(x.name for x in every)
    every.sort(key=lambda x: (kinds.index(x.derivation.reported_as), names.index(x.name)))
    return {
        derived.derivation.reported_as.key.format(derived.name): _predictand(predictors, derived)
        for derived in every
        if estimated_sources(predictors, derived)
    }
