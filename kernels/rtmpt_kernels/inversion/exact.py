"""The exact joint density of category and time, its CDF and its survival function, in float64."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from rtmpt_kernels.fusion import each, on_cpu
from rtmpt_kernels.inversion import convolution, series
from rtmpt_kernels.inversion.convolution import Path
from rtmpt_kernels.inversion.series import Tiled
from rtmpt_kernels.inversion.stages import Laws, Stages, by_unit, nodes_at
from rtmpt_kernels.layout import PAD
from rtmpt_kernels.likelihood import REPAIR_BATCH
from rtmpt_kernels.packing import Tiles
from rtmpt_kernels.repair import repaired
from rtmpt_kernels.times.motor import Function


def path_of(laws: Laws, stages: Stages, path: Int[Array, ""], unit: Int[Array, ""]) -> Path:
    """The stages must have a column for each unit."""
    time = jnp.asarray(laws.layout.edge_time)[:, path]
    response = jnp.asarray(laws.category_response[laws.layout.path_category])[path]
    return Path(
        nodes=nodes_at(laws, stages, time, unit),
        real=time != PAD,
        motor_mean=stages.motor_mean[response, unit],
        motor_sd=stages.motor_sd[unit],
        tail_rate=None if stages.tail_rate is None else stages.tail_rate[unit],
    )


def log_values(
    laws: Laws,
    function: Function,
    stages: Stages,
    unit_person: Int[Array, " unit"],
    people: int,
    tiles: Tiles,
    beside: Callable[[Tiled], Tiled | float] = lambda values: 0.0,
) -> Float[Array, "width tile"]:
    """Of each trial, and 0 for padding. The arguments are those of `series.summed`."""
    value, hard = series.summed(laws, function, stages, unit_person, people, tiles, beside)
    stages = jax.tree.map(lambda x: by_unit(x, unit_person), stages)
    rt, units = tiles.rt.ravel(), len(unit_person)

    def value_at(place: Array) -> Array:
        category, unit = jnp.divmod(tiles.cell[place % len(tiles.cell)], units)
        paths = jnp.asarray(laws.layout.category_paths)[:, category]

        def of_path(path: Array) -> Array:
            return convolution.log_value(
                laws, function, path_of(laws, stages, path, unit), rt[place]
            )

        values = each(of_path, paths) + stages.path_log_probability[paths, unit]
        return jax.nn.logsumexp(jnp.where(paths != PAD, values, -jnp.inf))

    # Nothing repairs parameters that are not numbers, and trying would hold up a whole batch.
    undefined = jnp.isnan(jnp.vstack(jax.tree.leaves(stages))).any(0)[tiles.cell % units]
    values = jnp.where(tiles.real, jnp.where(undefined, jnp.nan, jnp.log(value)), 0).ravel()
    batch = 1 if on_cpu() else REPAIR_BATCH
    return repaired(values, (hard & ~undefined).ravel(), value_at, batch).reshape(tiles.rt.shape)
