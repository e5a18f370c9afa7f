"""The stages of a tree's paths: processes, a motor time, and maybe an exponential tail on that."""

from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from rtmpt_kernels.complex_pairs import Complex
from rtmpt_kernels.fusion import materialize_on_cpu, repeated
from rtmpt_kernels.harmonics import Harmonics
from rtmpt_kernels.layout import PAD, Layout
from rtmpt_kernels.rows import add_rows, take_rows
from rtmpt_kernels.times.exponential import Exponential
from rtmpt_kernels.times.motor import Function, MotorLaw
from rtmpt_kernels.times.process import Node, ProcessLaw


@dataclass(frozen=True, eq=False)
class Laws:
    process: ProcessLaw
    motor: MotorLaw
    layout: Layout
    """Its times count the nodes for the first outcome, and then again for any second."""
    category_response: Int[np.ndarray, " category"]


class Stages(NamedTuple):
    """Each array has a column for each unit or, if it does not change within them, each person."""

    nodes: tuple[Float[Array, "node column"], ...]
    path_log_probability: Float[Array, "path column"]
    motor_mean: Float[Array, "response column"]
    motor_sd: Float[Array, " column"]
    tail_rate: Float[Array, " column"] | None


def by_unit(values: Array, unit_person: Int[Array, " unit"], axis: int = -1) -> Array:
    return values if values.shape[axis] == len(unit_person) else values.take(unit_person, axis)


def nodes_at(laws: Laws, stages: Stages, time: Int[Array, "..."], unit: Int[Array, "..."]) -> Node:
    """Those whose last outcomes take these times of the layout. All must have a unit's column."""
    outcome, node = jnp.divmod(time.clip(0), len(stages.nodes[0]))
    return laws.process.oriented(tuple(x[node, unit] for x in stages.nodes), outcome > 0)


def _transforms_and_kept(law: ProcessLaw, s: Complex, node: Node) -> tuple[list[Complex], tuple]:
    outcomes, kept = law.transforms(s, node)
    values = materialize_on_cpu([outcome.plain for outcome in outcomes])
    return values, (node, kept, values)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _transforms(law: ProcessLaw, s: Complex, node: Node) -> list[Complex]:
    values, _ = _transforms_and_kept(law, s, node)
    return values


def _pull_back(law: ProcessLaw, residuals: tuple, slopes: list[Complex]) -> tuple[None, Node]:
    node, kept, values = residuals
    weights = [slope.conjugate * value for slope, value in zip(slopes, values, strict=True)]
    return None, law.slopes(node, kept, materialize_on_cpu(weights))


_transforms.defvjp(_transforms_and_kept, _pull_back)


def motor_columns(stages: Stages, unit_person: Int[Array, " unit"]) -> tuple[Array, Array]:
    """The motor means and SDs, with the same columns."""
    mean, sd = stages.motor_mean, stages.motor_sd
    if mean.shape[-1] == len(sd):
        return mean, sd
    return by_unit(mean, unit_person), by_unit(sd, unit_person)


def _without_series(laws: Laws, stages: Stages) -> np.ndarray:
    """The paths whose time is the motor time alone, so that they need no inversion."""
    return (laws.layout.edge_time[0] == PAD) & (stages.tail_rate is None)


def category_transforms(
    laws: Laws,
    stages: Stages,
    harmonics: Harmonics,
    period: Float[Array, " person"],
    unit_person: Int[Array, " unit"],
) -> Complex:
    """By cell and harmonic, for all paths but those of `untimed_part`."""

    def period_for(*parameters: Array) -> Array:
        columns = max(x.shape[-1] for x in parameters)
        return period if columns == len(period) else period[unit_person]

    def for_units(values: Complex) -> Complex:
        return jax.tree.map(lambda x: by_unit(x, unit_person, -2), values)

    def rows(values: Complex) -> list[Complex]:
        return list(map(Complex, jnp.unstack(values.re), jnp.unstack(values.im)))

    s, nodes = harmonics.at(period_for(*stages.nodes)), tuple(x[..., None] for x in stages.nodes)
    times = [row for x in _transforms(laws.process, s, nodes) for row in rows(for_units(x))]
    mean, sd = motor_columns(stages, unit_person)
    motor = for_units(laws.motor.transform(harmonics, period_for(mean), mean, sd))
    if stages.tail_rate is not None:
        s = harmonics.at(period_for(stages.tail_rate))
        (tail,) = _transforms(Exponential(), s, (stages.tail_rate[:, None],))
        motor *= for_units(tail)

    layout, direct, motors = laws.layout, _without_series(laws, stages), rows(motor)
    chance = materialize_on_cpu(by_unit(jnp.exp(stages.path_log_probability), unit_person))
    zero = jnp.zeros_like(motors[0].re)

    def of_path(path: int) -> Complex:
        edges = [times[time] for time in layout.edge_time[:, path] if time != PAD]
        first, *others = edges or [Complex(zero + 1, zero)]
        return reduce(
            Complex.__mul__, others, first.times(repeated(chance[path], harmonics.number))
        )

    categories = []
    for members, response in zip(layout.category_paths.T, laws.category_response, strict=True):
        paths = [of_path(path) for path in members if path != PAD and not direct[path]]
        categories.append(reduce(add, paths) * motors[response] if paths else Complex(zero, zero))
    return materialize_on_cpu(jax.tree.map(lambda *parts: jnp.concatenate(parts), *categories))


def by_cell(laws: Laws, stages: Stages, unit_person: Array, paths: np.ndarray) -> Array:
    """The summed probability of these paths."""
    category = np.where(paths, laws.layout.path_category, PAD)
    sums = add_rows(jnp.exp(stages.path_log_probability), category, laws.layout.categories)
    return by_unit(sums, unit_person).ravel()


def motor_by_cell(laws: Laws, stages: Stages, unit_person: Array) -> tuple[Array, Array]:
    """Its mean and SD."""
    mean = by_unit(take_rows(stages.motor_mean, laws.category_response), unit_person)
    return mean.ravel(), jnp.tile(by_unit(stages.motor_sd, unit_person), len(mean))


def untimed_part(
    laws: Laws,
    function: Function,
    stages: Stages,
    unit_person: Int[Array, " unit"],
    cell: Int[Array, " tile"],
    rt: Float[Array, "width tile"],
) -> Float[Array, "width tile"] | float:
    """What the paths without any process time add."""
    if not (direct := _without_series(laws, stages)).any():
        return 0.0
    mean, sd = motor_by_cell(laws, stages, unit_person)
    motor = laws.motor.log_value(function, rt, mean[cell], sd[cell])
    return by_cell(laws, stages, unit_person, direct)[cell] * jnp.exp(motor)


def inverted_chance(laws: Laws, stages: Stages, unit_person: Array) -> Float[Array, " cell"]:
    """The probability of the paths in `category_transforms`."""
    return by_cell(laws, stages, unit_person, ~_without_series(laws, stages))
