"""The likelihood of each item's trials in a regression, with the item's effect integrated out.

Item effects can absorb a wrong law. Integrated out, they cannot: a law whose residuals are larger
predicts a new item less well.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rtmpt_jax.formulas.groupings import ITEM
from rtmpt_jax.hierarchy.state import Values
from rtmpt_jax.likelihoods.regression.likelihood import RegressionData
from rtmpt_jax.models.bound import BoundModel
from rtmpt_jax.models.posterior import Posterior
from rtmpt_jax.models.regression import BoundRegression
from rtmpt_jax.parameters.table import INTERCEPT
from rtmpt_jax.target import Pointwise

Items = Float[Array, " item"]
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
_NEWTON_STEPS = 3


@dataclass(frozen=True)
class ItemsIntegrated:
    """Its points are the items."""

    target: Posterior
    layer: int

    def plug_in(self, draws: Values, weights: Array, data: RegressionData) -> Values:
        return self.target.plug_in(draws, weights, data)

    def pointwise(self, parameters: Values, data: RegressionData) -> Pointwise:
        """By Gauss-Hermite quadrature about each item's conditional mode."""
        (drawn,), variance = (
            parameters.effects[self.layer],
            parameters.covariances[self.layer][0, 0],
        )
        rate, *_ = data.design.weights
        assert rate is not None
        items = rate.others[self.layer - 1]
        assert items is not None
        inputs, level = self.target.inputs(parameters, data), items.level
        item = level.ravel()[data.layout.place]

        def log_joint(effect: Items) -> Items:
            task = inputs.task._replace(log_rate=inputs.task.log_rate + (effect - drawn)[level])
            by_trial = self.target.observation.pointwise(inputs._replace(task=task), data)
            by_item = jax.ops.segment_sum(by_trial.log_likelihood, item, len(drawn))
            return by_item - effect**2 / variance / 2

        def newton_step(_: int, estimate: tuple[Items, Items]) -> tuple[Items, Items]:
            """With differences over one SD in place of derivatives."""
            mode, sd = estimate
            below, at, above = jax.lax.map(log_joint, jnp.stack([mode - sd, mode, mode + sd]))
            precision = jnp.maximum((2 * at - below - above) / sd**2, 1 / variance)
            step = (above - below) / (2 * sd) / precision
            return mode + jnp.clip(step, -3 * sd, 3 * sd), precision**-0.5

        first_sd = (jnp.bincount(item, length=len(drawn)) + 1 / variance) ** -0.5
        mode, sd = jax.lax.fori_loop(0, _NEWTON_STEPS, newton_step, (drawn, first_sd))
        nodes = _NODES[:, None]
        values = jax.lax.map(log_joint, mode + sd * nodes) + nodes**2 / 2
        total = jax.nn.logsumexp(values, 0, _WEIGHTS[:, None] / _WEIGHTS.sum())
        return Pointwise(total + jnp.log(sd**2 / variance) / 2, jnp.zeros_like(total))


def items_integrated(bound: BoundModel) -> ItemsIntegrated | None:
    """For a regression whose items have an intercept on the rate, and nothing else."""
    predictors = bound.predictors
    if not isinstance(bound, BoundRegression) or ITEM not in predictors.levels:
        return None
    if predictors.effect_labels(ITEM) != [INTERCEPT]:
        return None
    return ItemsIntegrated(bound.target, list(predictors.levels).index(ITEM))
