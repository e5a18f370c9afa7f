"""The shifted Weibull's density and draws (Rouder et al. 2008, Equation 1).

A time is ``shift + (E / rate) ** (1 / shape)`` seconds, where E is a unit exponential.

With contaminants a shift may pass over trials, and the density's kink at the shift would stall HMC
at each. So there the onset is rounded: the Weibull variate is a softplus, `_ONSET` wide, of the
time beyond the shift. That is still a density, and from 20 ms on it is the Weibull's within 1%.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from rtmpt_jax.family import Pointwise, Quantities, Responses
from rtmpt_jax.hierarchy.contaminants import mixed
from rtmpt_jax.regression.arrays import Plan, Tiled, WeibullData
from rtmpt_kernels.fusion import materialized, stored, total
from rtmpt_kernels.variates import uniform

_ONSET = 0.004  # seconds
_FAR = 30.0  # onsets from the shift; beyond, an exponential would only slow a CPU by underflowing


class Personal(NamedTuple):
    """The parameters of each tile's person."""

    effects: Float[Array, "column tile"]
    others: Float[Array, "other tile"]
    gap: Float[Array, " tile"]


def personal(quantities: Quantities, gap: Float[Array, " person"], plan: Plan) -> Personal:
    """In one gather, since its derivative takes a GPU several kernels."""
    table = jnp.vstack([quantities["person"], quantities["person_others"], gap])
    table = materialized(table[:, plan.person])
    return Personal(table[: len(plan.by_person)], table[len(plan.by_person) : -1], table[-1])


def log_rates(quantities: Quantities, own: Personal, plan: Plan) -> Tiled:
    parts = [x * b for x, b in zip(plan.fixed, quantities["fixed"], strict=True)]
    parts += list(plan.by_person * stored(own.effects)[:, None])
    parts += [
        x * stored(b[plan.item]) for x, b in zip(plan.by_item, quantities["item"], strict=True)
    ]
    return total(parts)


def _onset_parts(x: Tiled) -> tuple[Tiled, Tiled, Tiled]:
    u = x / _ONSET
    tail = stored(jnp.exp(-jnp.minimum(jnp.abs(u), _FAR)))
    return u, tail, stored(jnp.maximum(u, 0) + jnp.log1p(tail))


@jax.custom_jvp
def _rounded_onset(x: Tiled) -> tuple[Tiled, Tiled]:
    """The logs of the softplus of the time beyond the shift, and of its slope."""
    u, _, soft = _onset_parts(x)
    return jnp.where(u < -_FAR, u, jnp.log(soft)) + math.log(_ONSET), u - soft


@_rounded_onset.defjvp
def _rounded_onset_jvp(primals: tuple[Tiled], tangents: tuple[Tiled]) -> Any:
    """It shares the value's one exponential."""
    (u, tail, soft), change = _onset_parts(*primals), tangents[0] / _ONSET
    slope = jnp.where(u < 0, tail, 1) / (1 + tail)
    return _rounded_onset(*primals), (slope / soft * change, (1 - slope) * change)


def tiled(own: Personal, log_rate: Tiled, data: WeibullData) -> tuple[Tiled, Tiled, Tiled]:
    """Each trial's log density, its probability of being a contaminant, and its E."""
    plan, observed = data.plan, data.observed
    log_shape, *logit = stored(own.others)
    x, shape = observed.excess + stored(own.gap), stored(jnp.exp(log_shape))
    if logit:
        log_x, log_slope = _rounded_onset(x)
    else:
        log_x = jnp.log(x)
    log_x = stored(log_x)
    log_e = stored(log_rate + shape * log_x)
    e = stored(jnp.exp(log_e))
    values, share = log_e + log_shape - log_x - e, jnp.zeros_like(e)
    if logit:
        values, share = mixed(values + log_slope, observed.contaminant, logit[0])
    return jnp.where(plan.real, values, 0), share, e


def pointwise(quantities: Quantities, data: WeibullData) -> Pointwise:
    own = personal(quantities, gaps(quantities, data), data.plan)
    values, share, _ = tiled(own, log_rates(quantities, own, data.plan), data)
    return Pointwise(values.ravel()[data.plan.place], share.ravel()[data.plan.place])


def gaps(quantities: Quantities, data: WeibullData) -> Float[Array, " person"]:
    """From each person's shift up to the largest that it may be."""
    return jnp.maximum(data.observed.top - quantities["shift"], 1e-17)


def replicate(key: PRNGKeyArray, quantities: Quantities, data: WeibullData) -> Responses:
    (key, mixture_key), plan = jax.random.split(key), data.plan
    person = personal(quantities, jnp.zeros_like(quantities["shift"]), plan)
    log_shape, *logit = person.others
    log_e = jnp.log(-jnp.log(uniform(key, plan.real.shape)))
    log_x = (log_e - log_rates(quantities, person, plan)) / jnp.exp(log_shape)
    x = jnp.exp(log_x)
    rt = quantities["shift"][plan.person] + x
    if logit:
        rt = jnp.abs(rt + _ONSET * jnp.log(-jnp.expm1(-x / _ONSET)))
        chosen, own = data.prior.contaminant.draw(mixture_key, jnp.broadcast_to(logit[0], rt.shape))
        rt = jnp.where(chosen, own, rt)
    return Responses(jnp.zeros(len(plan.place), int), rt.ravel()[plan.place])
