"""From a draw of a regression's parameters to the terms as written, and to milliseconds."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from rtmpt_jax.data.columns import MS
from rtmpt_jax.family import Quantities
from rtmpt_jax.hierarchy.effects import spread
from rtmpt_jax.regression.arrays import Readout


def report(readout: Readout, quantities: Quantities) -> dict[str, Array]:
    terms = len(quantities["person"])
    coefficient, shape = (
        readout.fixed @ quantities["fixed"],
        jnp.exp(quantities["person_others"][0]),
    )
    sd, correlation = spread(quantities["covariance"], readout.persons)
    item_sd, item_correlation = spread(quantities["item_covariance"], readout.items)
    own = readout.persons[:terms, :terms] @ quantities["person"]
    return {
        "shift": MS * quantities["shift"].mean(),
        "shape": shape.mean(),
        "coefficient": coefficient,
        "exponent": -coefficient[readout.slopes] / shape.mean(),
        "median_shape": jnp.exp(quantities["others"][0]),
        "contaminants": jax.nn.sigmoid(quantities["others"][-1]),
        "sd_parameter": sd,
        "sd_coefficient": sd[:terms],
        "sd_shape": sd[terms],
        "sd_contaminants": sd[-1],
        "correlation": correlation,
        "sd_item": item_sd,
        "item_correlation": item_correlation,
        "item_effect": readout.items @ quantities["item"],
        "person_shift": MS * quantities["shift"],
        "person_shape": shape,
        "person_coefficient": own + (readout.shared @ coefficient)[:, None],
        "person_contaminants": jax.nn.sigmoid(quantities["person_others"][-1]),
    }
