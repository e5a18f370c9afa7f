"""How many responses a tree model expects, for the predictive checks."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from rtmpt_jax.likelihoods.observation import Inputs, Observation, logit_at_occasions
from rtmpt_jax.likelihoods.tree.likelihood import TreeData, TreeLikelihood
from rtmpt_kernels.layout import PAD


def expected_counts(
    observation: Observation, inputs: Inputs, data: TreeData, grid: Float[Array, " time"]
) -> Float[Array, "category person time"]:
    """By each time. Without times, it expects them all."""
    tree, layout, occasions = observation.likelihood, data.layout, data.schedule.occasions
    assert isinstance(tree, TreeLikelihood)
    category = jnp.asarray(tree.lowered.copy_categories)[:, layout.occasion_copy]
    chance = jnp.exp(tree.log_probabilities(inputs.task, data))
    share = jnp.where(category != PAD, chance[category, layout.occasion_unit], 0)[None]
    rt = jnp.minimum(grid[:, None], occasions.deadline)
    if tree.times:
        share = jnp.maximum(share - tree.survivals(inputs.task, data, rt), 0)
    if inputs.logit is not None:
        in_time = -jnp.expm1(data.schedule.contaminant.log_survival(rt))
        evenly = jnp.where(category != PAD, 1 / (category != PAD).sum(0), 0)
        rate = jax.nn.sigmoid(logit_at_occasions(inputs.logit, data))
        share += rate * (in_time[:, None] * evenly - share)
    if observation.timeouts == "unrecorded":
        share /= jnp.exp(observation.log_in_time(observation.late(inputs, data)))
    person = data.design.unit_person[layout.occasion_unit]
    counts = jnp.zeros(
        (tree.lowered.layout.categories, data.design.membership.shape[1], len(share))
    )
    return counts.at[category, person].add(jnp.moveaxis(share * occasions.trials, 0, -1))
