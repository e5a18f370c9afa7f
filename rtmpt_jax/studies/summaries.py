"""Diagnostics and summaries of one fit, on the device, so that draws never leave it."""

import jax
import jax.numpy as jnp
from blackjax.diagnostics import ess_bulk, psis_weights, rhat
from jaxtyping import Array, Float

from rtmpt_jax.family import Data, Family, Scalar
from rtmpt_jax.process.generation import PopulationValues
from rtmpt_jax.process.posterior import ProcessData, ProcessPosterior
from rtmpt_jax.studies.quantities import vector

RANK_DRAWS = 99
_CRITERION_DRAWS = 500


def worst_mixing(_: None, draws: Float[Array, "chain draw coordinate"]) -> tuple[Scalar, Scalar]:
    """The least bulk ESS and the largest R-hat."""
    draws = draws.astype(float)
    return jnp.nan_to_num(ess_bulk(draws)).min(), jnp.nan_to_num(rhat(draws), nan=jnp.inf).max()


def _hdi(ordered: Float[Array, "quantity draw"], share: float) -> Float[Array, "2 quantity"]:
    span = int(share * ordered.shape[1])
    ends = jnp.stack([ordered[:, :-span], ordered[:, span:]])
    narrowest = jnp.argmin(ends[1] - ends[0], axis=1)
    return jnp.take_along_axis(ends, narrowest[None, :, None], axis=2)[..., 0]


def against_truth(
    family: ProcessPosterior,
    draws: Float[Array, "draw coordinate"],
    truth: PopulationValues,
    contrast: Float[Array, " quantity"] | None,
    data: ProcessData,
) -> dict[str, Array]:
    """Summaries of each quantity beside its true value, or of their contrast alone."""

    def at(position: Array) -> Array:
        state = family.state(position.astype(float), data)
        population = state.population
        return vector(family.model, population.mean, population.factor, jnp.exp(state.log_omega))

    values, true = (
        jax.lax.map(at, draws).T,
        vector(family.model, truth.mean, truth.factor, truth.omega),
    )
    if contrast is not None:
        values, true = (contrast @ values)[None], (contrast @ jnp.nan_to_num(true))[None]
    ordered = jnp.sort(values, axis=1)
    spaced = values[:, jnp.linspace(0, len(draws) - 1, RANK_DRAWS).astype(int)]
    summary = {
        "true": true,
        "median": ordered[:, len(draws) // 2 - 1 : len(draws) // 2 + 1].mean(1),
        "sd": values.std(1, ddof=1),
        "rank": (spaced < true[:, None]).sum(1),
    }
    for percent in (50, 95):
        summary[f"low_{percent}"], summary[f"high_{percent}"] = _hdi(ordered, percent / 100)
    return {name: value.astype(jnp.float32) for name, value in summary.items()}


def criteria(
    family: Family, draws: Float[Array, "draw coordinate"], data: Data
) -> dict[str, Array]:
    """DIC and PSIS-LOO, both as deviances and conditional on the people's parameters."""
    draws = draws[:: max(1, len(draws) // _CRITERION_DRAWS)]
    each = jax.lax.map(lambda position: family.quantities(position.astype(float), data), draws)
    with_mean = jax.tree.map(lambda x: jnp.concatenate([x, x.mean(0)[None]]), each)
    pointwise = jax.lax.map(lambda one: family.pointwise_log_likelihood(one, data), with_mean)
    deviance = -2 * pointwise.sum(1)

    def left_out(log_likelihood: Float[Array, " draw"]) -> tuple[Scalar, Scalar]:
        log_weights, k = psis_weights(-log_likelihood)
        return jax.nn.logsumexp(jax.nn.log_softmax(log_weights) + log_likelihood), k

    density, k = jax.lax.map(left_out, pointwise[:-1].T, batch_size=256)
    return {
        "dic": 2 * deviance[:-1].mean() - deviance[-1],
        "loo": -2 * density.sum(),
        "high_pareto_k": (k > 0.7).mean(),
    }
