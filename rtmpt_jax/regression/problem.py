"""A shifted-Weibull regression bound to labelled trials and priors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Int
from scipy.linalg import block_diag
from scipy.special import logit

from rtmpt_jax.catalogue import Catalogue
from rtmpt_jax.data.columns import MS
from rtmpt_jax.data.reading import read_times
from rtmpt_jax.data.strays import screened
from rtmpt_jax.data.tables import Source
from rtmpt_jax.data.trials import ONE_GROUP, Trials
from rtmpt_jax.errors import InputError
from rtmpt_jax.family import Responses
from rtmpt_jax.formulas.columns import INTERCEPT, require_few_columns
from rtmpt_jax.formulas.predictor import Predictor
from rtmpt_jax.formulas.syntax import Formula, parse
from rtmpt_jax.hierarchy.effects import Layer
from rtmpt_jax.hierarchy.settings import PriorChoice, per_parameter
from rtmpt_jax.hierarchy.truth import Truth
from rtmpt_jax.problem import Prediction
from rtmpt_jax.regression import curves, labels, shifts
from rtmpt_jax.regression.arrays import Plan, Readout, WeibullData, lay_out
from rtmpt_jax.regression.parameters import WeibullParameters
from rtmpt_jax.regression.posterior import PopulationValues, WeibullPosterior
from rtmpt_jax.regression.priors import WeibullPriors
from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.chain import Sampler

_OWN_NAMES = ("shift", "shape", "contaminants", INTERCEPT)


@dataclass(frozen=True, eq=False)
class WeibullProblem:
    """A `Problem`."""

    formula: Formula
    trials: Trials
    priors: WeibullPriors
    contaminants: bool = False

    def __post_init__(self) -> None:
        if taken := set(self.formula.variables) & set(_OWN_NAMES):
            raise InputError(f"A covariate cannot be called '{min(taken)}'. Rename the column.")
        if self.priors.shift_low >= min(self.priors.shift_high, self.trials.table["rt"].min()):
            raise InputError("The prior's shift_low must lie below shift_high and every time.")
        _ = self.design  # a bad formula fails now

    @classmethod
    def read(
        cls,
        formula: str,
        source: Source,
        *,
        contaminants: bool | None = None,
        priors: WeibullPriors | PriorChoice = None,
        columns: Mapping[str, str] | None = None,
        unit: str | None = None,
        outliers: str | None = None,
        planned: bool = False,
    ) -> "WeibullProblem":
        """The options are those of `regress`."""
        parsed = parse(formula, (columns or {}).get("person", "person"))
        if "(" in parsed.target:
            raise InputError(f"The left of '{formula}' must be the column of times, untransformed.")
        trials = read_times(
            source,
            columns={"rt": parsed.target} | dict(columns or {}),
            unit=unit,
            outliers=outliers,
            covariates=parsed.variables,
            item=parsed.item_column,
            planned=planned,
        )
        require_few_columns(parsed, trials.table)
        trials, contaminants = screened(trials, contaminants, edge=True)
        chosen = WeibullPriors.of(priors)
        if not planned:
            trials, chosen = chosen.suited_to(trials)
        return cls(parsed, trials, chosen, contaminants)

    @cached_property
    def order(self) -> Int[np.ndarray, " trial"]:
        return self.trials.order()

    @cached_property
    def predictor(self) -> Predictor:
        rows = self.trials.table.iloc[self.order].set_index("row")
        return Predictor(self.formula, rows, self.trials.declared, people_first=False)

    @property
    def responses(self) -> Responses:
        parts: Any = np.zeros(len(self.order), int), self.predictor.rows["rt"].to_numpy()
        return Responses(*parts)

    @property
    def person_column(self) -> str:
        return self.formula.person_column

    @property
    def explained(self) -> list[str]:
        return ["rt"]

    @cached_property
    def _plan(self) -> Plan:
        return lay_out(self.predictor)

    @cached_property
    def family(self) -> WeibullPosterior:
        person, item, plan = self.predictor.person, self.predictor.item, self._plan
        blocks = (*person.blocks, *[1] * (1 + self.contaminants))
        return WeibullPosterior(
            len(plan.fixed),
            Layer("person", blocks, len(self.trials.levels("person")), (1.0,) * sum(blocks)),
            Layer("item", item.blocks, plan.absorbed.shape[-1], (1.0,) * len(item.names)),
            self.contaminants,
            plan.real.size,
        )

    @cached_property
    def design(self) -> WeibullData:
        predictor, family, names = self.predictor, self.family, np.array(self.predictor.fixed.names)
        readout: Any = (
            predictor.transform,
            block_diag(predictor.person.transform, np.eye(1 + self.contaminants)),
            predictor.item.transform,
            (np.array(predictor.person.names)[:, None] == names).astype(float),
            np.flatnonzero(names != INTERCEPT),
        )
        prior = self.priors.arrays(family.fixed, predictor.person.is_location, *family.layers)
        return WeibullData(prior, self._plan, Readout(*readout))

    @cached_property
    def catalogue(self) -> Catalogue:
        return labels.catalogue_of(self.predictor, self.family, self.trials)

    @cached_property
    def naming(self) -> WeibullParameters:
        return WeibullParameters(self.design.readout, self.catalogue.coordinates)

    def sampler(self, name: str) -> Sampler:
        if name != "hmc":
            raise InputError("A regression is fitted with the sampler hmc.")
        return hmc.advance

    def labelled(self, responses: Responses) -> pd.DataFrame:
        rt = np.asarray(responses.rt)[np.argsort(self.order)]
        return self.trials.design.assign(rt=rt * MS)

    def predicted(self, posterior: xr.Dataset, table: pd.DataFrame) -> list[Prediction]:
        draws = curves.mean_rt(self.predictor, posterior, table)
        return [Prediction({"quantity": "mean_rt"}, draws)]

    def population(self, truth: Truth | None) -> PopulationValues | None:
        if truth is None:
            if self.priors.shift_high == WeibullPriors.shift_high:
                raise InputError("To simulate from the prior, state its shift_high, in seconds.")
            return None
        readout, coordinates = self.design.readout, self.catalogue.coordinates
        names = [*coordinates["term"], "shift", "shape", *["contaminants"] * self.contaminants]
        given = per_parameter(truth.of_group(ONE_GROUP), names, "The truth", None)
        written, (shift, shape, *rate) = np.split(given, [len(readout.fixed)])
        if shift < 0 or shape <= 0 or not all(0 < share < 1 for share in rate):
            raise InputError("The true shift, shape or rate of contaminants is out of range.")
        root = truth.person_factor([*coordinates["parameter"], "shift"])
        variance = (root**2).sum(1)
        log_shape = np.log(shape) - variance[len(coordinates["person_term"])] / 2
        parts: Any = (
            np.concatenate([np.linalg.solve(readout.fixed, written), [log_shape], logit(rate)]),
            np.linalg.solve(readout.persons, root[:-1, :-1]),
            np.linalg.solve(readout.items, truth.item_factor(self.predictor.item.names)),
            shift / MS,
            np.sqrt(variance[-1]) / MS,
        )
        return PopulationValues(*parts)

    def truth(self, posterior: xr.Dataset) -> Truth:
        keys = [
            *self.predictor.fixed.names,
            "shift",
            "shape",
            *["contaminants"] * self.contaminants,
        ]
        truth = Truth.central(self.catalogue, posterior, keys)
        spread = float(posterior["person_shift"].std("person").median())
        assert isinstance(truth.sds, Mapping)
        return replace(truth, sds={**truth.sds, "shift": spread})

    def remarks(self, posterior: xr.Dataset | None) -> list[str]:
        if posterior is None:
            return []
        pinned = [] if self.contaminants else shifts.anticipations(self.predictor, posterior)
        has_curve = INTERCEPT in self.predictor.fixed.names
        curve = [curves.statement(self.predictor, posterior)] if has_curve else []
        whose = (
            "The mean shift and shape are these people's, not the population's: their intervals "
            "do not allow for how other people would differ."
        )
        several = posterior.sizes["person"] > 1
        return [*curve, *[whose] * several, *pinned, *shifts.low_shapes(posterior)]

    def methods(self) -> str:
        return (
            "We fitted the hierarchical shifted-Weibull regression of Rouder et al. (2008), with a "
            f"shift and a shape for each person and the formula {self.formula.text} on the log "
            f"rate. {self.priors.words(bool(self.formula.item), self.contaminants)}"
        )

    def describe(self) -> dict[str, Any]:
        return {
            "family": "weibull",
            "formula": [self.formula.text, self.formula.person_column],
            "priors": self.priors.described(),
            "contaminants": self.contaminants,
        }

    @classmethod
    def restore(cls, description: dict[str, Any], trials: Trials) -> "WeibullProblem":
        priors = WeibullPriors(**description["priors"])
        return cls(parse(*description["formula"]), trials, priors, description["contaminants"])
