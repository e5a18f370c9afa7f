"""A model bound to labelled trials and priors: all that results, analyses and studies see."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Bool, Int, PyTree

from rtmpt_jax.data.columns import MS
from rtmpt_jax.data.raw import RawData
from rtmpt_jax.data.reader import Wanted
from rtmpt_jax.data.strays import screened
from rtmpt_jax.data.trials import Trials
from rtmpt_jax.devices.calls import Device, once
from rtmpt_jax.estimands import Estimands
from rtmpt_jax.formulas.columns import require_few_columns
from rtmpt_jax.formulas.groupings import ITEM, groupings_of, item_column
from rtmpt_jax.formulas.syntax import PERSON, Formula, parse
from rtmpt_jax.hierarchy.labels import Labels
from rtmpt_jax.hierarchy.population import Population
from rtmpt_jax.hierarchy.prediction import Predictand, predictands_of
from rtmpt_jax.hierarchy.predictors import Predictors
from rtmpt_jax.hierarchy.prior import PriorReader
from rtmpt_jax.hierarchy.readout import readout_of
from rtmpt_jax.hierarchy.schema import Schema
from rtmpt_jax.hierarchy.structure import design_of, structure_of
from rtmpt_jax.hierarchy.true_values import central_truth, population_of
from rtmpt_jax.likelihoods.contaminants import CONTAMINANTS, LOG_SD, MEDIAN, Contaminant
from rtmpt_jax.likelihoods.observation import Observation
from rtmpt_jax.likelihoods.protocol import Arrangement, Data, Occasions, Schedule, Untimed
from rtmpt_jax.models.posterior import Posterior
from rtmpt_jax.parameters.settings import PriorSettings
from rtmpt_jax.parameters.table import ParameterTable
from rtmpt_jax.parameters.truth import Truth
from rtmpt_jax.samplers.chain import Sampler
from rtmpt_jax.target import Responses, Target
from rtmpt_kernels.arrays import as_input

MOST_SHARED = 400
ONE_PERSON = "There is only one person"
Description = dict[str, Any]
"""JSON values."""


def parsed(formulas: str | Sequence[str], columns: Mapping[str, str] | None) -> tuple[Formula, ...]:
    person = (columns or {}).get(PERSON, PERSON)
    return tuple(
        parse(text, person) for text in ([formulas] if isinstance(formulas, str) else formulas)
    )


def wanted_by(formulas: Sequence[Formula]) -> Wanted:
    groupings = groupings_of(formulas)
    columns = [column for grouping in groupings for column in grouping.columns]
    return Wanted(
        covariates=list(dict.fromkeys(name for formula in formulas for name in formula.variables)),
        item=item_column(groupings) or (ITEM if ITEM in columns else None),
        groupings=list(dict.fromkeys(columns)),
        people_within=max((formula.people_within for formula in formulas), key=len, default=()),
    )


class Prepared(NamedTuple):
    trials: Trials
    priors: PriorSettings
    formulas: tuple[Formula, ...]
    contaminants: bool
    timeouts: str | None
    planned: bool


def prepared(
    trials: Trials,
    priors: PriorSettings,
    formulas: tuple[Formula, ...],
    contaminants: bool | None,
    raw: RawData,
    *,
    planned: bool,
    has_edge: bool = False,
) -> Prepared:
    """Settle what the trials decide: contaminants, and the prior for a lone person."""
    for formula in formulas:
        require_few_columns(formula, trials.table)
    timed = "rt" in trials.table
    if contaminants is None and any(formula.target == CONTAMINANTS.key for formula in formulas):
        contaminants = True
    trials, contaminants = screened(
        trials, bool(contaminants) if planned or not timed else contaminants, has_edge
    )
    timeouts = None if raw.deadline is None else raw.timeouts or "recorded"
    if not planned:
        priors.require_seconds(trials.table["rt"].median() if timed else math.inf)
    if not planned and trials.table[PERSON].nunique() == 1:
        alone = priors.for_one_person()
        note = (
            f"{ONE_PERSON}, so the estimates are theirs and not a population's. SDs "
            "and correlations across people cannot be estimated, and the SDs are held near 0."
            if alone
            else f"{ONE_PERSON}, so how far the population lies from them is the "
            "prior's guess. Report their own values: persons.csv or `fit.summary('person')`."
        )
        trials, priors = replace(trials, notes=(*trials.notes, note)), alone or priors
    return Prepared(trials, priors, formulas, contaminants, timeouts, planned)


@dataclass(frozen=True, eq=False)
class BoundModel(ABC):
    trials: Trials
    priors: PriorSettings
    formulas: tuple[Formula, ...]
    contaminants: bool
    timeouts: str | None
    """With a deadline, "recorded", "unrecorded" or "untimed"."""
    planned: bool
    """Whether the responses are yet to be simulated, so that shapes must hold for any."""

    posterior_type: ClassVar[type[Posterior]] = Posterior
    has_groups: ClassVar[bool] = False

    def __post_init__(self) -> None:
        _ = self.data, self.estimands  # bad formulas and priors fail now

    # What each kind of model says for itself.

    @property
    @abstractmethod
    def table(self) -> ParameterTable: ...

    @property
    @abstractmethod
    def explained(self) -> list[str]:
        """The columns whose probability the likelihood is."""

    @abstractmethod
    def formulas_by_key(self) -> dict[str, Formula]: ...

    def applies(self, key: str, rows: pd.DataFrame) -> Bool[np.ndarray, " trial"]:
        """The trials that depend on a parameter."""
        return np.ones(len(rows), bool)

    @cached_property
    def categories(self) -> Int[np.ndarray, " trial"]:
        """In the input's order."""
        return np.zeros(len(self.trials.table), int)

    @property
    def inequalities(self) -> list[str]:
        return []

    @property
    def untimed(self) -> Untimed | None:
        return None

    @abstractmethod
    def _arrange(self) -> Arrangement: ...

    @abstractmethod
    def _label(self, labels: Labels) -> None:
        """Add all that is reported, in the order of the summary."""

    @abstractmethod
    def sampler(self, name: str) -> Sampler: ...

    @cached_property
    def predictands(self) -> dict[str, Predictand]:
        """By key."""
        return predictands_of(self.predictors)

    def remarks(self) -> list[str]:
        """What users should know about this model for these trials, before it is fitted."""
        return []

    def findings(self, posterior: xr.Dataset, draws: xr.Dataset) -> list[str]:
        """And afterwards. ``draws`` are the named parameters."""
        return []

    @property
    def prior_from_trials(self) -> str:
        """Any part of the prior that the trials set, in words."""
        return ""

    @abstractmethod
    def _family_words(self) -> str: ...

    @abstractmethod
    def summary_words(self) -> str:
        """How to read the population's estimates."""

    @abstractmethod
    def describe(self) -> Description:
        """Everything but the trials."""

    @classmethod
    @abstractmethod
    def restore(cls, description: Description, trials: Trials) -> Self:
        """The inverse of `describe`."""

    # What follows from that.

    @cached_property
    def order(self) -> Int[np.ndarray, " trial"]:
        """The target sees the trials in this order, so the input's order changes no draw."""
        return self.trials.order(self.categories)

    @cached_property
    def responses(self) -> Responses:
        rt = (
            self.trials.table["rt"].to_numpy()
            if "rt" in self.explained
            else np.ones(len(self.order))
        )
        return Responses(as_input(self.categories[self.order]), as_input(rt[self.order]))

    @cached_property
    def predictors(self) -> Predictors:
        rows, formulas = self.trials.table.iloc[self.order].set_index("row"), self.formulas_by_key()
        applies = {key: self.applies(key, rows) for key in formulas}
        groupings = groupings_of(self.formulas)
        return Predictors(
            self.table, formulas, applies, rows, self.trials.declared, groupings, self.has_groups
        )

    @cached_property
    def _arrangement(self) -> Arrangement:
        return self._arrange()

    @cached_property
    def _prior(self) -> PriorReader:
        return PriorReader(self.priors, self.predictors, self.inequalities)

    @cached_property
    def target(self) -> Posterior:
        grids = self._arrangement.grids
        logit_size = math.prod(grids[CONTAMINANTS.key].shape) if self.contaminants else 0
        observation = Observation(self._arrangement.likelihood, logit_size, self.timeouts)
        return self.posterior_type(structure_of(self.predictors, grids), observation)

    def _schedule(self) -> Schedule:
        arrangement, rows = self._arrangement, self.predictors.rows
        occasion, count = arrangement.occasion, arrangement.occasions
        deadline, place = np.full(count, 1.0 if self.timeouts else np.inf), np.zeros(count, int)
        if self.timeouts:
            deadline[occasion] = rows["deadline"]
        if self.contaminants:
            place[occasion] = arrangement.grids[CONTAMINANTS.key].place
        choices = np.ones(count, int)
        choices[occasion] = arrangement.choices
        trials = np.bincount(occasion, minlength=count).astype(float)
        contaminant = np.log(self._prior.shared(MEDIAN)), self._prior.shared(LOG_SD)
        return Schedule(
            person=as_input(self.predictors.codes[PERSON]),
            occasion=as_input(occasion),
            occasions=Occasions._make(map(as_input, (deadline, trials, place, choices))),
            first_category=as_input(arrangement.first_category),
            contaminant=Contaminant._make(map(as_input, contaminant)),
            untimed=self.untimed,
        )

    @cached_property
    def data(self) -> Data:
        """The target's, without responses."""
        arrangement = self._arrangement
        return Data(
            prior=self._prior.arrays(self.target.structure),
            design=design_of(self.predictors, arrangement.grids, arrangement.unit),
            readout=readout_of(self.predictors),
            schedule=self._schedule(),
            layout=arrangement.layout,
        )

    @cached_property
    def estimands(self) -> Estimands:
        labels = Labels(self.predictors, self.target.structure)
        self._label(labels)
        return labels.estimands

    @cached_property
    def schema(self) -> Schema:
        return Schema(self.predictors)

    @property
    def integrable(self) -> bool:
        """Whether all people share so few parameters that a fit's draws can outline them."""
        sizes = self.target.dimensions
        return sizes.dense + sizes.diagonal <= MOST_SHARED

    @property
    def variables(self) -> Sequence[str]:
        """The covariates of its formulas."""
        return wanted_by(self.formulas).covariates

    @property
    def person_column(self) -> str:
        """What the formulas call it."""
        return self.formulas[0].person_column if self.formulas else PERSON

    def labelled(self, responses: Responses) -> pd.DataFrame:
        """The trials in the input's order, with these responses and with times in ms."""
        rt = np.asarray(responses.rt)[np.argsort(self.order)]
        table = self.trials.design.assign(rt=np.where(rt < np.inf, rt * MS, np.nan))
        return table.assign(deadline=MS * table["deadline"]) if self.timeouts else table

    def population(self, truth: Truth | None) -> Population | None:
        """The truth as `Target.draw` takes it. None stands for a prior that is firm enough."""
        if truth is not None:
            return population_of(truth, self.predictors)
        for entry, law in self.predictors.laws.items():
            law.require_firm(self._prior.lookup(entry))
        return None

    def truth(self, posterior: xr.Dataset) -> Truth:
        """The posterior's central values."""
        return central_truth(self.predictors, self.estimands, self._prior, posterior)

    def deadline_words(self) -> list[str]:
        if not self.timeouts:
            return []
        first, last = MS * self.trials.table["deadline"].agg(["min", "max"])
        if first == last:
            return [f"Responses had a deadline of {first:g} ms."]
        return [f"Each trial had a deadline of its own, from {first:g} to {last:g} ms."]

    def model_words(self) -> str:
        """For the methods of a paper, as are the `prior_words`."""
        sentences = [self._family_words()]
        if self.formulas:
            were = "formulas were" if self.formulas[1:] else "formula was"
            sentences.append(f"The {were} {'; '.join(f.text for f in self.formulas)}.")
        if self.contaminants:
            median, log_sd = map(self._prior.shared, (MEDIAN, LOG_SD))
            sentences.append(
                f"Contaminant times were log-normal (median {median:g} s, log SD {log_sd:g})."
            )
        elif "rt" in self.explained:
            sentences.append("The model had no contaminants.")
        return " ".join(sentences)

    def prior_words(self) -> str:
        return self._prior.words()


def observe(target: Target, design: PyTree, responses: Responses) -> PyTree:
    return target.observe(design, responses).observed


def observed_data(bound: BoundModel, device: Device) -> Data:
    observed = once(device, observe, bound.target, bound.data, bound.responses)
    return bound.data._replace(observed=observed)
