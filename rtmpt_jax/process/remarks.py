"""What these trials can and cannot say about a tree model, known before it is fitted."""

import numpy as np
import pandas as pd

from rtmpt_jax.data.strays import FAR
from rtmpt_jax.errors import listing
from rtmpt_jax.process.coefficients import Coefficients
from rtmpt_jax.process.planning import copies_for_counts
from rtmpt_jax.trees.lowering import unidentified_by_counts
from rtmpt_jax.trees.model import Model


def about_design(coefficients: Coefficients, times: bool) -> list[str]:
    model, copies, remarks = coefficients.model, copies_for_counts(coefficients), []
    seen = np.isin(model.trees, coefficients.rows["tree"].unique())
    if unseen := [name for name, has in zip(model.trees, seen, strict=True) if not has]:
        remarks.append(
            f"There are no trials of {listing(unseen)}. Parameters that occur only there show "
            "their prior."
        )
    if copies and (names := unidentified_by_counts(model, copies, seen)):
        basis = "the assumed distributions of the times" if times else "their priors"
        remarks.append(
            f"The counts alone do not identify {listing(names, 20)}. Their estimates rest on "
            f"{basis}."
        )
    return remarks


def about_motor_times(model: Model) -> list[str]:
    """The categories of one tree are usually different keys."""
    sharing: dict[tuple[str, str], list[str]] = {}
    for category in model.categories:
        sharing.setdefault((category.tree, model.response_of[category]), []).append(category.name)
    names = dict.fromkeys(name for own in sharing.values() if len(own) > 1 for name in own)
    return [
        f"The categories {listing(names)} share one motor time. If they are given with different "
        "keys, a difference in speed between the keys is put down to the processes. Then code the "
        "trials by key, and give each key a response of its own."
    ] * bool(names)


def about_extreme_times(trials: pd.DataFrame) -> list[str]:
    answered = trials[trials["rt"] < np.inf]
    slow = answered[answered["rt"] > FAR * answered.groupby("person")["rt"].transform("median")]
    named = [f"row {row} ({rt:.1f} s)" for row, rt in slow[["row", "rt"]].to_numpy()]
    return [
        f"Some responses take over {FAR} times their person's median: {listing(named)}. Any "
        "process could be to blame for one, so they distort the times and can keep the fit "
        "from converging. Allow for contaminants, or use --outliers tukey."
    ] * bool(named)
