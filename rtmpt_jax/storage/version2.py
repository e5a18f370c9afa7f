"""The migration from format versions up to 2, whose correlations were those of log rates."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float

from rtmpt_jax.storage import version1


def _signs(names: Iterable[str]) -> Float[np.ndarray, " name"]:
    """Of names such as ``g``, ``g+`` and ``g+: x``."""
    return np.array([-1.0 if re.match(r"[^\[:]*[+-]($|[\[:])", name) else 1.0 for name in names])


def description(described: dict[str, Any]) -> dict[str, Any]:
    """A setting by parameter left the defaults of its day unsaid."""
    defaults = version1.DEFAULTS[described["family"]]
    priors = {
        name: {"*": defaults[name], **value} if isinstance(value, dict) else value
        for name, value in described["priors"].items()
    }
    return described | {"priors": priors}


def groups(stored: dict[str, xr.Dataset], family: str) -> dict[str, xr.Dataset]:
    migrated = dict(stored)
    for name, group in stored.items():
        if family == "rtmpt" and "correlation" in group:
            signs = _signs(group.indexes["parameter"])
            migrated[name] = group.assign(correlation=group["correlation"] * np.outer(signs, signs))
    if "trials" in stored and "The outlier rule dropped" in stored["trials"].attrs["notes"]:
        migrated["trials"] = stored["trials"].assign_attrs(outliers="tukey")
    return migrated


def study_identity(identity: dict[str, Any]) -> dict[str, Any]:
    """Changed in place."""
    for condition in identity["conditions"]:
        if isinstance(truth := condition["truth"], dict) and "correlations" in truth:
            is_tree = "model" in condition["fitted"][0]
            truth["person_correlations"] = [
                [*pair, value * _signs(pair).prod() if is_tree else value]
                for *pair, value in truth.pop("correlations")
            ]
    return identity


def study_fits(
    fits: pd.DataFrame, followed: pd.DataFrame, is_tree: bool, rank_draws: int
) -> pd.DataFrame:
    """The fits' arrays run along the rows of ``followed``. Their DIC plugged in one mean over all
    modes, and a share of 1% of high Pareto k was the limit."""
    if "dic" in fits:
        return fits.assign(
            dic_reliable=fits["modes"] == 1, loo_reliable=fits["high_pareto_k"] <= 0.01
        )
    if not is_tree or "rank" not in fits or "weight" in followed:
        return fits
    pairs = followed[["parameter", "other_parameter"]].fillna("")
    signs = _signs(pairs["parameter"]) * _signs(pairs["other_parameter"])
    signs[followed["variable"] != "correlation"] = 1
    changes = {
        "true": lambda x: (x * signs).astype(x.dtype),
        "median": lambda x: (x * signs).astype(x.dtype),
        "rank": lambda x: np.where(signs < 0, rank_draws - x, x).astype(x.dtype),
    }
    return fits.assign(**{n: fits[n].map(f, na_action="ignore") for n, f in changes.items()})
