"""How well chains have mixed. A value that cannot be computed counts as the worst possible."""

import arviz_stats
import jax.numpy as jnp
import numpy as np
from blackjax import diagnostics
from jaxtyping import Array, Float

from rtmpt_jax.target import Scalar

Draws = Float[np.ndarray, "chain draw parameter"]
ByParameter = Float[np.ndarray, " parameter"]


def ess_bulk(draws: Draws) -> ByParameter:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(arviz_stats.ess(draws, method="bulk"))


def r_hat(draws: Draws) -> ByParameter:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(arviz_stats.rhat(draws), nan=np.inf, posinf=np.inf)


def worst_mixing(_: None, draws: Float[Array, "chain draw parameter"]) -> tuple[Scalar, Scalar]:
    """The least ESS and the largest R-hat, as a step for draws that stay on a device."""
    ess, r_hat = diagnostics.ess_bulk(draws), diagnostics.rhat(draws)
    return jnp.nan_to_num(ess).min(), jnp.nan_to_num(r_hat, nan=jnp.inf).max()
