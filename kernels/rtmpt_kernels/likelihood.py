"""The exact joint density of category and time (Klauer & Kellen 2018, Equation 4), in float64.

Every trial goes through the closed form together with a bound on its rounding error. The few whose
bound is too wide are gathered and done again by ``stable``, so no other trial pays for them.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from rtmpt_kernels import stable, terms
from rtmpt_kernels.fusion import materialize_on_cpu
from rtmpt_kernels.layout import PAD, Layout, Parameters
from rtmpt_kernels.mills import log_normal_cdfs
from rtmpt_kernels.packing import Tiles
from rtmpt_kernels.repair import repaired

_MOST_CANCELLATION = 1e6  # leaves a relative error near 1e-9
REPAIR_BATCH = 8
_IMPOSSIBLE = -1e30  # a log probability of 0 that leaves gradients finite


def _path_values(
    function: Callable[..., Array],
    layout: Layout,
    parameters: Parameters,
    cell: Int[Array, ""],
    rt: Float[Array, ""],
) -> Float[Array, " member"]:
    """A function of ``stable`` plus the log probability, for each path to one cell's category."""
    category, unit = jnp.divmod(cell, len(parameters.motor_sd))
    paths = jnp.asarray(layout.category_paths)[:, category]
    times = jnp.asarray(layout.edge_time)[:, paths]
    rates = parameters.rate[times, unit]
    values = jax.vmap(function, (None, 1, 1, None, None))(
        rt,
        rates,
        (times != PAD) & (rates != jnp.inf),
        parameters.motor_mean[category, unit],
        parameters.motor_sd[unit],
    )
    return jnp.where(paths != PAD, values + parameters.path_log_probability[paths, unit], -jnp.inf)


def category_log_probability(
    layout: Layout, path_log_probability: Float[Array, "path unit"]
) -> Float[Array, "category unit"]:
    real = (layout.category_paths != PAD)[..., None]
    members = jnp.where(real, path_log_probability[layout.category_paths], -jnp.inf)
    return jax.nn.logsumexp(jnp.maximum(members, _IMPOSSIBLE), axis=0)


def closed_form(
    layout: Layout, parameters: Parameters, tiles: Tiles, survival: bool
) -> Float[Array, "width tile"]:
    """The log density or survival function, or NaN where rounding may have spoilt it."""
    a = terms.on_slots(layout, parameters.rate * parameters.motor_sd, terms.filler(layout))
    probability = jnp.exp(parameters.path_log_probability)
    edges = terms.edge_weights(layout, a, probability)
    weights, direct = terms.collect(layout, edges, probability)
    bounds, _ = terms.collect(layout, jnp.abs(edges), probability)
    sd = jnp.broadcast_to(parameters.motor_sd, direct.shape)
    if survival:
        weights, bounds = (terms.survival_weights(w, a) for w in (weights, bounds))
        direct = jnp.exp(category_log_probability(layout, parameters.path_log_probability))

    def by_tile(values: Array) -> Array:
        rows = materialize_on_cpu(values.reshape(-1, direct.size))
        rows = rows.at[:, tiles.cell].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return rows.reshape(*values.shape[:-2], 1, len(tiles.cell))

    # What is costly comes after this, since most cells are empty if each trial is a unit.
    a, weights, bounds, direct, precision, z0 = materialize_on_cpu(
        jax.tree.map(by_tile, (a, weights, bounds, direct, 1 / sd, -parameters.motor_mean / sd))
    )
    log_area, _ = log_normal_cdfs(-z0)
    offset = jnp.log(terms.ROOT_TWO_PI / (1 if survival else precision)) + log_area
    cut, offset = materialize_on_cpu((terms.truncation(a, z0), offset))
    z = materialize_on_cpu(tiles.rt * precision + z0)
    common = terms.common_scale(z, a)
    parts = terms.terms(z, z0, a, cut, common, layout.orders)
    motor, shift, scale = (
        terms.motor_tail(z, common) if survival else (common.gaussian, common.shift, 1)
    )
    value = materialize_on_cpu(scale * terms.weighted_sum(weights, parts.value) + direct * motor)
    magnitude = scale * terms.weighted_sum(bounds, parts.magnitude) + direct * motor
    sound = (value * _MOST_CANCELLATION > magnitude) & (value > 1e-250)
    return jnp.where(sound, materialize_on_cpu(jnp.log(value)) + shift - offset, jnp.nan)


def _repaired(
    layout: Layout, parameters: Parameters, tiles: Tiles, survival: bool
) -> Float[Array, "width tile"]:
    function = stable.log_survival if survival else stable.log_density
    values = closed_form(layout, parameters, tiles, survival)
    values = materialize_on_cpu(jnp.where(tiles.real, values, 0)).ravel()
    rt = tiles.rt.ravel()

    def one(place: Array) -> Array:
        cell = tiles.cell[place % len(tiles.cell)]
        return jax.nn.logsumexp(_path_values(function, layout, parameters, cell, rt[place]))

    # Nothing repairs parameters that are not numbers, and trying would hold up a whole batch.
    undefined = jnp.isnan(jnp.vstack(parameters)).any(0)[tiles.cell % len(parameters.motor_sd)]
    hard = ~jnp.isfinite(values) & ~jnp.tile(undefined, len(tiles.rt))
    return repaired(values, hard, one, REPAIR_BATCH).reshape(tiles.rt.shape)


def log_density(layout: Layout, parameters: Parameters, tiles: Tiles) -> Float[Array, "width tile"]:
    """The log density of each trial, per second, and 0 for padding."""
    return _repaired(layout, parameters, tiles, survival=False)


def log_survival(
    layout: Layout, parameters: Parameters, tiles: Tiles
) -> Float[Array, "width tile"]:
    """The log probability of ending in the cell's category later than ``rt``; 0 for padding."""
    return _repaired(layout, parameters, tiles, survival=True)
