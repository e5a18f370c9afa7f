"""Summaries of one fit, on the device, so that draws never leave it."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from rtmpt_jax.analysis.criteria import (
    MOST_PARETO_K,
    is_reliable,
    mode_means,
    shares,
    summarise_points,
)
from rtmpt_jax.estimands import Selection
from rtmpt_jax.samplers.convergence import selected
from rtmpt_jax.target import Data, Target
from rtmpt_kernels.fusion import each

RANK_DRAWS = 99
CRITERION_DRAWS = 600
_STORED_BITS = 13  # four digits; the rest is Monte Carlo noise, which would not compress


def _hdi(ordered: Float[Array, "quantity draw"], share: float) -> Float[Array, "2 quantity"]:
    span = int(share * ordered.shape[1])
    ends = jnp.stack([ordered[:, :-span], ordered[:, span:]])
    narrowest = jnp.argmin(ends[1] - ends[0], axis=1)
    return jnp.take_along_axis(ends, narrowest[None, :, None], axis=2)[..., 0]


def against_truth(
    static: tuple[Target, Selection],
    draws: Float[Array, "draw coordinate"],
    truth: dict[str, Array],
    contrast: Float[Array, " quantity"] | None,
    data: Data,
) -> dict[str, Array]:
    """Summaries of each selected quantity beside its true value, or of their contrast alone."""
    _, selection = static
    values, true = selected(static, draws, data).T, selection(truth)
    if contrast is not None:
        values, true = (contrast @ values)[None], (contrast @ true)[None]
    ordered = jnp.sort(values, axis=1)
    spaced = values[:, jnp.linspace(0, len(draws) - 1, RANK_DRAWS).astype(int)]
    numbers = {
        "true": true,
        "median": ordered[:, len(draws) // 2 - 1 : len(draws) // 2 + 1].mean(1),
        "sd": values.std(1, ddof=1),
    }
    summary = {"rank": (spaced < true[:, None]).sum(1).astype(jnp.int8)}
    for percent in (50, 95):
        low, high = _hdi(ordered, percent / 100)
        summary[f"inside_{percent}"] = (low <= true) & (true <= high)
        if contrast is not None:
            numbers |= {f"low_{percent}": low, f"high_{percent}": high}
    for name, value in numbers.items():
        bits = _STORED_BITS if name in ("median", "sd") else 23
        summary[name] = jax.lax.reduce_precision(value.astype(jnp.float32), 8, bits)
    return summary


def criteria(
    target: Target,
    draws: Float[Array, "draw coordinate"],
    weights: Float[Array, "mode draw"],
    data: Data,
) -> dict[str, Array]:
    """DIC and PSIS-LOO, and whether each passes its diagnostic."""
    drawn = each(lambda position: target.parameters(position.astype(float), data), draws)
    means = mode_means(target, drawn, weights, data)
    both = jax.tree.map(lambda *parts: jnp.concatenate(parts), drawn, means)
    pointwise = jax.lax.map(lambda one: target.pointwise(one, data).log_likelihood, both)
    at_draws, at_means = jnp.split(pointwise, [len(draws)])
    points = shares(summarise_points(None, at_draws.sort(axis=0)), weights.sum(1) @ at_means)
    return {
        **{name: points[name].sum() for name in ("dic", "loo")},
        **{f"{name}_reliable": is_reliable(name, points) for name in ("dic", "loo")},
        "high_pareto_k": (points["pareto_k"] > MOST_PARETO_K).mean(),
    }
