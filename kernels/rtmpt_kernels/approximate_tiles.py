"""The gradient, summed over the trials themselves, tile by tile.

Each tile fetches the paths of its own category, so cells without trials cost nothing. That serves
where most cells are empty, as they are when parameters change from trial to trial.
"""

from functools import cache, reduce
from operator import mul
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array, Float, Int

from rtmpt_kernels import approximate, terms
from rtmpt_kernels.approximate import Cells
from rtmpt_kernels.fusion import materialize_on_cpu, total
from rtmpt_kernels.layout import PAD, Layout, Parameters, padded
from rtmpt_kernels.mills import log_normal_cdfs
from rtmpt_kernels.packing import Nodes


class TileCells(NamedTuple):
    """Each parameter may have a value for each of the ``units``, or only one for each person."""

    category: Int[Array, " tile"]
    unit: Int[Array, " tile"]
    person: Int[Array, " tile"]
    units: int


@cache
def _by_length(layout: Layout) -> list[tuple[np.ndarray, np.ndarray]]:
    """Every category's longest path and its times, then every category's next, and so on."""
    times = [[time for time in path if time != PAD] for path in layout.edge_time.T]
    members = padded(
        [
            sorted((path for path in paths if path != PAD), key=lambda path: -len(times[path]))
            for paths in layout.category_paths.T
        ]
    )
    return [(row, padded([times[p] if p != PAD else [] for p in row])) for row in members]


def _cells(
    layout: Layout, parameters: Parameters, tiles: TileCells
) -> tuple[Cells, Float[Array, " tile"]]:
    """With a slot for each edge of each path, and the probability of the category."""
    category = tiles.category

    def fetch(values: Array, row: Array | int) -> Array:
        column = tiles.unit if values.shape[-1] == tiles.units else tiles.person
        place = jnp.maximum(row, 0) * values.shape[-1] + column
        return materialize_on_cpu(
            values.ravel().at[place].get(mode="promise_in_bounds", wrap_negative_indices=False)
        )

    sd = fetch(parameters.motor_sd, 0)
    rates, weights, direct, chances = [], [], [], []
    for paths, times in _by_length(layout):
        # One row at a time: the derivatives of slices and broadcasts are slow on a CPU.
        path, time = jnp.asarray(paths)[category], [jnp.asarray(row)[category] for row in times]
        real = [row != PAD for row in time]
        chance = jnp.where(path != PAD, jnp.exp(fetch(parameters.path_log_probability, path)), 0)
        a = [
            jnp.where(real[edge], fetch(parameters.rate, row) * sd, 1e3 * 2.0**edge)
            for edge, row in enumerate(time)
        ]
        if len(a) > 1:
            fixed = stop_gradient(jnp.stack(a))
            lift = approximate.separated(
                jnp.log(jnp.where(jnp.stack(real), approximate.capped(fixed), fixed))
            )
            lift = materialize_on_cpu(lift / fixed)
            a = materialize_on_cpu(
                [edge_a * factor for edge_a, factor in zip(a, lift, strict=True)]
            )
        product = chance * reduce(
            mul, [jnp.where(r, edge_a, 1) for r, edge_a in zip(real, a, strict=True)]
        )
        for edge, edge_a in enumerate(a):
            gaps = [jnp.where(real[j], a[j] - edge_a, 1) for j in range(len(a)) if j != edge]
            weights.append(jnp.where(real[edge], product / reduce(mul, gaps, 1), 0))
        rates += a
        direct.append(jnp.where(real[0], 0, chance))
        chances.append(chance)
    mean = fetch(parameters.motor_mean, category)
    cells = Cells(jnp.stack(rates), jnp.stack(weights)[None], total(direct), mean, sd)
    return cells, total(chances)


def gradient(
    layout: Layout,
    parameters: Parameters,
    tiles: TileCells,
    trials: Nodes,
    rival: Float[Array, "width tile"] | None = None,
) -> tuple[Parameters, Float[Array, "width tile"] | None]:
    """Nearly the gradient of the weighted sum of log(density + exp(rival)), by both."""
    cells, pull_back = jax.vjp(lambda p: _cells(layout, p, tiles)[0], parameters)
    by = approximate.slopes(trials, materialize_on_cpu(cells), rival)
    by_a = -cells.weights[0] * by.terms[1]  # dI_0/da = -I_1
    by_cells = Cells(by_a, by.terms[0][None], by.direct, by.mean, by.sd)
    return pull_back(materialize_on_cpu(by_cells))[0], by.rival


def log_survival(
    layout: Layout, parameters: Parameters, tiles: TileCells, rt: Float[Array, " tile"]
) -> Float[Array, " tile"]:
    """Nearly `likelihood.log_survival`, in a form that JAX can differentiate."""
    (a, weights, _, mean, sd), probability = _cells(layout, parameters, tiles)
    z0 = approximate.truncation_point(mean, sd)
    z = rt / sd + z0
    common = terms.common_scale(z, a)
    parts = terms.terms(z, z0, a, terms.truncation(a, z0), common, 1)
    motor, shift, scale = terms.motor_tail(z, common)
    value = scale * terms.weighted_sum(terms.survival_weights(weights, a), parts.value)
    value = jnp.maximum(value + probability * motor, 1e-15) / terms.ROOT_TWO_PI
    return jnp.log(value) + shift - log_normal_cdfs(-z0)[0]
