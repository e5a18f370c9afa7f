"""How many responses a tree model expects, for the predictive checks."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rtmpt_jax.likelihoods.observation import Inputs, Observation, logit_at_occasions
from rtmpt_jax.likelihoods.tree.likelihood import TreeData, TreeLikelihood
from rtmpt_kernels.arrays import as_input
from rtmpt_kernels.layout import PAD


class Tally(NamedTuple):
    """How many trials of an occasion are at a level of some split."""

    occasion: Int[Array, " pair"]
    level: Int[Array, " pair"]
    trials: Float[Array, " pair"]
    zeros: Float[Array, " level"]

    @classmethod
    def of(cls, occasion: Int[Array, " trial"], level: Int[np.ndarray, " trial"]) -> "Tally":
        pairs, trials = np.unique([occasion, level], axis=1, return_counts=True)
        return cls(*map(as_input, (*pairs, trials.astype(float), np.zeros(level.max() + 1))))


def expected_counts(
    observation: Observation,
    inputs: Inputs,
    data: TreeData,
    grid: Float[Array, " time"],
    tally: Tally,
) -> Float[Array, "level category person time"]:
    """By each time. Without times, it expects them all."""
    tree, layout, occasions = observation.likelihood, data.layout, data.schedule.occasions
    assert isinstance(tree, TreeLikelihood)
    category = jnp.asarray(tree.lowered.copy_categories)[:, layout.occasion_copy]
    share = tree.chances(inputs.task, data)[None]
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
    if observation.timeouts == "untimed":
        share += tree.is_untimed(data) * jnp.exp(observation.late(inputs, data).log_probability)
    person = data.design.unit_person[layout.occasion_unit[tally.occasion]]
    people = data.design.membership.shape[1]
    counts = jnp.zeros((len(tally.zeros), tree.lowered.layout.categories, people, len(share)))
    added = jnp.moveaxis(share[..., tally.occasion] * tally.trials, 0, -1)
    return counts.at[tally.level, category[:, tally.occasion], person].add(added)
