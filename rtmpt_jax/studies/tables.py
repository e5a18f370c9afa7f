"""From a study's fits to its tables. Every figure comes with its Monte Carlo standard error."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.stats import binom

from rtmpt_jax.studies.spec import Spec
from rtmpt_jax.studies.summaries import RANK_DRAWS

Tables = dict[str, pd.DataFrame]
_NULL_SAMPLES = 20_000


def column(fits: pd.DataFrame, name: str) -> Float[np.ndarray, "dataset quantity"]:
    return np.stack(fits[name].to_list()).astype(float)


def _mean(name: str, values: Float[np.ndarray, "dataset ..."]) -> dict[str, np.ndarray]:
    if not len(values):
        values = np.full((1, *values.shape[1:]), np.nan)
    sd = values.std(0, ddof=1) if len(values) > 1 else np.nan * values[0]
    return {name: values.mean(0), f"{name}_mcse": sd / np.sqrt(len(values))}


def _covered(fits: pd.DataFrame, percent: int) -> Float[np.ndarray, "dataset quantity"]:
    """A correlation between parameters that do not vary has no true value."""
    return np.where(np.isnan(column(fits, "true")), np.nan, 100 * column(fits, f"inside_{percent}"))


def _labels(spec: Spec) -> pd.DataFrame:
    """The ``table`` column is "means", "sds" or "correlations"."""
    rows = spec.conditions[0].followed
    spread = rows["quantity"].isin(spec.conditions[0].source.estimands.sds)
    table = np.select([rows["level"] == "correlation", spread], ["correlations", "sds"], "means")
    return rows[["quantity", "name", "group"]].assign(table=table)


def recovery(spec: Spec, fits: pd.DataFrame) -> Tables:
    """The columns of Tables 4 to 6 of Klauer & Kellen (2018), and then their errors."""
    true, median = column(fits, "true"), column(fits, "median")
    squares = _mean("se", (median - true - (median - true).mean(0)) ** 2)
    se = np.sqrt(squares["se"] * len(fits) / max(1, len(fits) - 1))
    with np.errstate(invalid="ignore"):
        se_mcse = squares["se_mcse"] / (2 * se)
    figures = {
        "true": true.mean(0),
        **_mean("estimate", median),
        **_mean("cover_50", _covered(fits, 50)),
        **_mean("cover_95", _covered(fits, 95)),
        "se": se,
        "se_mcse": se_mcse,
        **_mean("posterior_sd", column(fits, "sd")),
    }
    order = sorted(figures, key=lambda name: name.endswith("_mcse"))
    table = _labels(spec).assign(**{name: figures[name] for name in order}, datasets=len(fits))
    table = table.sort_index()
    if table["group"].nunique() == 1:
        table = table.drop(columns="group")
    names = {"means": "recovery", "sds": "recovery_sds", "correlations": "recovery_correlations"}
    return {
        name: table[table["table"] == part].drop(columns="table").reset_index(drop=True)
        for part, name in names.items()
    }


def _surprise(counts: Int[np.ndarray, "sample rank"]) -> Float[np.ndarray, " sample"]:
    """The smallest binomial tail probability anywhere along each sample's rank ECDF."""
    size, share = counts[0].sum(), np.arange(1, RANK_DRAWS + 1) / (RANK_DRAWS + 1)
    possible = np.arange(size + 1)[:, None]
    tails = np.minimum(binom.cdf(possible, size, share), binom.sf(possible - 1, size, share))
    return tails[counts.cumsum(1)[:, :-1], np.arange(RANK_DRAWS)].min(1)


def null_surprise(datasets: int) -> Float[np.ndarray, " sample"]:
    uniform = np.full(RANK_DRAWS + 1, 1 / (RANK_DRAWS + 1))
    return np.sort(
        _surprise(np.random.default_rng(0).multinomial(datasets, uniform, _NULL_SAMPLES))
    )


def rank_counts(fits: pd.DataFrame) -> Int[np.ndarray, "quantity rank"]:
    ranks = column(fits, "rank").astype(int).T
    return np.array([np.bincount(row, minlength=RANK_DRAWS + 1) for row in ranks])


def calibration(spec: Spec, fits: pd.DataFrame) -> Tables:
    """The ECDF test of Säilynoja, Bürkner & Vehtari (2022), with Bonferroni's correction."""
    null = null_surprise(len(fits))
    p = (1 + np.searchsorted(null, _surprise(rank_counts(fits)), "right")) / (1 + len(null))
    table = _labels(spec).drop(columns="table")
    adjusted = np.minimum(1, p * len(p))
    return {
        "calibration": table.assign(
            **_mean("cover_95", _covered(fits, 95)),
            p_value=p,
            p_adjusted=adjusted,
            uniform=adjusted > 0.05,
            datasets=len(fits),
        )
    }


def mimicry(spec: Spec, fits: pd.DataFrame) -> Tables:
    """How often each model wins, and by how much it trails the generating one.

    A data set counts for a criterion only if that passes its diagnostic for every model.
    """
    rows = []
    for index, of_condition in fits.groupby("condition"):
        generating = spec.conditions[index].labels["generating"]
        for criterion in ("dic", "loo"):
            scores = (
                of_condition[of_condition[f"{criterion}_reliable"].astype(bool)]
                .pivot_table(criterion, "dataset", "fitted")
                .reindex(columns=list(spec.models))
                .dropna()
            )
            for fitted in spec.models:
                won = scores.to_numpy(float).argmin(1) == spec.models.index(fitted)
                rows.append(
                    {"generating": generating, "criterion": criterion, "fitted": fitted}
                    | {"wins": won.sum(), "datasets": len(won)}
                    | {"unranked": of_condition["dataset"].nunique() - len(won)}
                    | _mean("percent", 100.0 * won)
                    | _mean("behind", (scores[fitted] - scores[generating]).to_numpy(float))
                )
    return {"mimicry": pd.DataFrame(rows)}


def power(spec: Spec, fits: pd.DataFrame) -> Tables:
    """Power is the percentage of 95% HDIs that leave out zero; width is theirs."""
    rows = []
    for index, of_condition in fits.groupby("condition"):
        low, high = column(of_condition, "low_95"), column(of_condition, "high_95")
        figures = {
            "true": column(of_condition, "true").mean(0),
            **_mean("estimate", column(of_condition, "median")),
            **_mean("power", 100.0 * ((low > 0) | (high < 0))),
            **_mean("width", high - low),
            **_mean("cover_95", _covered(of_condition, 95)),
        }
        scalars = {name: value[0] for name, value in figures.items()}
        rows.append(spec.conditions[index].labels | scalars | {"datasets": len(of_condition)})
    return {"power": pd.DataFrame(rows)}


BY_KIND = {"recovery": recovery, "calibration": calibration, "mimicry": mimicry, "power": power}
