"""The priors of a shifted-Weibull regression, by name."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float

from rtmpt_jax.family import Scalar
from rtmpt_jax.hierarchy.contaminants import Contaminant
from rtmpt_jax.hierarchy.covariance import CovariancePrior
from rtmpt_jax.hierarchy.effects import Layer
from rtmpt_jax.hierarchy.settings import SLOPE_SCALE, SharedPriors


class WeibullPriorArrays(NamedTuple):
    location: Float[Array, " mean"]
    sd: Float[Array, " mean"]
    persons: CovariancePrior
    items: CovariancePrior
    contaminant: Contaminant
    shift_low: Scalar
    shift_high: Scalar


@dataclass(frozen=True, kw_only=True)
class WeibullPriors(SharedPriors):
    """Weak, proper priors, in seconds. The paper's 1/variance priors give no proper posterior."""

    intercept_mean: float = 0.0
    """The log rate at the covariates' means is Normal(intercept_mean, intercept_sd)."""
    intercept_sd: float = 5.0
    effect_sd: float = 3.0
    """Standardised effects on the log rate are Normal(0, effect_sd)."""
    log_shape_mean: float = 0.5
    """The mean of people's log shapes is Normal(log_shape_mean, log_shape_sd)."""
    log_shape_sd: float = 0.7
    scale_mean: float = 0.0
    """Person effects are scaled by xi, which is Normal(scale_mean, scale_sd) for intercepts, and
    0.3 times that for slopes and log shapes."""
    scale_sd: float = 1.0
    extra_df: float = 1.0
    shift_low: float = 0.0
    """A person's shift is uniform from here to their fastest time, or to shift_high if sooner."""
    shift_high: float = 3600.0

    def arrays(
        self, fixed: int, is_location: Bool[np.ndarray, " column"], persons: Layer, items: Layer
    ) -> WeibullPriorArrays:
        means = [(self.intercept_mean, self.intercept_sd), *[(0, self.effect_sd)] * (fixed - 1)]
        means += [(self.log_shape_mean, self.log_shape_sd)]
        means += [(self.contaminant_logit, self.contaminant_logit_sd)]
        shrink = np.append(np.where(is_location, 1, SLOPE_SCALE), SLOPE_SCALE)
        scales = np.column_stack([np.outer([abs(self.scale_mean), self.scale_sd], shrink), [0, 1]])
        df = np.repeat(persons.blocks, persons.blocks) + self.extra_df
        covariance: Any = *scales[:, : persons.size], df
        parts: Any = (
            *np.array(means[: fixed + persons.size - len(is_location)]).T,
            CovariancePrior(*covariance),
            self.items(items.blocks, items.units),
            self.contaminant,
            *np.array([self.shift_low, self.shift_high]),
        )
        return WeibullPriorArrays(*parts)

    def words(self, items: bool, contaminants: bool) -> str:
        top = "geometric mean time" if contaminants else "fastest time"
        cap = f" (at most {self.shift_high:g})" * (self.shift_high != WeibullPriors.shift_high)
        return (
            "Priors (in seconds; normals with their SD) were "
            f"Normal({self.intercept_mean:g}, {self.intercept_sd:g}) for the log rate at the "
            f"covariates' means, Normal(0, {self.effect_sd:g}) for standardised effects, "
            f"Normal({self.log_shape_mean:g}, {self.log_shape_sd:g}) for the mean log shape, and "
            f"uniform from {self.shift_low:g} to the person's {top}{cap} for shifts. Person "
            f"effects had a scaled inverse-Wishart prior (dimension + {self.extra_df:g} degrees of "
            f"freedom, scales Normal({self.scale_mean:g}, {self.scale_sd:g}), times {SLOPE_SCALE} "
            f"for slopes and log shapes).{self._shared_words(items, contaminants)}"
        )
