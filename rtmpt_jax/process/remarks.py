"""What these trials can and cannot say about a tree model, known before it is fitted."""

import numpy as np
import pandas as pd

from rtmpt_jax.errors import listing
from rtmpt_jax.process.arrays import Structure
from rtmpt_jax.trees.lowering import unidentified_by_counts

_FAR = 20  # times the person's median


def about_design(structure: Structure, trials: pd.DataFrame) -> list[str]:
    model, remarks = structure.model, []
    seen = np.isin(model.trees, trials["tree"])
    if unseen := [name for name, has in zip(model.trees, seen, strict=True) if not has]:
        remarks.append(
            f"There are no trials of {listing(unseen)}. Parameters that occur only there show "
            "their prior."
        )
    if not structure.per_trial and (names := unidentified_by_counts(model, structure.copies, seen)):
        basis = "the assumed distributions of the times" if structure.times else "their priors"
        remarks.append(
            f"The counts alone do not identify {listing(names, 20)}. Their estimates rest on "
            f"{basis}."
        )
    return remarks


def about_extreme_times(trials: pd.DataFrame) -> list[str]:
    answered = trials[trials["rt"] < np.inf]
    slow = answered[answered["rt"] > _FAR * answered.groupby("person")["rt"].transform("median")]
    named = [f"row {row} ({rt:.1f} s)" for row, rt in slow[["row", "rt"]].to_numpy()]
    return [
        f"Some responses take over {_FAR} times their person's median: {listing(named)}. Any "
        "process could be to blame for one, so they distort the times and can keep the fit "
        "from converging. Fit with --contaminants, or with --outliers tukey."
    ] * bool(named)
