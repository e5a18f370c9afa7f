"""What several factors do to the mean time of a regression, in words and in ms."""

import numpy as np
import xarray as xr

from rtmpt_jax.errors import listing
from rtmpt_jax.formulas.factors import level_label
from rtmpt_jax.hierarchy.factorial import Factorial, has_few_cells, levels_of
from rtmpt_jax.hierarchy.prediction import Predictand, typical
from rtmpt_jax.hierarchy.predictors import Predictors
from rtmpt_jax.models.curves import with_interval

_MOST_DIFFERENCES = 3


def _differences(design: Factorial, factors: list[str]) -> str:
    found = design.differences(factors)
    if len(found) > _MOST_DIFFERENCES:
        return f"`rtmpt.effects(fit, 'rt ~ {':'.join(factors)}')` has its {len(found)} differences"
    return "; ".join(f"{x.label} is {with_interval(x.draws, '.1f', ' ms')}" for x in found)


def statements(predictors: Predictors, mean_rt: Predictand, draws: xr.Dataset) -> list[str]:
    """Nothing, unless there are at least two factors."""
    sources = [terms.predictor for terms in mean_rt.sources]
    factors = [x for x in mean_rt.variables if any(x in p.factor_variables for p in sources)]
    if len(factors) < 2 or not has_few_cells(levels := levels_of(predictors, mean_rt)):
        return []
    design = Factorial(levels, lambda cells: mean_rt.at(typical(predictors, draws, cells), cells))
    found = [
        "Mean RTs for a participant with average parameters, averaged over the other factors' "
        "levels (with 95% HDIs):"
    ]
    for name in factors:
        medians = zip(levels[name], np.median(design.means([name]), (0, 1)), strict=True)
        means = listing((f"{level_label(level)} {ms:.0f} ms" for level, ms in medians), 12)
        found.append(f"By {name}: {means}. {_differences(design, [name])}.")
    terms = [term for predictor in sources for term in predictor.formula.fixed if len(term) > 1]
    for names in dict.fromkeys(tuple(x for f in term for x in f.variables) for term in terms):
        if set(names) <= set(factors):
            found.append(f"{' x '.join(names)}: {_differences(design, list(names))}.")
    return found
