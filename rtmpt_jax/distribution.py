"""The RT-MPT likelihood as a NumPyro distribution, for models of one's own."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray
from numpyro.distributions import Distribution, constraints

from rtmpt_jax.data.categories import category_codes
from rtmpt_jax.data.columns import refuse_rows, text
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.likelihoods.tree import paths
from rtmpt_jax.times.motor import MOTOR_SD, MOTOR_TAIL
from rtmpt_jax.trees.lowering import Lowered, has_closed_form, lower, plain_copies
from rtmpt_jax.trees.model import Model
from rtmpt_kernels import approximate_tiles, likelihood
from rtmpt_kernels.approximate_tiles import TileCells
from rtmpt_kernels.inversion import approximate, exact
from rtmpt_kernels.inversion.approximate import Resolution
from rtmpt_kernels.inversion.stages import Laws, Stages
from rtmpt_kernels.layout import Layout, Parameters
from rtmpt_kernels.packing import Nodes, Tiles
from rtmpt_kernels.times.motor import Function

Trials = Float[Array, " trial"]
_RESOLUTION = Resolution.fine(96)


def _one_each(cell: Array, rt: Trials) -> Tiles:
    return Tiles(rt[None], jnp.ones((1, len(rt)), bool), cell, cell)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _closed_form(layout: Layout, parameters: Parameters, cell: Array, rt: Trials) -> Trials:
    (values,) = likelihood.log_density(layout, parameters, _one_each(cell, rt))
    return values


def _backward(layout: Layout, kept: tuple[Parameters, Array, Trials], weight: Trials) -> Any:
    parameters, cell, rt = kept
    category, unit = jnp.divmod(cell, len(rt))
    cells, trials = TileCells(category, unit, unit, len(rt)), Nodes(rt[None], weight[None])
    slopes, _ = approximate_tiles.gradient(layout, parameters, cells, trials)
    return slopes, None, None


_closed_form.defvjp(lambda layout, *given: (_closed_form(layout, *given), given), _backward)


def _inverted(laws: Laws, stages: Stages, cell: Array, rt: Trials) -> Trials:
    """The exact value, with the gradient of a series whose horizon is the trial's own time."""
    unit, still = jnp.arange(len(rt)), jax.lax.stop_gradient(stages)
    (values,) = exact.log_values(laws, Function.DENSITY, still, unit, len(rt), _one_each(cell, rt))
    waves = approximate.waves_at(_RESOLUTION, rt[None], rt)
    (rough,) = approximate.values(
        laws, Function.DENSITY, stages, _RESOLUTION, unit, rt, cell, rt[None], waves
    )
    steering = jnp.log(approximate.above_noise(rough, _RESOLUTION))
    return values + (steering - jax.lax.stop_gradient(steering))


