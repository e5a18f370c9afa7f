"""The probability of a tree model's trials, with contaminants and deadlines, and its force."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rtmpt_jax.family import Pointwise, Quantities, Responses, Scalar
from rtmpt_jax.hierarchy.contaminants import mixed
from rtmpt_jax.process.arrays import Observed, Packing, Plan, ProcessData, Structure
from rtmpt_jax.process.links import Inputs, inputs
from rtmpt_kernels import force, likelihood, tile_force
from rtmpt_kernels.fusion import in_precision
from rtmpt_kernels.layout import PAD
from rtmpt_kernels.packing import Tiles, as_nodes, pack_tiles, quadrature_nodes
from rtmpt_kernels.tile_force import TileCells


def choices(structure: Structure) -> Int[np.ndarray, " copy"]:
    """How many categories each copy has. A contaminant is equally likely to fall in each."""
    return (structure.lowered.copy_categories != PAD).sum(0)


def copied_category(structure: Structure, copy: Any, category: Any) -> Any:
    """A category of the model, as one of this copy's."""
    first = structure.lowered.copy_categories[0]
    offset = first - structure.lowered.category_source[first]
    return category + (jnp.asarray(offset) if isinstance(copy, jax.Array) else offset)[copy]


def observe(
    structure: Structure, packing: Packing, data: ProcessData, responses: Responses
) -> Observed:
    plan, units = data.plan, len(data.plan.unit_person)
    category = copied_category(structure, plan.copy, responses.category)
    cell, cells = category * units + plan.unit, structure.lowered.layout.categories * units
    answered = responses.rt < jnp.inf
    if structure.per_trial:
        rt = jnp.where(answered, responses.rt, 1)
        tiles = Tiles(rt[None], answered[None], cell, jnp.arange(len(cell)))
    else:
        tiles = pack_tiles(cell, responses.rt, cells, packing.width, packing.tiles)
    nodes = quadrature_nodes(tiles, cells, packing.nodes) if packing.nodes else as_nodes(tiles)
    per_category = jnp.asarray(np.log(choices(structure))[structure.lowered.category_copy])

    def as_contaminant(rt: Array, cell: Array) -> Array:
        return data.prior.contaminant.log_density(rt) - per_category[cell // units]

    return Observed(
        responses,
        category,
        tiles,
        in_precision(nodes, force.precision(structure.lowered.layout)),
        jax.ops.segment_sum(1.0 - answered, plan.occasion, len(plan.occasions.unit)),
        as_contaminant(tiles.rt, tiles.cell),
        as_contaminant(nodes.rt, jnp.arange(cells) if packing.nodes else tiles.cell),
    )


def with_trials_as_nodes(data: ProcessData) -> ProcessData:
    observed, nodes = data.observed, as_nodes(data.observed.tiles)
    return data._replace(
        observed=observed._replace(nodes=nodes, node_contaminant=observed.contaminant)
    )


def _cells(cell: Int[Array, " tile"], plan: Plan) -> TileCells:
    category, unit = jnp.divmod(cell, len(plan.unit_person))
    return TileCells(category, unit, plan.unit_person[unit], len(plan.unit_person))


def _log_survivals(
    structure: Structure, given: Inputs, data: ProcessData, rt: Array, exact: bool
) -> Float[Array, "time member occasion"]:
    """The log probability of each category of an occasion's tree, later than ``rt``."""
    occasions, layout = data.plan.occasions, structure.lowered.layout
    category = jnp.asarray(structure.lowered.copy_categories)[:, occasions.copy]
    cell = (category.clip(0) * len(data.plan.unit_person) + occasions.unit).ravel()
    times = jnp.tile(rt, len(category))
    if exact:
        real = jnp.broadcast_to((category != PAD).ravel(), times.shape)
        values = likelihood.log_survival(layout, given.parameters, Tiles(times, real, cell, cell))
    else:
        values = tile_force.log_survival(
            layout, given.parameters, _cells(cell, data.plan), times[0]
        )
    values = values.reshape(len(rt), *category.shape)
    if structure.contaminants:
        share = jnp.asarray(np.log(choices(structure)), rt.dtype)[occasions.copy]
        other = (data.prior.contaminant.log_survival(rt) - share)[:, None]
        values, _ = mixed(values, other, given.logit[occasions.person])
    return jnp.where(category != PAD, values, -jnp.inf)


def _deadline_terms(
    structure: Structure, given: Inputs, data: ProcessData, exact: bool
) -> Float[Array, " occasion"]:
    """What a time-out adds to the log-likelihood or, if they went unrecorded, every trial does."""
    deadline = data.plan.occasions.deadline[None]
    late = jax.nn.logsumexp(_log_survivals(structure, given, data, deadline, exact)[0], axis=0)
    if structure.timeouts == "recorded":
        return late
    return -jnp.log(-jnp.expm1(jnp.minimum(late, -1e-12 if exact else -1e-6)))


def expected_counts(
    structure: Structure, quantities: Quantities, data: ProcessData, grid: Float[Array, " time"]
) -> Float[Array, "category person time"]:
    """How many responses the model expects by each time. Without times, it expects them all."""
    lowered, occasions = structure.lowered, data.plan.occasions
    given = inputs(structure, quantities, data.plan)
    category = jnp.asarray(lowered.copy_categories)[:, occasions.copy]
    chance = jnp.exp(_without_times(structure, given))
    share = jnp.where(category != PAD, chance[category, occasions.unit], 0)[None]
    if structure.contaminants:
        rate = jax.nn.sigmoid(given.logit)[occasions.person]
        even = (category != PAD) / jnp.asarray(choices(structure))[occasions.copy]
        share += rate * (even - share)
    if structure.times:
        rt = jnp.minimum(grid[:, None], occasions.deadline)
        share = jnp.maximum(share - jnp.exp(_log_survivals(structure, given, data, rt, True)), 0)
    if structure.timeouts == "unrecorded":
        share *= jnp.exp(_deadline_terms(structure, given, data, exact=True))
    counts = jnp.zeros((lowered.layout.categories, structure.persons.members, len(share)))
    return counts.at[category, occasions.person].add(jnp.moveaxis(share * occasions.trials, 0, -1))


def _without_times(structure: Structure, given: Inputs) -> Array:
    paths = given.parameters.path_log_probability
    return likelihood.category_log_probability(structure.lowered.layout, paths)


def pointwise(structure: Structure, given: Inputs, data: ProcessData) -> Pointwise:
    plan, observed, tiles = data.plan, data.observed, data.observed.tiles
    share = jnp.zeros(len(plan.unit))
    if not structure.times:
        return Pointwise(_without_times(structure, given)[observed.category, plan.unit], share)
    values = likelihood.log_density(structure.lowered.layout, given.parameters, tiles)
    values = values.ravel()[tiles.place]
    if structure.contaminants:
        logit = given.logit[plan.person]
        values, share = mixed(values, observed.contaminant.ravel()[tiles.place], logit)
    if structure.timeouts:
        terms = _deadline_terms(structure, given, data, exact=True)[plan.occasion]
        late = observed.responses.rt == jnp.inf
        values = jnp.where(late, terms, values + terms * (structure.timeouts == "unrecorded"))
        if structure.contaminants:
            other = data.prior.contaminant.log_survival(plan.occasions.deadline)[plan.occasion]
            share = jnp.where(late, jnp.exp(jax.nn.log_sigmoid(logit) + other - terms), share)
    return Pointwise(values, share)


def total(structure: Structure, given: Inputs, data: ProcessData) -> Scalar:
    if structure.times and not (structure.contaminants or structure.timeouts):
        layout = structure.lowered.layout
        return likelihood.log_density(layout, given.parameters, data.observed.tiles).sum()
    return pointwise(structure, given, data).log_likelihood.sum()


def smooth_part(structure: Structure, given: Inputs, data: ProcessData) -> Scalar:
    """The terms of the log-likelihood whose force comes from automatic differentiation."""
    occasions, observed = data.plan.occasions, data.observed
    value = jnp.zeros((), given.logit.dtype)
    if not structure.times:
        by_cell = _without_times(structure, given).ravel()
        return (by_cell[observed.tiles.cell] * observed.nodes.weight.sum(0)).sum()
    if structure.contaminants:
        answered = occasions.trials - observed.timeouts
        value -= answered @ jax.nn.softplus(given.logit)[occasions.person]
    if structure.timeouts:
        count = observed.timeouts if structure.timeouts == "recorded" else occasions.trials
        value += count @ _deadline_terms(structure, given, data, exact=False)
    return value


def kernel_force(
    structure: Structure, packing: Packing, given: Inputs, data: ProcessData
) -> Inputs:
    """The rest of the force, by the inputs."""
    layout, observed = structure.lowered.layout, data.observed
    if not structure.times:
        return jax.tree.map(jnp.zeros_like, given)
    cells = _cells(observed.tiles.cell, data.plan)
    if packing.nodes:
        logit = jnp.tile(given.logit, layout.categories)
    else:
        logit = given.logit[cells.person] if structure.contaminants else given.logit
    rival = logit + observed.node_contaminant if structure.contaminants else None
    if packing.nodes:
        by = force.gradient(layout, given.parameters, observed.nodes, None, rival)
    elif structure.per_trial or packing.tiles < layout.categories * cells.units:  # few are filled
        by = tile_force.gradient(layout, given.parameters, cells, observed.nodes, rival)
    else:
        by = force.gradient(layout, given.parameters, observed.nodes, observed.tiles.cell, rival)
    by_parameters, by_rival = by
    if by_rival is None:
        return Inputs(by_parameters, given.logit)
    if packing.nodes:
        return Inputs(by_parameters, by_rival.reshape(-1, len(given.logit)).sum(0))
    by_logit = jax.ops.segment_sum(by_rival.sum(0), cells.person, len(given.logit))
    return Inputs(by_parameters, by_logit)
