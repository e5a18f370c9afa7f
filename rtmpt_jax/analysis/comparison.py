"""Compare fits of the same trials."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from rtmpt_jax.analysis.criteria import MOST_PARETO_K, is_reliable, pointwise_criteria
from rtmpt_jax.analysis.evidence import factor_in_words, integration_of, is_clear, trusted
from rtmpt_jax.analysis.marginal import items_integrated
from rtmpt_jax.api import load
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.files import PathLike
from rtmpt_jax.progress import working
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.samplers.evidence import Evidence

Given = Fit | PathLike


def named_fits(fits: tuple[Given | Mapping[str, Given], ...]) -> dict[str, Fit]:
    named: dict[str, Fit] = {}
    for number, given in enumerate(fits, 1):
        name = f"fit {number}" if isinstance(given, Fit | Mapping) else str(Path(given))
        for key, fit in given.items() if isinstance(given, Mapping) else [(name, given)]:
            if key in named:
                raise InputError(f"{key} is given twice.")
            named[key] = fit if isinstance(fit, Fit) else load(fit)
    if not named:
        raise InputError("Give at least one fit to compare.")
    return named


def aligned(fits: dict[str, Fit]) -> dict[str, np.ndarray]:
    """For each fit, the order of its points in which all fits have the same trials."""
    first, explained = next(iter(fits)), next(iter(fits.values())).bound.explained
    for name, fit in fits.items():
        if fit.bound.explained != explained:
            raise InputError(
                f"{first} explains {' and '.join(explained)}, but {name} explains "
                f"{' and '.join(fit.bound.explained)}. Their likelihoods cannot be compared."
            )
    # Models may label trees and categories as they like, so a trial is known by its time.
    known_by = ["person", explained[-1]]
    tables = {name: fit.bound.trials.table for name, fit in fits.items()}
    if not all(table[known_by].equals(tables[first][known_by]) for table in tables.values()):
        order = list(dict.fromkeys([*known_by, *explained[::-1]]))
        tables = {name: table.sort_values(order) for name, table in tables.items()}
    for name, table in tables.items():
        ours, theirs = (x[known_by].reset_index(drop=True) for x in (table, tables[first]))
        if not ours.astype(object).equals(theirs.astype(object)):
            raise InputError(
                f"{first} and {name} were fitted to different trials ({len(tables[first]):,} and "
                f"{len(table):,}). Fit both to one table, with one outlier rule and the same "
                "untimed trials."
            )
    return {name: np.argsort(fits[name].bound.order)[t.index] for name, t in tables.items()}


def ranked(points: dict[str, pd.DataFrame], criterion: str, suffix: str = "") -> pd.DataFrame:
    shares = pd.DataFrame({name: table[criterion].to_numpy() for name, table in points.items()})
    behind = shares.sub(shares[shares.sum().idxmin()], axis=0)
    table = pd.DataFrame(
        {
            "criterion": criterion + suffix,
            "value": shares.sum(skipna=False),
            "penalty": {
                name: table[f"{criterion}_penalty"].sum() for name, table in points.items()
            },
            "difference": behind.sum(skipna=False),
            "difference_se": behind.std() * np.sqrt(len(behind)),
        }
    )
    if criterion == "loo":
        k = pd.DataFrame({name: by_trial["pareto_k"] for name, by_trial in points.items()})
        table = table.assign(max_pareto_k=k.max(), high_pareto_k=(k > MOST_PARETO_K).sum())
    if criterion in ("dic", "loo"):
        table["reliable"] = reliable = all(
            is_reliable(criterion, by_trial) for by_trial in points.values()
        )
        if not reliable:
            unranked = table.assign(difference=np.nan, difference_se=np.nan).loc[list(points)]
            return unranked.rename_axis("model").reset_index()
    return table.sort_values("value").rename_axis("model").reset_index()


def _items_integrated(fits: dict[str, Fit]) -> dict[str, pd.DataFrame]:
    """If all are regressions with one intercept for each of the same items."""
    targets, items = {}, []
    for name, fit in fits.items():
        if (target := items_integrated(fit.bound)) is None:
            return {}
        targets[name] = target
        items.append(fit.trials["item"].value_counts().to_dict())
    if any(labels != items[0] for labels in items):
        return {}
    return {name: pointwise_criteria(fits[name], target) for name, target in targets.items()}


def ranked_by_evidence(found: dict[str, Evidence]) -> pd.DataFrame:
    """The models are taken to be equally likely beforehand."""
    table = pd.DataFrame(found.values(), pd.Index(found, name="model"))
    table = table.sort_values("estimate", ascending=False)
    estimate, error = table["estimate"].to_numpy(), table["error"].to_numpy()
    with np.errstate(over="ignore"):
        factors = np.exp(estimate[0] - estimate)
    columns = {
        "criterion": "evidence",
        "value": -2 * estimate,
        "difference": 2 * (estimate[0] - estimate),
        "difference_se": np.append(0, 2 * np.hypot(error[0], error[1:])),
        "log_evidence": estimate,
        "log_evidence_error": error,
        "bayes_factor": factors,
        "probability": softmax(estimate),
    }
    return pd.DataFrame(columns, table.index).reset_index()


def _require_like_priors(fits: dict[str, Fit]) -> None:
    """A prior that the trials set flatters a model, so it must be the same in all."""
    taken = {name: fit.bound.prior_from_trials for name, fit in fits.items()}
    if len(set(taken.values())) > 1:
        name = next(name for name, words in taken.items() if words)
        raise InputError(
            f"{name} takes a prior from the trials ({taken[name]}), and another fit does not take "
            "the same. To compare them fairly, state the prior setting shift_high, in seconds."
        )


@working("Integrating over people")
def _people_integrated(fits: dict[str, Fit], evidence: bool, by_person: bool) -> list[pd.DataFrame]:
    _require_like_priors(fits)
    found, people = {}, {}
    for name, fit in fits.items():
        try:
            with integration_of(fit) as integration:
                if evidence:
                    found[name] = trusted(integration.evidence())
                if by_person:
                    people[name] = integration.people()
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    tables = [ranked_by_evidence(found)] if evidence else []
    return tables + ([ranked(people, "loo", "_person")] if by_person else [])


@working("Comparing")
def compare(
    *fits: Given | Mapping[str, Given], evidence: bool = False, by_person: bool = False
) -> pd.DataFrame:
    """DIC in both forms, WAIC and PSIS-LOO of fits, saved fits, or a mapping of names to them.

    All are deviances, so smaller is better. ``difference`` is to the best model, and its standard
    error is over trials. Where a criterion fails its diagnostic for any model, ``reliable`` is
    False, the models stay in the order given, and there are no differences.
    Regressions with item effects also get ``dic_items`` and ``loo_items``,
    in which those effects are integrated out and the points are the items.

    Args:
        fits: Of the same trials. Each is a `Fit`, its file or folder, or a mapping of such.
        evidence: Whether to add the criterion ``evidence``, with the ``bayes_factor`` of the best
            model over each, and their posterior ``probability`` if all were equally likely.
        by_person: Whether to add ``loo_person``, which leaves out one person at a time.
    """
    named = named_fits(fits)
    points = {
        name: pointwise_criteria(named[name]).iloc[order].reset_index(drop=True)
        for name, order in aligned(named).items()
    }
    tables = [ranked(points, name) for name in ("loo", "waic", "dic_variance", "dic")]
    if by_item := _items_integrated(named):
        tables += [ranked(by_item, name, "_items") for name in ("loo", "dic")]
    if evidence or by_person:
        tables += _people_integrated(named, evidence, by_person)
    table = pd.concat(tables, ignore_index=True).astype(
        {"high_pareto_k": "Int64", "reliable": "boolean"}
    )
    return table.assign(converged=[named[name].converged for name in table["model"]])


def in_words(table: pd.DataFrame) -> list[str]:
    """What `compare` says of the best two models."""
    meanings = {
        "evidence": "has the most evidence",
        "loo_person": "predicts new people best",
        "loo_items": "predicts new items best",
        "loo": "predicts these people's next trials best",
    }
    sentences = []
    if late := list(dict.fromkeys(table["model"][~table["converged"]])):
        sentences.append(f"NOT CONVERGED: {listing(late)}. Extend these before you report this.")
    for criterion, meaning in meanings.items():
        rows = table[(table["criterion"] == criterion) & table["difference"].notna()]
        if len(rows) > 1:
            best, second = rows[:2].itertuples()
            size = f"{second.difference:.1f} +- {second.difference_se:.1f}"
            leads = second.difference > 2 * second.difference_se
            if criterion == "evidence":
                size = f"a Bayes factor of {factor_in_words(second.difference / 2)}"
                leads = is_clear(second.difference / 2, second.difference_se / 2)
            sentences.append(
                f"'{best.model}' {meaning}. It leads '{second.model}' by {size}, which is "
                f"{'clear' if leads else 'not clear'}."
            )
    return sentences or ["No criterion that ranks these fits can be relied on."]