class RTMPT(Distribution):
    """The joint distribution of each trial's category and time, in float64.

    A value is the pair (the category's place in ``model.categories``, the time in seconds);
    `encode` makes them from a table. The log density is exact. So is its gradient by the
    parameters, except that rates within 2% of each other on a path are moved that far apart. Where
    there is no closed form the gradient is approximate, and rough for densities under 1e-4.

    Args:
        model: The trees.
        tree: Each trial's tree, by label.
        parameters: For each of ``model.with_times(process_times, motor_times).parameters``, a
            probability, a mean time in seconds, a threshold, a drift or a start. Each is a number,
            or has a value for each trial.
        motor_sd, motor_tail: In seconds, likewise, if the motor time has them.
        process_times, motor_times: As in `fit`.
    """

    support = constraints.real_vector
    pytree_data_fields = ("tree", "stages")
    pytree_aux_fields = ("model",)

    def __init__(
        self,
        model: Model,
        tree: Sequence[Any],
        parameters: Mapping[str, ArrayLike],
        motor_sd: ArrayLike | None = None,
        *,
        motor_tail: ArrayLike | None = None,
        process_times: str = Model.process_times,
        motor_times: str | None = None,
    ) -> None:
        if not jax.enable_x64.value:
            raise InputError("RTMPT needs float64. Call numpyro.enable_x64() first.")
        self.model = model = model.with_times(process_times, motor_times)
        given = {model.table.canonical(name): value for name, value in parameters.items()}
        if set(given) != set(model.parameters) or len(given) < len(parameters):
            raise InputError(f"Give one value for each of {listing(model.parameters, 40)}.")
        for parameter, value in ((MOTOR_SD, motor_sd), (MOTOR_TAIL, motor_tail)):
            if (value is None) == (parameter in model.motor.others):
                advice = "needs a" if value is None else "takes no"
                raise InputError(f"The motor time '{model.motor_times}' {advice} {parameter.name}.")
        labels = text(pd.Series(tree))
        self.tree: Int[np.ndarray, " trial"] = pd.Index(model.trees).get_indexer(labels)
        refuse_rows(labels, self.tree < 0, "The tree is not in the model", "Correct the labels.")

        def by_trial(value: ArrayLike) -> Trials:
            return jnp.broadcast_to(jnp.asarray(value, float), self.tree.shape)

        lowered, values = self._lowered, jnp.stack([by_trial(given[n]) for n in model.parameters])
        probability, rows, motor = jnp.split(values, [lowered.first_time, lowered.first_motor])
        nodes = paths.nodes_of(lowered, 1 / rows if process_times == "exponential" else rows)
        self.stages = Stages(
            nodes,
            paths.path_log_probabilities(lowered, jax.scipy.special.ndtri(probability), nodes),
            motor,
            by_trial(1.0 if motor_sd is None else motor_sd),
            None if motor_tail is None else 1 / by_trial(motor_tail),
        )
        super().__init__(batch_shape=self.tree.shape, event_shape=(2,))

    @property
    def _lowered(self) -> Lowered:
        return lower(self.model, plain_copies(self.model))

    @property
    def _closed_form_parameters(self) -> Parameters:
        is_exponential = self.model.motor.is_exponential
        return paths.closed_form_parameters(self._lowered, self.stages, is_exponential)

    @staticmethod
    def encode(
        model: Model, tree: Sequence[Any], category: Sequence[Any], seconds: ArrayLike
    ) -> Float[np.ndarray, "trial 2"]:
        """The trials as values of this distribution.

        Args:
            model: The trees.
            tree, category: Each trial's labels.
            seconds: Each trial's time.
        """
        rows = pd.DataFrame({"tree": list(tree), "category": list(category)}).apply(text)
        codes = category_codes(model, rows)
        refuse_rows(rows["category"], codes < 0, "The category is not in its tree", "Correct it.")
        return np.column_stack([codes, np.asarray(seconds, float)])

    def log_prob(self, value: ArrayLike, intermediates: Any = None) -> Array:
        count, lowered = len(self.tree), self._lowered
        pairs = jnp.asarray(value, float) * jnp.ones((count, 2))

        def one(pair: Float[Array, "trial 2"]) -> Trials:
            category, rt = pair[:, 0].astype(int), pair[:, 1]
            possible = (jnp.asarray(lowered.category_copy)[category] == self.tree) & (rt > 0)
            trials = category * count + jnp.arange(count), jnp.where(rt > 0, rt, 1)
            if has_closed_form(self.model):
                values = _closed_form(lowered.layout, self._closed_form_parameters, *trials)
            else:
                values = _inverted(paths.laws_of(self.model, lowered), self.stages, *trials)
            return jnp.where(possible, values, -jnp.inf)

        if pairs.ndim == 2:
            return one(pairs)
        return jax.lax.map(one, pairs.reshape(-1, count, 2)).reshape(pairs.shape[:-1])

    def sample(self, key: PRNGKeyArray | None, sample_shape: tuple[int, ...] = ()) -> Array:
        assert key is not None
        lowered, trials = self._lowered, (self.tree, jnp.arange(len(self.tree)))

        def one(key: PRNGKeyArray) -> Float[Array, "trial 2"]:
            if has_closed_form(self.model):
                responses, _ = paths.draw_paths(lowered, key, self._closed_form_parameters, *trials)
            else:
                laws = paths.laws_of(self.model, lowered)
                responses = paths.draw_stages(lowered, laws, key, self.stages, *trials)
            return jnp.stack(responses, axis=-1)

        keys = jax.random.split(key, math.prod(sample_shape))
        return jax.vmap(one)(keys).reshape(*sample_shape, len(self.tree), 2)
