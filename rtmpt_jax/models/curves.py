"""A regression's mean curve (Rouder et al. 2008, Equations 5 and 6), as numbers and in words."""

import itertools
import re

import arviz_stats
import jax
import numpy as np
import pandas as pd
import xarray as xr

from rtmpt_jax.data.columns import MS
from rtmpt_jax.devices.programs import precision
from rtmpt_jax.formulas.syntax import PERSON
from rtmpt_jax.hierarchy.prediction import Draws, Who, known, link_at, variance_at
from rtmpt_jax.hierarchy.predictors import Predictors
from rtmpt_jax.likelihoods.regression.likelihood import RegressionLikelihood
from rtmpt_jax.parameters.links import normal_rule
from rtmpt_jax.parameters.table import INTERCEPT
from rtmpt_jax.times.regression.shifted import RATE, SHIFT
from rtmpt_kernels.arrays import as_input

_NODES, _WEIGHTS = normal_rule(15)


def _mean_excess(
    likelihood: RegressionLikelihood,
    log_rate: np.ndarray,
    variance: np.ndarray,
    shapes: list[np.ndarray],
) -> np.ndarray:
    """The mean time beyond the shift, in ms, over log rates that have this variance."""
    with precision(), jax.default_device("cpu"):
        given = list(map(as_input, shapes))
        power = np.asarray(likelihood.rate_power(given))
        log_mean = np.asarray(likelihood.distribution.log_mean(given))
    with np.errstate(over="ignore"):
        return MS * np.exp(log_mean - log_rate / power + variance / (2 * power**2))


def mean_rt(
    likelihood: RegressionLikelihood, predictors: Predictors, who: Who, table: pd.DataFrame
) -> Draws:
    """Over items."""

    def link(name: str) -> Draws:
        if name not in predictors.terms:
            by_person = who.draws[name].to_numpy()
            if who.levels:
                return by_person[..., who.levels[PERSON]]
            return by_person.mean(-1, keepdims=True)
        terms = predictors.terms[name]
        if who.levels or terms.has_formula:
            return link_at(predictors, terms, who, table)
        everyone = pd.DataFrame({PERSON: predictors.levels[PERSON]})
        by_person = link_at(predictors, terms, known(predictors, who.draws, everyone), everyone)
        return np.log(np.exp(by_person).mean(-1, keepdims=True))

    def variance(name: str) -> Draws:
        return variance_at(predictors, predictors.terms[name], who, table)

    def nodes(name: str) -> list[tuple[Draws, float]]:
        """A Gauss-Hermite rule for a shape that differs between items."""
        centre, sd = link(name), np.sqrt(variance(name))
        if not sd.any():
            return [(centre, 1.0)]
        return [(centre + x * sd, w) for x, w in zip(_NODES, _WEIGHTS, strict=True)]

    log_rate, of_rate, mean = link(RATE.name), variance(RATE.name), MS * link(SHIFT.name)
    for point in itertools.product(
        *(nodes(shape.name) for shape in likelihood.distribution.shapes)
    ):
        shapes, weights = zip(*point, strict=True)
        mean = mean + np.prod(weights) * _mean_excess(likelihood, log_rate, of_rate, list(shapes))
    return mean


def with_interval(draws: np.ndarray, form: str, unit: str = "") -> str:
    low, high = arviz_stats.hdi(np.ravel(draws), prob=0.95)
    return f"{np.median(draws):{form}}{unit} [{low:{form}}, {high:{form}}]"


def _power_of(term: str) -> str | None:
    """What the term is the log of, if it is one."""
    found = re.fullmatch(r"log\(([^():]+|rank\([^()]+\))\)", term)
    return found[1] if found else None


def _is_of_factors(term: str) -> bool:
    return all(part.endswith("]") for part in re.split(r":(?![^\[]*\])", term))


