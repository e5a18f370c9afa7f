"""A regression of response times, bound to labelled trials and priors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import xarray as xr

from rtmpt_jax.data.raw import RawData
from rtmpt_jax.data.reading import read_times
from rtmpt_jax.data.tables import Source
from rtmpt_jax.data.trials import Trials
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.formulas.predictor import Predictor
from rtmpt_jax.formulas.syntax import PERSON, Formula, parse
from rtmpt_jax.hierarchy.labels import Labels
from rtmpt_jax.hierarchy.prediction import Predictand
from rtmpt_jax.hierarchy.prior import settings_of
from rtmpt_jax.likelihoods.contaminants import CONTAMINANTS, LOG_SD, MEDIAN
from rtmpt_jax.likelihoods.protocol import Arrangement
from rtmpt_jax.likelihoods.regression.arrangement import arrange
from rtmpt_jax.likelihoods.regression.likelihood import RegressionLikelihood
from rtmpt_jax.models import curves, factorial_remarks, weibull_remarks
from rtmpt_jax.models.bound import BoundModel, Description, parsed, prepared, wanted_by
from rtmpt_jax.parameters.settings import PriorChoice, PriorSettings, Setting, documented
from rtmpt_jax.parameters.table import INTERCEPT, Entry, ParameterTable
from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.chain import Sampler
from rtmpt_jax.times import DISTRIBUTIONS
from rtmpt_jax.times.regression.shifted import EXTRA_DF, RATE, SHIFT, Shifted

DEFAULT_DISTRIBUTION = "weibull"
MEAN_RT = "rt"
_CONTAMINANTS = replace(CONTAMINANTS, spread=replace(CONTAMINANTS.spread, extra_df=EXTRA_DF))


def distribution_named(name: str) -> Shifted:
    if name not in DISTRIBUTIONS:
        raise InputError(
            f"There is no distribution '{name}'. Choose from {listing(DISTRIBUTIONS)}."
        )
    return DISTRIBUTIONS[name]


def settings_for(distribution: str) -> dict[str, Setting]:
    parameters = distribution_named(distribution).parameters
    return settings_of((*parameters, _CONTAMINANTS), MEDIAN, LOG_SD)


class WeibullPriors(PriorSettings):
    __doc__ = f"""Weak, proper priors, in seconds. The paper's 1/variance priors are not proper.

    The other distributions take the same settings, with defaults of their own for the shape.
    {documented(settings_for(DEFAULT_DISTRIBUTION))}
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(settings_for(DEFAULT_DISTRIBUTION), settings)


def rate_first(formulas: Sequence[Formula], distribution: str) -> tuple[Formula, ...]:
    """The formula for the times, which is ``rt ~ 1`` if there is none, and then the others."""
    _, *declared = (p.name for p in (*distribution_named(distribution).parameters, CONTAMINANTS))
    others = [formula for formula in formulas if formula.target in declared]
    of_times = [formula for formula in formulas if formula.target not in declared]
    if not formulas or len(of_times) > 1 or len({f.target for f in others}) < len(others):
        raise InputError(
            "A regression takes one formula for the column of times, which is for their scale, and "
            f"at most one for each of {listing(declared)}."
        )
    rate = of_times[0] if of_times else parse("rt ~ 1", others[0].person_column)
    if "(" in rate.target:
        raise InputError(f"The left of '{rate.text}' must be the column of times, untransformed.")
    if taken := {name for formula in formulas for name in formula.variables} & {
        *declared,
        INTERCEPT,
    }:
        raise InputError(f"A covariate cannot be called '{min(taken)}'. Rename the column.")
    return rate, *others


