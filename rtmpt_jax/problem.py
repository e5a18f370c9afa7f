"""What results need from a kind of model: one family bound to labelled trials and priors."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float

from rtmpt_jax.data.trials import Trials
from rtmpt_jax.family import Data, Family
from rtmpt_jax.samplers.chain import Sampler
from rtmpt_jax.samplers.device import Device

Quantities = dict[str, Float[np.ndarray, "chain draw ..."]]
"""Draws of `Family.quantities`."""


class Estimates(NamedTuple):
    """Scalar parameters in users' units, with a row of labels for each."""

    labels: pd.DataFrame
    draws: Float[np.ndarray, "chain draw parameter"]


class Problem(Protocol):
    @property
    def trials(self) -> Trials: ...

    @property
    def family(self) -> Family: ...

    def data(self, device: Device) -> Data: ...

    def sampler(self, name: str) -> Sampler: ...

    def posterior(self, quantities: Quantities) -> xr.Dataset:
        """The draws under the user's labels and in the user's units."""

    def estimates(self, posterior: xr.Dataset, level: str) -> Estimates:
        """The free parameters of the level "population", "correlation" or "person"."""

    def cautions(self) -> list[str]:
        """What users should know about this model for these trials."""

    def describe(self) -> dict[str, Any]:
        """Everything but the trials, as JSON values."""
