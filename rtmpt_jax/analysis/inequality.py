"""Bayes factors for an order of values, by the encompassing prior (Klugkist & Hoijtink 2007)."""

import math
from collections.abc import Sequence
from itertools import pairwise

import arviz_stats
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from rtmpt_jax.analysis.draws import PRIOR_DRAWS, prior_draws
from rtmpt_jax.analysis.quantities import Quantity, contrast_rows
from rtmpt_jax.data.raw import texts
from rtmpt_jax.errors import InputError
from rtmpt_jax.estimands import Estimands, draws_of
from rtmpt_jax.progress import working
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.trees.restrictions import chain_of, constant

_ENOUGH = 1000  # of the prior's draws on the rarer side
_MOST_ROUNDS = 20


def _gaps(stated: Sequence[str], estimands: Estimands) -> list[Quantity]:
    gaps = []
    for low, high in (pair for text in stated for pair in pairwise(chain_of(text))):
        sides = [Quantity.of(side, estimands) for side in (low, high) if constant(side) is None]
        if sides and all(side.is_linear for side in sides):
            contrast_rows(estimands, {key: 1.0 for side in sides for key in side.rows["key"]})
        gaps.append(Quantity.of(f"({high}) - ({low})", estimands))
    return gaps


def _holds(gaps: list[Quantity], values: Float[np.ndarray, "... row"]) -> Bool[np.ndarray, "..."]:
    parts = np.split(values, np.cumsum([len(gap.rows) for gap in gaps])[:-1], axis=-1)
    return np.all([gap(part) > 0 for gap, part in zip(gaps, parts, strict=True)], axis=0)


@working("Drawing from the prior")
def inequality(fit: Fit, order: str | Sequence[str]) -> pd.DataFrame:
    """How probable an order of population values is, before the data and after them.

    ``bayes_factor`` is that of the model with this order over the model without the restriction,
    and can be at most one over ``prior_probability``. ``against_rest`` is over all other orders.
    If all draws fall on one side, ``is_limit`` is True, and the data say at least that much.

    Args:
        fit: Of either kind of model, without this restriction.
        order: Such as ``"g1 < g2 < g3"``, ``"A+ < C+"`` or ``"g in speed > 0.5"``, with the keys
            and arithmetic of `contrast`. Of a list, all must hold.
    """
    stated = texts(order)
    if not stated:
        raise InputError("Give an order, such as 'g1 < g2 < g3'.")
    gaps = _gaps(stated, fit.bound.estimands)
    rows = pd.concat([gap.rows for gap in gaps])
    before = _holds(gaps, prior_draws(fit, rows))
    if not before.any() or before.all():
        raise InputError(
            f"The fit's restrictions and priors {'imply' if before.any() else 'rule out'} "
            f"{' and '.join(stated)}. Times are in ms. Ask this of a fit that leaves it open."
        )
    rounds = min(math.ceil(_ENOUGH / min(before.sum(), (~before).sum())), _MOST_ROUNDS)
    if rounds > 1:
        before = _holds(gaps, prior_draws(fit, rows, rounds * PRIOR_DRAWS))
    after = _holds(gaps, draws_of(fit.posterior, rows))
    is_limit = bool(after.all() or not after.any())
    ess = fit.draws.outcome.least_ess if is_limit else arviz_stats.ess(1.0 * after, method="mean")
    prior, least = before.mean(), 1 / max(float(ess), 2)
    posterior = np.clip(after.mean(), least, 1 - least) if is_limit else after.mean()
    variance = least * (1 - posterior) / posterior + (1 - prior) / before.sum()
    row = {
        "inequality": " and ".join(stated),
        "probability": after.mean(),
        "prior_probability": prior,
        "bayes_factor": posterior / prior,
        "bayes_factor_mcse": posterior / prior * np.sqrt(variance),
        "against_rest": posterior / (1 - posterior) * (1 - prior) / prior,
        "is_limit": is_limit,
    }
    return pd.DataFrame([row])