@dataclass(frozen=True, eq=False)
class BoundRegression(BoundModel):
    """Its first formula is the rate's."""

    distribution: str

    def __post_init__(self) -> None:
        low, high = map(self.priors.number, ("shift_low", "shift_high"))
        if low >= min(high, self.trials.table["rt"].min()):
            raise InputError("The prior's shift_low must lie below shift_high and every time.")
        super().__post_init__()

    @classmethod
    def read(
        cls,
        formulas: str | Sequence[str],
        source: Source,
        *,
        distribution: str = DEFAULT_DISTRIBUTION,
        contaminants: bool | None = None,
        priors: PriorChoice = None,
        planned: bool = False,
        **options: Any,
    ) -> Self:
        """The arguments are those of `regress`, and ``options`` those of `RawData`."""
        raw = RawData.of(source, **options)
        read = rate_first(parsed(formulas, raw.headings), distribution)
        raw = replace(raw, columns={"rt": read[0].target} | raw.headings)
        trials = read_times(raw, wanted_by(read), planned=planned)
        chosen = PriorSettings.of(settings_for(distribution), priors)
        settled = prepared(trials, chosen, read, contaminants, raw, planned=planned, has_edge=True)
        return cls(*settled, distribution)

    @cached_property
    def table(self) -> ParameterTable:
        table = ParameterTable(tuple(map(Entry.of, DISTRIBUTIONS[self.distribution].parameters)))
        return table.plus([Entry.of(_CONTAMINANTS, "rate")] if self.contaminants else [])

    @property
    def explained(self) -> list[str]:
        return ["rt"]

    def formulas_by_key(self) -> dict[str, Formula]:
        rate, *others = self.formulas
        if not self.contaminants and any(f.target == CONTAMINANTS.key for f in others):
            raise InputError("There is a formula for contaminants, but the model is to have none.")
        return {RATE.name: rate} | {formula.target: formula for formula in others}

    @property
    def prior_from_trials(self) -> str:
        if not self.predictors.laws or "shift_high" in self.priors.stated:
            return ""
        return f"shifts up to each person's {'typical' if self.contaminants else 'fastest'} time"

    @property
    def rate(self) -> Predictor:
        return self.predictors.terms[RATE.name].predictor

    def _arrange(self) -> Arrangement:
        return arrange(DISTRIBUTIONS[self.distribution], self.predictors, self.planned)

    @property
    def likelihood(self) -> RegressionLikelihood:
        likelihood = self.target.observation.likelihood
        assert isinstance(likelihood, RegressionLikelihood)
        return likelihood

    def _label(self, labels: Labels) -> None:
        """A parameter without a formula has the names of Rouder et al. (2008), and no axes."""
        add, has_formula = labels.estimands.add, self.predictors.has_formula
        shapes = self.likelihood.distribution.shapes
        nuisances = [_CONTAMINANTS] if self.contaminants else []
        slopes = [term for term in self.rate.fixed.names if term != INTERCEPT]
        people = self.rate.person.names
        labels.estimands.coordinates |= {"slope": slopes, "person_term": people}
        for parameter in (SHIFT, *shapes):
            if has_formula(parameter):
                labels.add_cells(parameter)
            else:
                add(parameter.name, "population", (), {"mean": parameter.name}, of=parameter)
        labels.add_coefficients(("term",))
        add("exponent", "population", ("slope",), {term: f"exponent {term}" for term in slopes})
        for name in (shape.name for shape in shapes if not has_formula(shape)):
            add(f"median_{name}", "population", (), {name: f"median {name}"})
        for parameter in nuisances:
            if has_formula(parameter):
                labels.add_cells(parameter)
            else:
                add(parameter.name, "population", (), {"rate": parameter.name}, of=parameter)
        add(
            "sd_coefficient",
            "population",
            ("person_term",),
            {x: f"sd {x}" for x in people},
            is_sd=True,
        )
        for parameter in (SHIFT, *shapes, *nuisances):
            name = parameter.name
            if has_formula(parameter):
                labels.add_sds(parameter)
                labels.add_people(parameter)
                continue
            if not parameter.person_law:
                add(f"sd_{name}", "population", (), {name: f"sd {name}"}, of=parameter, is_sd=True)
            add(f"person_{name}", "person", (PERSON,), {name: name}, of=parameter)
        add("person_coefficient", "person", ("person_term", PERSON), {x: x for x in people})
        labels.add_layers("item_term")

    def sampler(self, name: str) -> Sampler:
        if name != "hmc":
            raise InputError("A regression is fitted with the sampler hmc.")
        return hmc.advance

    @cached_property
    def predictands(self) -> dict[str, Predictand]:
        """The mean time, and any other parameter that has a formula."""
        sources = [x for key, x in self.predictors.terms.items() if key != CONTAMINANTS.key]
        mean = partial(curves.mean_rt, self.likelihood, self.predictors)
        others = {key: x for key, x in super().predictands.items() if x.variables}
        return {MEAN_RT: Predictand({"quantity": "mean_rt"}, "ms", sources, mean)} | others

    def findings(self, posterior: xr.Dataset, draws: xr.Dataset) -> list[str]:
        predictors = self.predictors
        found = factorial_remarks.statements(predictors, self.predictands[MEAN_RT], draws)
        found += curves.statements(self.likelihood, predictors, posterior, is_factorial=bool(found))
        _, *others = self.likelihood.distribution.parameters
        averaged = sorted((p.name for p in others if not predictors.has_formula(p)), reverse=True)
        if averaged and predictors.people > 1:
            found.append(
                f"The mean {' and '.join(averaged)} {'are' if averaged[1:] else 'is'} these "
                "people's, not the population's: the intervals do not allow for how other people "
                "would differ."
            )
        if self.distribution == "weibull" and len(averaged) == len(others):
            if not (self.contaminants or self.timeouts):
                found += weibull_remarks.anticipations(predictors, posterior, draws)
            found += weibull_remarks.low_shapes(posterior)
        return found

    def _family_words(self) -> str:
        return (
            f"We fitted a hierarchical shifted-{self.likelihood.distribution.title} regression, "
            "after Rouder et al. (2008), with a shift and a shape for each person. The formula for "
            "the times is on their log rate."
        )

    def summary_words(self) -> str:
        return (
            "The mean shift and shape are these people's, not the population's. Coefficients are "
            "on the log rate, so a positive one means faster. An exponent is the effect on the log "
            "scale."
        )

    def describe(self) -> Description:
        rate, *others = ([formula.text, formula.person_column] for formula in self.formulas)
        return {
            "family": self.distribution,
            "formula": rate,
            "formulas": others,
            "priors": dict(self.priors.values),
            "contaminants": self.contaminants,
            "timeouts": self.timeouts,
        }

    @classmethod
    def restore(cls, description: Description, trials: Trials) -> Self:
        texts = [description["formula"], *description.get("formulas", [])]
        return cls(
            trials=trials,
            priors=PriorSettings(settings_for(description["family"]), description["priors"]),
            formulas=tuple(parse(*entry) for entry in texts),
            contaminants=description["contaminants"],
            timeouts=description.get("timeouts"),
            planned=False,
            distribution=description["family"],
        )