def _change(what: str, term: str, slope: np.ndarray, in_ms: bool = False) -> str:
    """Unless it is in ms, the slope is that of a log."""
    base, sign = _power_of(term), np.sign(np.median(slope))
    step = f"per doubling of {base}" if base else f"per unit of {term}"
    if term.endswith("]") and ":" not in term:
        step = f"for {term}"
    change = slope * np.log(2) if base else slope
    if in_ms:
        amount = with_interval(sign * change, ".3g", " ms")
    else:
        with np.errstate(over="ignore"):
            amount = with_interval(100 * sign * np.expm1(change), ".1f" if base else ".3g", "%")
    return f"the {what} {'falls' if sign < 0 else 'rises'} {amount} {step}"


def _curve(
    likelihood: RegressionLikelihood, predictors: Predictors, posterior: xr.Dataset
) -> tuple[str, str]:
    """As an equation, and its numbers with their intervals."""
    factors, exponents = "", []
    for term in posterior.indexes["slope"]:
        exponent, base = posterior["exponent"].sel(slope=term).to_numpy(), _power_of(term)
        if base:
            factors += f" {f'({base})' if ' ' in base else base}^{np.median(exponent):.3g}"
        else:
            factors += f" exp({np.median(exponent):.3g} {term})"
        exponents.append(f"exponent of {term} {with_interval(exponent, '.3g')}")
    intercept = posterior["coefficient"].sel(term=INTERCEPT).to_numpy()
    within = [name for name in predictors.levels if name not in predictors.between_people]
    variance = sum(
        (posterior[f"sd_{name}"].to_numpy()[..., 0] ** 2 for name in within), 0 * intercept
    )
    shapes = [np.log(posterior[shape.name].to_numpy()) for shape in likelihood.distribution.shapes]
    scale, shift = (
        _mean_excess(likelihood, intercept, variance, shapes),
        posterior[SHIFT.name].to_numpy(),
    )
    form = ".0f" if 10 < np.median(scale) < 1e6 else ".3g"
    parts = [
        f"shift {with_interval(shift, '.0f')}",
        f"scale {with_interval(scale, form)}",
        *exponents,
    ]
    return f"mean RT = {np.median(shift):.0f} + {np.median(scale):{form}}{factors} ms", ", ".join(
        parts
    )


def statements(
    likelihood: RegressionLikelihood,
    predictors: Predictors,
    posterior: xr.Dataset,
    is_factorial: bool,
) -> list[str]:
    """What each term does for a participant with average parameters, and any simple curve.

    The factors of a factorial design are left to their marginal means.
    """
    changes = []
    for parameter in likelihood.distribution.parameters:
        terms = predictors.terms.get(parameter.name)
        if not (terms and terms.has_formula and INTERCEPT in terms.predictor.fixed.names):
            continue
        for term in (name for name in terms.predictor.fixed.names if name != INTERCEPT):
            if is_factorial and parameter == RATE and _is_of_factors(term):
                continue
            if parameter == RATE:
                changes.append(
                    _change("scale", term, posterior["exponent"].sel(slope=term).to_numpy())
                )
            else:
                slope = posterior["coefficient"].sel(term=terms.entry.coefficient(term)).to_numpy()
                changes.append(_change(parameter.name, term, slope, in_ms=parameter == SHIFT))
    rate = predictors.terms[RATE.name].predictor
    within = [v.names for name, v in rate.varying.items() if name not in predictors.between_people]
    is_simple = (
        not is_factorial
        and likelihood.with_formula.isdisjoint(
            p.name for p in likelihood.distribution.parameters if p != RATE
        )
        and INTERCEPT in rate.fixed.names
        and all(names == [INTERCEPT] for names in within)
    )
    opening = "For a participant with average parameters, "
    if is_simple:
        equation, numbers = _curve(likelihood, predictors, posterior)
        return [f"{opening}{'; '.join([equation, *changes])}. With 95% HDIs: {numbers}."]
    return [f"{opening}{'; '.join(changes)} (with 95% HDIs)."] if changes else []
