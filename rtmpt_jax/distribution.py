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
from rtmpt_jax.likelihoods.tree.paths import draw_paths, kernel_parameters
from rtmpt_jax.trees.lowering import Lowered, lower, plain_copies
from rtmpt_jax.trees.model import Model
from rtmpt_kernels import approximate_tiles, likelihood
from rtmpt_kernels.approximate_tiles import TileCells
from rtmpt_kernels.layout import Layout, Parameters
from rtmpt_kernels.packing import Nodes, Tiles

Trials = Float[Array, " trial"]


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _log_density(layout: Layout, parameters: Parameters, cell: Array, rt: Trials) -> Trials:
    tiles = Tiles(rt[None], jnp.ones((1, len(rt)), bool), cell, cell)
    return likelihood.log_density(layout, parameters, tiles)[0]


def _backward(layout: Layout, kept: tuple[Parameters, Array, Trials], weight: Trials) -> Any:
    parameters, cell, rt = kept
    category, unit = jnp.divmod(cell, len(rt))
    cells, trials = TileCells(category, unit, unit, len(rt)), Nodes(rt[None], weight[None])
    return approximate_tiles.gradient(layout, parameters, cells, trials)[0], None, None


_log_density.defvjp(lambda layout, *given: (_log_density(layout, *given), given), _backward)


class RTMPT(Distribution):
    """The joint distribution of each trial's category and time, in float64.

    A value is the pair (the category's place in ``model.categories``, the time in seconds);
    `encode` makes them from a table. The log density is exact. So is its gradient by the
    parameters, except that rates within 2% of each other on a path are moved that far apart.

    Args:
        model: The trees.
        tree: Each trial's tree, by label.
        parameters: For each of ``model.parameters``, a probability or a mean time in seconds.
            Each is a number, or has a value for each trial.
        motor_sd: In seconds, likewise.
    """

    support = constraints.real_vector
    pytree_data_fields = ("tree", "parameters")
    pytree_aux_fields = ("lowered",)

    def __init__(
        self,
        model: Model,
        tree: Sequence[Any],
        parameters: Mapping[str, ArrayLike],
        motor_sd: ArrayLike,
    ) -> None:
        if not jax.enable_x64.value:
            raise InputError("RTMPT needs float64. Call numpyro.enable_x64() first.")
        given = {model.table.canonical(name): value for name, value in parameters.items()}
        if set(given) != set(model.parameters) or len(given) < len(parameters):
            raise InputError(f"Give one value for each of {listing(model.parameters, 40)}.")
        labels = text(pd.Series(tree))
        self.tree: Int[np.ndarray, " trial"] = pd.Index(model.trees).get_indexer(labels)
        refuse_rows(labels, self.tree < 0, "The tree is not in the model", "Correct the labels.")
        self.lowered: Lowered = lower(model, plain_copies(model))
        values = jnp.stack([jnp.broadcast_to(given[n], self.tree.shape) for n in model.parameters])
        probability, time, motor = jnp.split(
            values, [self.lowered.first_time, self.lowered.first_motor]
        )
        links = jax.scipy.special.ndtri(probability), -jnp.log(time), motor
        sd = jnp.broadcast_to(jnp.asarray(motor_sd, float), self.tree.shape)
        self.parameters = kernel_parameters(self.lowered, *links, sd)
        super().__init__(batch_shape=self.tree.shape, event_shape=(2,))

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
        count, lowered = len(self.tree), self.lowered
        pairs = jnp.asarray(value, float) * jnp.ones((count, 2))

        def one(pair: Float[Array, "trial 2"]) -> Trials:
            category, rt = pair[:, 0].astype(int), pair[:, 1]
            possible = (jnp.asarray(lowered.category_copy)[category] == self.tree) & (rt > 0)
            cell = category * count + jnp.arange(count)
            values = _log_density(lowered.layout, self.parameters, cell, jnp.where(rt > 0, rt, 1))
            return jnp.where(possible, values, -jnp.inf)

        if pairs.ndim == 2:
            return one(pairs)
        return jax.lax.map(one, pairs.reshape(-1, count, 2)).reshape(pairs.shape[:-1])

    def sample(self, key: PRNGKeyArray | None, sample_shape: tuple[int, ...] = ()) -> Array:
        assert key is not None
        unit = jnp.arange(len(self.tree))

        def one(key: PRNGKeyArray) -> Float[Array, "trial 2"]:
            responses, _ = draw_paths(self.lowered, key, self.parameters, self.tree, unit)
            return jnp.stack(responses, axis=-1)

        keys = jax.random.split(key, math.prod(sample_shape))
        return jax.vmap(one)(keys).reshape(*sample_shape, len(self.tree), 2)
