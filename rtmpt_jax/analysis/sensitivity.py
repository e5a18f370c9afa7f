"""Which estimates would move with the prior? By power-scaling (Kallioinen et al. 2024)."""

import arviz_stats
import pandas as pd
import xarray as xr
from jaxtyping import Array, Float

from rtmpt_jax.analysis.criteria import log_likelihood
from rtmpt_jax.analysis.draws import pooled
from rtmpt_jax.estimands import LEVELS, Selection
from rtmpt_jax.hierarchy.state import Values
from rtmpt_jax.likelihoods.protocol import Data
from rtmpt_jax.models.posterior import Posterior
from rtmpt_jax.progress import working
from rtmpt_jax.results.arviz import hyperpriors
from rtmpt_jax.results.evaluator import evaluator_for
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.samplers.chain import CHAINS
from rtmpt_jax.target import Scalar

MOST_SENSITIVITY = 0.05
_MOST_DRAWS = 2000


def _prior_and_values(
    static: tuple[Posterior, Selection], parameters: Values, data: Data
) -> tuple[Scalar, Float[Array, " row"]]:
    target, selection = static
    means, sds = hyperpriors(target, parameters, data)
    return means + sds, selection(target.report(parameters, data))


@working("Scaling the prior")
def prior_sensitivity(fit: Fit) -> pd.DataFrame:
    """How far each population estimate moves if the prior, or the likelihood, is given more weight.

    ``prior`` and ``likelihood`` are ArviZ's measures, and ``sensitive`` marks a ``prior`` above
    0.05. ``shift`` is about how far the posterior mean would move, in posterior SDs, if the log
    prior counted twice.

    Args:
        fit: Of either kind of model.
    """
    rows, count = (
        fit.bound.estimands.rows("population"),
        min(CHAINS * fit.draws.length, _MOST_DRAWS),
    )
    with evaluator_for(fit.bound) as evaluator:
        static = evaluator.target, Selection.of(rows)
        log_prior, values = evaluator.without_trials().over(
            _prior_and_values, [pooled(fit, count)], target=static
        )
    groups = {
        "posterior": xr.DataArray(values[None], dims=("chain", "draw", "row")),
        "log_prior": xr.DataArray(log_prior[None], dims=("chain", "draw")),
        "log_likelihood": log_likelihood(fit, count, by="person").sum("person"),
    }
    tree = xr.DataTree.from_dict({name: x.to_dataset(name="x") for name, x in groups.items()})
    measures = {
        x: arviz_stats.psense(tree, group=x)["x"].to_numpy() for x in ("prior", "likelihood")
    }
    shift = (log_prior - log_prior.mean()) @ (values / values.std(0)) / count
    table = rows[LEVELS["population"]].assign(**measures, shift=shift)
    return table.assign(sensitive=table["prior"] > MOST_SENSITIVITY)
