"""An RT-MPT model bound to labelled trials and priors."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Int

from rtmpt_jax.catalogue import Catalogue
from rtmpt_jax.data.categories import category_codes
from rtmpt_jax.data.columns import MS
from rtmpt_jax.data.reading import read_trials
from rtmpt_jax.data.strays import screened
from rtmpt_jax.data.tables import Source
from rtmpt_jax.data.trials import Trials
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.family import Responses
from rtmpt_jax.formulas.columns import require_few_columns
from rtmpt_jax.formulas.syntax import Formula, parse
from rtmpt_jax.hierarchy.settings import PriorChoice
from rtmpt_jax.hierarchy.truth import Truth
from rtmpt_jax.problem import Prediction
from rtmpt_jax.process import gibbs, likelihood, remarks
from rtmpt_jax.process.arrays import Packing, Plan, ProcessData, Structure
from rtmpt_jax.process.coefficients import Coefficients, formula_targets
from rtmpt_jax.process.generation import PopulationValues
from rtmpt_jax.process.labels import Labels
from rtmpt_jax.process.parameters import ProcessParameters
from rtmpt_jax.process.planning import lay_out
from rtmpt_jax.process.posterior import ProcessPosterior
from rtmpt_jax.process.prediction import predictions
from rtmpt_jax.process.priors import Priors
from rtmpt_jax.process.truth import population_values
from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.chain import Sampler
from rtmpt_jax.trees.model import Model

_LEAST_OMEGA_SHAPE = 0.5
_EXTREME = 10  # times this far from the median, either way, are too much for plain nodes


@dataclass(frozen=True, eq=False)
class ProcessProblem:
    """A `Problem`."""

    model: Model
    trials: Trials
    priors: Priors
    formulas: tuple[Formula, ...] = ()
    times: bool = True
    contaminants: bool = False
    timeouts: str | None = None
    """With a deadline, "recorded" or "unrecorded"."""
    planned: bool = False
    """Whether the responses are yet to be simulated, so that shapes must hold for any."""

    def __post_init__(self) -> None:
        if not self.model.processes or not (self.times or self.model.free_probabilities):
            raise InputError("The model has no process to estimate.")
        if not self.times and (self.contaminants or self.timeouts):
            raise InputError("Contaminants and deadlines need the times.")
        _ = self.design  # bad formulas and priors fail now

    @classmethod
    def read(
        cls,
        model: Model,
        source: Source,
        *,
        formulas: str | Sequence[str] = (),
        contaminants: bool | None = None,
        priors: Priors | PriorChoice = None,
        planned: bool = False,
        **reading: Any,
    ) -> "ProcessProblem":
        """The options are those of `fit`."""
        person = (reading.get("columns") or {}).get("person", "person")
        texts = [formulas] if isinstance(formulas, str) else formulas
        parsed = tuple(parse(text, person) for text in texts)
        formula_targets(model, parsed)  # a wrong name fails before a long file is read
        items = {formula.item_column for formula in parsed if formula.item_column}
        if len(items) > 1:
            raise InputError(f"The formulas name different columns of items: {listing(items)}.")
        covariates = list(dict.fromkeys(name for formula in parsed for name in formula.variables))
        times, item = bool(reading.pop("times", True)), min(items, default=None)
        reading |= {"covariates": covariates, "item": item, "with_times": times}
        trials = read_trials(model, source, planned=planned, **reading)
        for formula in parsed:
            require_few_columns(formula, trials.table)
        timeouts = (
            None if reading.get("deadline") is None else reading.get("timeouts") or "recorded"
        )
        if times and not planned:
            trials, contaminants = screened(trials, contaminants)
        options = times, bool(contaminants), timeouts, planned
        chosen = Priors.of(priors)
        if not planned:
            trials, chosen = chosen.suited_to(trials)
        return cls(model, trials, chosen, parsed, *options)

    @cached_property
    def _categories(self) -> Int[np.ndarray, " trial"]:
        """A time-out gets the first category of its tree."""
        table, trees = self.trials.table, [category.tree for category in self.model.categories]
        codes = category_codes(self.model, table)
        return np.where(codes < 0, table["tree"].map(trees.index), codes)

    @cached_property
    def order(self) -> Int[np.ndarray, " trial"]:
        return self.trials.order(self._categories)

    @cached_property
    def responses(self) -> Responses:
        rt = self.trials.table["rt"].to_numpy() if self.times else np.ones(len(self.order))
        parts: Any = self._categories[self.order], rt[self.order]
        return Responses(*parts)

    @cached_property
    def coefficients(self) -> Coefficients:
        rows = self.trials.table.iloc[self.order].set_index("row")
        options = {"times": self.times, "contaminants": self.contaminants}
        return Coefficients(self.model, self.formulas, rows, self.trials.declared, **options)

    @cached_property
    def _laid_out(self) -> tuple[Structure, Plan]:
        return lay_out(self.coefficients, times=self.times, timeouts=self.timeouts)

    @cached_property
    def _labels(self) -> Labels:
        return Labels(self.coefficients, self._laid_out[0])

    @property
    def catalogue(self) -> Catalogue:
        return self._labels.catalogue

    @cached_property
    def naming(self) -> ProcessParameters:
        groups = np.asarray(self.design.plan.groups)
        return ProcessParameters(self.coefficients, self.catalogue.coordinates, groups)

    @property
    def person_column(self) -> str:
        return self.formulas[0].person_column if self.formulas else "person"

    @property
    def explained(self) -> list[str]:
        return ["tree", "category"] + ["rt"] * self.times

    @cached_property
    def design(self) -> ProcessData:
        structure, plan = self._laid_out
        return ProcessData(self.priors.arrays(structure), plan, self._labels.readout)

    @cached_property
    def family(self) -> ProcessPosterior:
        (structure, plan), (category, rt) = self._laid_out, self.responses
        if structure.per_trial:
            return ProcessPosterior(structure, Packing(len(rt), 1, 0))
        copy_of = structure.lowered.category_copy
        counts = np.zeros((len(copy_of), structure.persons.members), int)
        np.add.at(
            counts, (likelihood.copied_category(structure, plan.copy, category), plan.unit), 1
        )
        if self.planned:
            by_copy = pd.DataFrame(counts).groupby(copy_of).transform("mean")
            counts = np.ceil(by_copy.to_numpy()).astype(int)
        relative = np.abs(np.log(rt[rt < np.inf] / np.median(rt[rt < np.inf])))
        nodes = self.times and (self.contaminants or relative.max() < np.log(_EXTREME))
        packing = Packing.for_counts(
            counts, nodes=bool(nodes), spare=self.planned, mixture=self.contaminants
        )
        return ProcessPosterior(structure, packing)

    def sampler(self, name: str) -> Sampler:
        if name == "hmc":
            return hmc.advance
        per_trial = self._laid_out[0].per_trial
        beyond = {
            "item effects or covariates that change from trial to trial": per_trial,
            "deadlines": self.timeouts,
            "counts without times": not self.times,
        }
        if found := [what for what, present in beyond.items() if present]:
            raise InputError(f"The Gibbs sampler cannot fit {found[0]}. Use the sampler hmc.")
        return gibbs.advance

    def labelled(self, responses: Responses) -> pd.DataFrame:
        category, rt = (np.asarray(x)[np.argsort(self.order)] for x in responses)
        names = np.array([c.name for c in self.model.categories], object)[category]
        table = self.trials.design.assign(
            category=np.where(rt < np.inf, names, None), rt=np.where(rt < np.inf, rt * MS, np.nan)
        )
        if self.timeouts:
            table["deadline"] *= MS
        return table if self.times else table.drop(columns="rt")

    def predicted(self, posterior: xr.Dataset, table: pd.DataFrame) -> list[Prediction]:
        return predictions(self.coefficients, posterior, table)

    def population(self, truth: Truth | None) -> PopulationValues | None:
        if truth is None and self.times and self.priors.omega_shape < _LEAST_OMEGA_SHAPE:
            raise InputError(
                "This prior of omega^2 is too vague to simulate from. State one in [priors] with "
                f"an omega_shape of at least {_LEAST_OMEGA_SHAPE}, as the default has."
            )
        return None if truth is None else population_values(truth, self.coefficients, self._labels)

    def truth(self, posterior: xr.Dataset) -> Truth:
        predictors = self.coefficients.predictors
        keys = [
            key
            for key, (own, written, _) in self._labels.equations.items()
            if written or own.parameter not in predictors
        ]
        truth = Truth.central(self.catalogue, posterior, keys)
        if not self.times:
            return truth
        return replace(
            truth,
            motor_sd=float(posterior["motor_sd"].median()),
            variance_df=self.priors.variance_df,
            max_motor_sd=float(posterior["person_motor_sd"].median(["chain", "draw"]).max()),
        )

    def remarks(self, posterior: xr.Dataset | None) -> list[str]:
        table = self.trials.table
        exposed = self.times and not self.contaminants
        return [
            *remarks.about_design(self.coefficients, self.times),
            *(remarks.about_motor_times(self.model) if self.times else []),
            *(remarks.about_extreme_times(table) if exposed else []),
        ]

    def methods(self) -> str:
        model = self.model
        kind = (
            "RT-MPT model (Klauer & Kellen, 2018), with exponential process times and "
            "truncated-normal motor times,"
            if self.times
            else "latent-trait MPT model, without the response times,"
        )
        text = f"We fitted a hierarchical {kind} of the processes {', '.join(model.processes)}."
        if model.restricted:
            text += f" The restrictions were {', '.join(model.restricted)}."
        if self.formulas:
            text += f" The formulas were {'; '.join(formula.text for formula in self.formulas)}."
        return f"{text} {self.priors.words(self._laid_out[0])}"

    def describe(self) -> dict[str, Any]:
        return {
            "family": "rtmpt",
            "model": asdict(self.model),
            "priors": self.priors.described(),
            "formulas": [[formula.text, formula.person_column] for formula in self.formulas],
            "options": {
                name: getattr(self, name) for name in ("times", "contaminants", "timeouts")
            },
        }

    @classmethod
    def restore(cls, description: dict[str, Any], trials: Trials) -> "ProcessProblem":
        model = description["model"]
        responses = tuple(tuple(entry) for entry in model["response_map"])
        restored = Model(model["text"], tuple(model["restrictions"]), responses)
        formulas = tuple(parse(*entry) for entry in description["formulas"])
        priors = Priors(**description["priors"])
        return cls(restored, trials, priors, formulas, **description["options"])
