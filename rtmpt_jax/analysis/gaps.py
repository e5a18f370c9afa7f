"""Does the model miss an effect of a design column? Gaps between its levels, seen and predicted."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from rtmpt_jax.analysis.replicates import replicates_of
from rtmpt_jax.analysis.splits import Split, few_levelled
from rtmpt_jax.data.columns import MS
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.progress import working
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.replicates import passing
from rtmpt_jax.target import Responses

MEAN_TIME = "mean time"
MOST_Z = 4.0  # a report has some hundreds of gaps
_LEAST_TRIALS = 20
_DRAWS = 200


def _measures(fit: Fit, responses: Responses) -> dict[str, Float[np.ndarray, " trial"]]:
    """Each trial's value of each, or NaN where it does not count."""
    bound, rt = fit.bound, np.asarray(responses.rt)
    found = {MEAN_TIME: np.where(rt < np.inf, MS * rt, np.nan)} if "rt" in bound.explained else {}
    if isinstance(bound, BoundTree):
        first, category = bound.data.schedule.first_category, np.asarray(responses.category)
        trees = [x.tree for x in bound.model.categories]
        for number, (tree, name) in enumerate(bound.model.categories):
            if number != trees.index(tree) or trees.count(tree) > 2:  # of two, one says all
                ended = (category == number) & ~np.isinf(rt)
                found[f"share of {name} in {tree}"] = np.where(
                    first == trees.index(tree), ended, np.nan
                )
    return found


def _gaps(
    values: Float[np.ndarray, "measure trial"], inside: Bool[np.ndarray, "level trial"]
) -> Float[np.ndarray, "measure level"]:
    """Each level's mean less that of the other trials. It is NaN where either has few."""
    counts, sums = np.isfinite(values) @ inside.T.astype(float), np.nan_to_num(values) @ inside.T
    other_counts, other_sums = (x.sum(1, keepdims=True) - x for x in (counts, sums))
    gaps = sums / counts.clip(1) - other_sums / other_counts.clip(1)
    return np.where(np.minimum(counts, other_counts) >= _LEAST_TRIALS, gaps, np.nan)


def _of_split(split: Split, responses: Responses, values: np.ndarray) -> np.ndarray:
    return _gaps(values, split.codes(responses) == np.arange(len(split.levels))[:, None])


@working("Checking columns")
def column_gaps(fit: Fit) -> pd.DataFrame:
    """For each column that has a few levels within people, whether or not the model uses it.

    ``z`` is the observed gap less the predicted one, in SDs of the replicated gaps.
    """
    names = fit.trials.columns.drop(["row", "person", "rt"], errors="ignore")
    splits = [split for split in few_levelled(fit, names) if not split.is_between_people]
    if not splits:
        return pd.DataFrame(columns=["column", "level", "against", "measure", "observed", "z"])

    def gaps(responses: Responses, kept: np.ndarray | bool) -> np.ndarray:
        values = np.where(kept, list(_measures(fit, responses).values()), np.nan)
        return np.hstack([_of_split(split, responses, values) for split in splits]).T.ravel()

    labels = [
        (split.name, level, split.levels[0] if len(split.levels) == 2 else "the rest", measure)
        for split in splits
        for level in split.levels
        for measure in _measures(fit, fit.bound.responses)
    ]
    copies = pd.DataFrame(
        [gaps(x, passing(fit.bound, x)) for x in replicates_of(fit, _DRAWS, None)]
    )
    table = pd.DataFrame(labels, columns=["column", "level", "against", "measure"]).assign(
        observed=gaps(fit.bound.responses, True),
        predicted=copies.mean(),
        low=copies.quantile(0.025),
        high=copies.quantile(0.975),
    )
    table["z"] = (table["observed"] - table["predicted"]) / copies.std()
    of_responses = [split.name for split in splits if split.is_response or split.needs_response]
    is_response = table["column"].isin(of_responses)
    telling = (table["level"] != table["against"]) & (
        (table["measure"] == MEAN_TIME) | ~is_response
    )
    return table[telling & np.isfinite(table["z"])].reset_index(drop=True)


def misfits(gaps: pd.DataFrame) -> list[str]:
    """In words, each column's worst gap in the times, and its worst in the shares."""
    worst = gaps[gaps["z"].abs() > MOST_Z].sort_values("z", key=abs, ascending=False)
    worst = worst.assign(is_share=worst["measure"] != MEAN_TIME)
    sentences = []
    for gap in (
        worst.drop_duplicates(["column", "is_share"])
        .sort_values("is_share", kind="stable")
        .itertuples()
    ):
        size = "{:+.2f}" if gap.is_share else "{:+.0f} ms"
        sentences.append(
            f"The model misses an effect of {gap.column}. For {gap.level} against {gap.against}, "
            f"the {gap.measure} differs by {size.format(gap.observed)}, where the model predicts "
            f"{size.format(gap.predicted)}."
        )
    return sentences
