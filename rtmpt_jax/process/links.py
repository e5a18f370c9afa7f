"""From a tree model's coefficients, through its formulas and links, to the kernels' parameters."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rtmpt_jax.family import Quantities
from rtmpt_jax.process.arrays import Plan, Structure
from rtmpt_jax.trees.lowering import Lowered
from rtmpt_kernels.fusion import product, stored, total
from rtmpt_kernels.layout import Parameters, padded
from rtmpt_kernels.mills import log_normal_cdfs
from rtmpt_kernels.rows import take_rows


class Inputs(NamedTuple):
    """All that the likelihood depends on."""

    parameters: Parameters
    logit: Float[Array, " person"]
    """Of the rate of contaminants. It has size 0 in a model without them."""


def support_table(structure: Structure) -> Int[np.ndarray, "reach coefficient"]:
    return padded([list(slots) for slots in structure.support])


def _run(values: Array, rows: list[int]) -> Array:
    """Rows that follow each other, as a slice: its derivative is far cheaper than a gather's."""
    return values[rows[0] : rows[-1] + 1] if rows else values[:0]


def _slots(
    structure: Structure, quantities: Quantities, plan: Plan, slots: range
) -> Float[Array, "slot unit"]:
    """A run of slots. If no formula bears on it, it has a value for each person only."""
    person = quantities["person"]
    rows = [k for k, own in enumerate(structure.support) if own and own[0] in slots]
    varying, common = [k for k in rows if k < len(person)], [k for k in rows if k >= len(person)]
    coefficients = _run(person, varying)
    if not any(structure.coefficients[k].parameter in structure.with_formula for k in rows):
        return coefficients
    if common:
        by_group = product(_run(quantities["mean"], common), plan.groups)
        coefficients = jnp.concatenate([coefficients, by_group])
    if structure.per_trial:
        coefficients = stored(coefficients[:, plan.unit_person])
    reach = max(len(structure.support[k]) for k in rows)
    weights = [jnp.concatenate([_run(w, varying), _run(w, common)]) for w in plan.weight[:reach]]
    parts = [weight * coefficients for weight in weights]
    targets = list(support_table(structure)[:reach, rows].ravel())
    for effect, slot in enumerate(structure.item_slots):
        if slot in slots:
            parts.append(
                (plan.item_weight[effect] * quantities["item"][effect][plan.unit_item])[None]
            )
            targets.append(slot)
    if targets == list(slots):
        return jnp.concatenate(parts)
    adding = (np.array(slots)[:, None] == targets).astype(person.dtype)
    return stored(product(adding, stored(jnp.concatenate(parts))))


def link_values(structure: Structure, quantities: Quantities, plan: Plan) -> list[Array]:
    """The slots of the probits, of the log rates and of the motor means."""
    ends = 0, structure.lowered.first_time, structure.lowered.first_motor, structure.slots
    return [_slots(structure, quantities, plan, range(*pair)) for pair in pairwise(ends)]


def kernel_parameters(lowered: Lowered, links: Sequence[Array], motor_sd: Array) -> Parameters:
    """Without times, stand-ins take the place of all but the probabilities."""
    probit, log_rate, motor = links
    outcomes = jnp.concatenate(log_normal_cdfs(probit))
    paths = total(take_rows(stored(outcomes), lowered.edge_outcome))
    paths += lowered.log_constant.astype(probit.dtype)[:, None]
    if not len(motor):
        motor = jnp.ones((lowered.category_response.max() + 1, paths.shape[1]), paths.dtype)
        motor_sd = motor[0]
    rate = jnp.exp(log_rate) if len(log_rate) else jnp.ones_like(motor[:1])
    return Parameters(rate, paths, take_rows(motor, lowered.category_response), motor_sd)


def compact_inputs(structure: Structure, quantities: Quantities, plan: Plan) -> Inputs:
    """Parameters that need no value for each trial have one for each person."""
    links, person = link_values(structure, quantities, plan), quantities["person"]
    return Inputs(
        kernel_parameters(structure.lowered, links, quantities["motor_sd"]),
        person[-1] if structure.contaminants else person[-1, :0],
    )


def inputs(structure: Structure, quantities: Quantities, plan: Plan) -> Inputs:
    parameters, logit = compact_inputs(structure, quantities, plan)
    person = plan.unit_person
    by_unit = [x if x.shape[-1] == len(person) else x[..., person] for x in parameters]
    return Inputs(Parameters._make(by_unit), logit)
