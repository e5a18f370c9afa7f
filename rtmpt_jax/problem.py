"""What results need from a kind of model: one family bound to labelled trials and priors."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float, Int

from rtmpt_jax.catalogue import Catalogue
from rtmpt_jax.data.trials import Trials
from rtmpt_jax.devices.calls import Device, once
from rtmpt_jax.family import Data, Family, Responses
from rtmpt_jax.hierarchy.schema import Arrays
from rtmpt_jax.hierarchy.truth import Truth
from rtmpt_jax.samplers.chain import Sampler


class Prediction(NamedTuple):
    labels: dict[str, str]
    draws: Float[np.ndarray, "chain draw row"]


class Naming(Protocol):
    """Between a family's quantities, at many draws, and the named parameters that a fit keeps."""

    def named(self, quantities: Arrays) -> xr.Dataset:
        """From arrays with the leading axes (chain, draw)."""

    def quantities(self, parameters: xr.Dataset) -> Arrays:
        """From draws along the one axis ``draw``."""


class Problem(Protocol):
    @property
    def trials(self) -> Trials: ...

    @property
    def order(self) -> Int[np.ndarray, " trial"]:
        """The family sees the trials in this order, so the input's order changes no draw."""

    @property
    def family(self) -> Family: ...

    @property
    def design(self) -> Data:
        """The family's data, without responses."""

    @property
    def responses(self) -> Responses: ...

    @property
    def catalogue(self) -> Catalogue: ...

    @property
    def naming(self) -> Naming: ...

    @property
    def person_column(self) -> str:
        """What the formulas call it."""

    @property
    def explained(self) -> list[str]:
        """The columns whose probability the likelihood is."""

    def sampler(self, name: str) -> Sampler: ...

    def labelled(self, responses: Responses) -> pd.DataFrame:
        """The trials in the input's order, with these responses and with times in ms."""

    def predicted(self, posterior: xr.Dataset, table: pd.DataFrame) -> list[Prediction]:
        """What the model expects at each row's covariates, and for its ``person`` if it has one.

        The posterior includes the named parameters' ``person_effect``, along the axis ``effect``.
        """

    def population(self, truth: Truth | None) -> Any:
        """The truth as `Family.draw` takes it. None stands for a prior that is firm enough."""

    def truth(self, posterior: xr.Dataset) -> Truth:
        """The posterior's central values."""

    def remarks(self, posterior: xr.Dataset | None) -> list[str]:
        """What users should know about this model for these trials, before or after the fit."""

    def methods(self) -> str:
        """The model and its priors, in words for a paper."""

    def describe(self) -> dict[str, Any]:
        """Everything but the trials, as JSON values."""

    @classmethod
    def restore(cls, description: dict[str, Any], trials: Trials) -> "Problem":
        """The inverse of `describe`."""


def observe(family: Family, design: Data, responses: Responses) -> Any:
    return family.observe(design, responses).observed


def observed_data(problem: Problem, device: Device) -> Data:
    observed = once(device, observe, problem.family, problem.design, problem.responses)
    return problem.design._replace(observed=observed)
