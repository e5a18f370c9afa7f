"""The population quantities that a study follows, as one vector and its labels."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from rtmpt_jax.data.trials import ONE_GROUP
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.family import Scalar
from rtmpt_jax.hierarchy.covariance import Matrix
from rtmpt_jax.hierarchy.population import Means
from rtmpt_jax.process.units import MS, from_link
from rtmpt_jax.trees.model import SIGNS, Model


def _pairs(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Parameters that may correlate: two of the processes', or two motor times."""
    motor = np.arange(len(model.parameters)) >= len(model.parameters) - len(model.responses)
    first, second = np.nonzero(np.triu(motor[:, None] == motor, 1))
    return first, second


def labels(model: Model, groups: list[str]) -> pd.DataFrame:
    """The ``table`` column is "means", "sds" or "correlations"."""
    rows = [("means", q, name, group) for q, name, _ in model.names for group in groups]
    rows += [("sds", f"sd_{q}", name, ONE_GROUP) for q, name, _ in model.names]
    rows.append(("sds", "motor_sd", "omega", ONE_GROUP))
    names = model.parameters
    rows += [
        ("correlations", "correlation", f"{names[i]} with {names[j]}", ONE_GROUP)
        for i, j in zip(*_pairs(model), strict=True)
    ]
    return pd.DataFrame(rows, columns=["table", "quantity", "name", "group"])


def vector(model: Model, mean: Means, factor: Matrix, omega: Scalar) -> Float[Array, " quantity"]:
    """In the order of `labels`, as probabilities and in ms."""
    sd = jnp.linalg.norm(factor, axis=1)
    root = factor / sd[:, None]
    index = np.array([name.parameter for name in model.names])
    unit = np.array([MS if name.quantity == "motor_time" else 1 for name in model.names])
    means = [from_link(quantity, mean[parameter]) for quantity, _, parameter in model.names]
    return jnp.concatenate(
        [*means, sd[index] * unit, omega[None] * MS, (root @ root.T)[_pairs(model)]]
    )


def contrast_weights(given: Any, model: Model, groups: list[str]) -> Float[np.ndarray, " quantity"]:
    """Weights on the means, from keys such as ``do+`` or, with groups, ``do+ in speed``."""
    keys = [
        (name + SIGNS[quantity] if quantity in SIGNS else f"motor[{name}]")
        + (f" in {group}" if len(groups) > 1 else "")
        for quantity, name, _ in model.names
        for group in groups
    ]
    if not isinstance(given, Mapping) or not given or not set(given) <= set(keys):
        raise InputError(f"[contrast] needs a weight for some of {listing(map(repr, keys), 40)}.")
    weights = np.zeros(len(labels(model, groups)))
    weights[: len(keys)] = [given.get(key, 0) for key in keys]
    return weights
