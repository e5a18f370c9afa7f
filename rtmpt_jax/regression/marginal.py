"""The likelihood of each item's trials, with the item's effect integrated out.

Item effects can absorb a wrong law. Integrated out, they cannot: a law whose residuals are larger
predicts a new item less well.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rtmpt_jax.family import Pointwise, Quantities
from rtmpt_jax.regression.arrays import Tiled, WeibullData
from rtmpt_jax.regression.likelihood import gaps, log_rates, personal, tiled
from rtmpt_jax.regression.posterior import WeibullPosterior

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
_NEWTON_STEPS = 6


@dataclass(frozen=True)
class ItemsIntegrated:
    """For a family with one intercept for each item. Its points are the items."""

    family: WeibullPosterior

    def plug_in(self, draws: Quantities, weights: Array, data: WeibullData) -> Quantities:
        return self.family.plug_in(draws, weights, data)

    def pointwise(self, quantities: Quantities, data: WeibullData) -> Pointwise:
        """By Gauss-Hermite quadrature about each item's conditional mode."""
        family, plan, (drawn,) = self.family, data.plan, quantities["item"]
        own = personal(quantities, gaps(quantities, data), plan)
        log_rate = log_rates(quantities, own, plan)
        precision = 1 / quantities["item_covariance"][0, 0]

        def by_item(values: Tiled) -> Float[Array, " item"]:
            flat = jnp.where(plan.real, values, 0).ravel()
            return jax.ops.segment_sum(flat, plan.item.ravel(), family.items.members)

        _, share, e = tiled(own, log_rate, data)
        count, exposure, mode = by_item(1 - share), by_item((1 - share) * e), drawn
        for _ in range(_NEWTON_STEPS):
            expected = exposure * jnp.exp(mode - drawn)
            mode += jnp.clip((count - expected - precision * mode) / (expected + precision), -1, 1)
        sd = (expected + precision) ** -0.5

        def at(node: Array) -> Float[Array, " item"]:
            effect = mode + sd * node
            values = tiled(own, log_rate + (effect - drawn)[plan.item], data)[0]
            return by_item(values) + (node**2 - precision * effect**2) / 2

        weights = _WEIGHTS[:, None] / _WEIGHTS.sum()
        values = jax.nn.logsumexp(jax.lax.map(at, jnp.asarray(_NODES)), 0, weights)
        return Pointwise(values + jnp.log(sd**2 * precision) / 2, jnp.zeros_like(values))
