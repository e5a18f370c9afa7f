"""From a parameter table and prior settings to the prior's arrays, and to its words."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.formulas.syntax import PERSON
from rtmpt_jax.hierarchy.covariance import CovariancePrior
from rtmpt_jax.hierarchy.effects import Layer
from rtmpt_jax.hierarchy.inequalities import order_of
from rtmpt_jax.hierarchy.predictors import Predictors
from rtmpt_jax.hierarchy.structure import Structure
from rtmpt_jax.parameters.declaration import LKJ, Parameter
from rtmpt_jax.parameters.means import Density, MeanPrior
from rtmpt_jax.parameters.people import Numbers
from rtmpt_jax.parameters.settings import Lookup, PriorSettings, Setting, by_name, per_parameter
from rtmpt_jax.parameters.table import Entry

SLOPE_SCALE = 0.3  # of people's effects on a slope, relative to those on an intercept
_ITEM_SCALE_MEAN = Setting(
    "item_scale_mean",
    0.0,
    "Effects of items and other grouping factors are scaled by xi, which is normal about this.",
    signed=True,
)
_ITEM_SCALE_SD = Setting("item_scale_sd", 0.5, "The SD of that xi.")
_ITEM_EXTRA_DF = Setting("item_extra_df", 1.0, "As extra_df.")
_COEFFICIENT_MEAN = Setting(
    "coefficient_mean",
    None,
    "By the name of a coefficient in the summary, and in its unit there: its normal prior's mean.",
    signed=True,
    by_parameter=True,
)
_COEFFICIENT_SD = Setting("coefficient_sd", None, "The SD of that prior.", by_parameter=True)
_NEGLIGIBLE = 1e-9


def settings_of(parameters: Iterable[Parameter], *others: Setting) -> dict[str, Setting]:
    """All that a model with these parameters has."""
    shared = _COEFFICIENT_MEAN, _COEFFICIENT_SD, _ITEM_SCALE_MEAN, _ITEM_SCALE_SD, _ITEM_EXTRA_DF
    return by_name([*(s for parameter in parameters for s in parameter.settings), *others, *shared])


class Prior(NamedTuple):
    mean: MeanPrior
    covariances: tuple[CovariancePrior, ...]
    """By layer."""
    laws: tuple[Numbers, ...]


class PriorReader:
    """Reads each parameter's declaration under the settings."""

    def __init__(
        self, settings: PriorSettings, predictors: Predictors, inequalities: Sequence[str]
    ) -> None:
        self._settings, self._predictors, self._inequalities = settings, predictors, inequalities
        self._lkj = settings.number(LKJ.name) if settings.values.get(LKJ.name) else None
        self._by_key: dict[str, dict[str, float]] = {}

    def _resolved(self, name: str) -> dict[str, float]:
        table, given = self._predictors.table, self._settings.values[name]
        entries = [e for e in (*table.entries, *table.left_out) if e.key == e.meaning]
        readers = [e for e in entries if name in by_name(e.parameter.settings)]
        responses = {e.name: e.key for e in readers if e.parameter.belongs_to == "response"}
        keys = [entry.key for entry in readers]
        values = per_parameter(
            math.nan if given is None else given,
            keys,
            name,
            math.nan,
            lambda key: responses.get(key) or table.canonical(key),
        )
        return dict(zip(keys, values.tolist(), strict=True))

    def _value(self, entry: Entry, setting: Setting | float) -> float:
        if not isinstance(setting, Setting):
            return setting
        if setting.name not in self._by_key:
            self._by_key[setting.name] = self._resolved(setting.name)
        return setting.factor * self._by_key[setting.name][entry.key]

    def lookup(self, entry: Entry) -> Lookup:
        return partial(self._value, entry)

    def shared(self, setting: Setting) -> float:
        return self._settings.number(setting.name)

    def _named_coefficients(self) -> dict[str, tuple[float, float]]:
        """The mean and the SD of each that has a prior of its own."""
        terms, canonical = self._predictors.terms.values(), self._predictors.table.canonical
        known = [label for x in terms if x.has_formula for label in x.coefficient_labels]
        columns = []
        for setting in (_COEFFICIENT_MEAN, _COEFFICIENT_SD):
            given = self._settings.values[setting.name] or {}
            if not isinstance(given, Mapping) or "*" in given:
                raise InputError(
                    f"Give {setting.name} by name, for any of {listing(map(repr, known), 30)}."
                )
            columns.append(per_parameter(given, known, setting.name, math.nan, canonical))
        named = {}
        for label, mean, sd in zip(known, *columns, strict=True):
            if np.isfinite(sd):
                named[label] = float(np.nan_to_num(mean)), float(sd)
            elif np.isfinite(mean):
                raise InputError(f"The prior of '{label}' needs a coefficient_sd too.")
        return named

    def _densities(self) -> list[Density]:
        """A shared effect has the prior of the first parameter that it bears on."""
        found: dict[int, Density] = {}
        for terms in self._predictors.terms.values():
            parameter, value = terms.entry.parameter, self.lookup(terms.entry)
            level = parameter.prior.density(value)
            slope = Density.normal(0, value(parameter.effect_sd))
            for place, is_level in zip(
                terms.coefficients, terms.predictor.is_location, strict=True
            ):
                found.setdefault(place, level if is_level else slope)
        return [found[place] for place in sorted(found)]

    def _mean_prior(self) -> MeanPrior:
        """A named coefficient takes the place of the first standardised one that it depends on."""
        predictors, densities, named = (
            self._predictors,
            self._densities(),
            self._named_coefficients(),
        )
        for labels in predictors.shared_labels:
            if len(named.keys() & labels) > 1:
                raise InputError(f"{listing(labels)} are one effect, so give only one a prior.")
        basis, written = np.eye(len(densities)), predictors.transform(reported=True)
        free = np.ones(len(densities), bool)
        for label, (mean, sd) in named.items():
            row = written[predictors.coefficient_labels.index(label)]
            weights = np.where(free, np.linalg.solve(basis.T, row), 0)
            place = np.flatnonzero(np.abs(weights) > _NEGLIGIBLE * np.abs(weights).max())[0]
            size = abs(weights[place])  # which leaves the determinant at 1
            basis[place], free[place] = row / size, False
            densities[place] = Density.normal(mean / size, sd / size)
        order = order_of(self._inequalities, predictors, densities, np.linalg.inv(basis))
        return MeanPrior.of(densities, basis if named else None)._replace(order=order)

    def _people_prior(self, layer: Layer) -> CovariancePrior:
        rows = []
        for terms in self._predictors.terms.values():
            spread, value = terms.entry.parameter.spread, self.lookup(terms.entry)
            for is_location in terms.predictor.person.is_location:
                share = 1 if is_location else SLOPE_SCALE
                scale_mean, scale_sd = value(spread.scale_mean), value(spread.scale_sd)
                rows.append((share * scale_mean, share * scale_sd, value(spread.extra_df)))
        means, sds, extra_df = np.transpose(rows)
        if self._lkj:
            return layer.covariance.lkj_prior(sds, self._lkj)
        return layer.covariance.prior(means, sds, extra_df)

    def arrays(self, structure: Structure) -> Prior:
        people, *others = structure.layers
        covariances = [
            layer.covariance.prior(
                self.shared(_ITEM_SCALE_MEAN) * np.array(layer.typical_changes),
                self.shared(_ITEM_SCALE_SD) * np.array(layer.typical_changes),
                self.shared(_ITEM_EXTRA_DF),
            )
            for layer in others
        ]
        laws = tuple(law.prior(self.lookup(entry)) for entry, law in self._predictors.laws.items())
        return Prior(self._mean_prior(), (self._people_prior(people), *covariances), laws)

    def words(self) -> str:
        """For the methods of a paper."""
        predictors = self._predictors
        sentences: dict[str, list[str]] = {}
        for terms in predictors.terms.values():
            parameter, value = terms.entry.parameter, self.lookup(terms.entry)
            spread = parameter.spread
            of_people = "a scaled inverse-Wishart prior " + _wishart(
                *map(value, (spread.extra_df, spread.scale_mean, spread.scale_sd))
            )
            if self._lkj:
                of_people = (
                    f"half-Cauchy({value(spread.scale_sd):.3g}) SDs and LKJ({self._lkj:g}) "
                    "correlations."
                )
            about = [
                f"Population means of {{}} were {parameter.prior.words(value)}.",
                f"Person effects on {{}} had {of_people}",
            ]
            if not terms.predictor.is_location.all():
                sd = value(parameter.effect_sd)
                about.append(f"Standardised effects on {{}} were Normal(0, {sd:.3g}).")
            for sentence in about:
                sentences.setdefault(sentence, []).append(terms.entry.key)
        parts = [sentence.format(listing(keys, 200)) for sentence, keys in sentences.items()]
        parts += [
            f"People's {entry.parameter.noun}s were {law.words(self.lookup(entry))}."
            for entry, law in predictors.laws.items()
        ]
        parts += [
            f"The coefficient {label} was Normal({mean:.3g}, {sd:.3g}), in its reported unit."
            for label, (mean, sd) in self._named_coefficients().items()
        ]
        if self._inequalities:
            parts.append("The prior of the population means was cut to the stated order.")
        if not all(x.predictor.person.is_location.all() for x in predictors.terms.values()):
            parts.append(f"The scales of people's slopes were {SLOPE_SCALE} times as large.")
        if others := [name for name in predictors.levels if name != PERSON]:
            wishart = _wishart(
                *map(self.shared, (_ITEM_EXTRA_DF, _ITEM_SCALE_MEAN, _ITEM_SCALE_SD))
            )
            parts.append(
                f"Effects of {listing(others)} had a scaled inverse-Wishart prior {wishart}"
            )
        return (
            "Priors are on the link scales (probit for a probability, logit for contaminants, log "
            "for a rate, a shape or an SD) and in seconds; normals have their SD, and gammas their "
            f"shape and rate. {' '.join(parts)}"
        )


def _wishart(extra_df: float, scale_mean: float, scale_sd: float) -> str:
    return (
        f"(dimension + {extra_df:g} degrees of freedom, scales "
        f"Normal({scale_mean:.3g}, {scale_sd:.3g}))."
    )
