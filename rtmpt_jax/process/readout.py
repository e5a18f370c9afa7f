"""From a draw of a tree model's coefficients to probabilities and milliseconds."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from rtmpt_jax.data.columns import MS
from rtmpt_jax.family import Quantities
from rtmpt_jax.hierarchy.effects import spread
from rtmpt_jax.hierarchy.population import Design
from rtmpt_jax.process.units import from_link


class Section(NamedTuple):
    """How to compute one quantity, such as ``time_plus``, under all its labels."""

    population: Float[Array, "cell coefficient"]
    item: Float[Array, "cell effect"]
    offset: Float[Array, " cell"]
    sd: Float[Array, "label varying"]
    person_index: Int[Array, "reach person_cell"]
    person_weight: Float[Array, "reach person_cell person"]
    person_offset: Float[Array, " person_cell"]


class Readout(NamedTuple):
    sections: dict[str, Section]
    coefficients: Float[Array, "label coefficient"]
    persons: Float[Array, "varying varying"]
    """From the basis of the person effects to their terms as written, to log times and ms."""
    items: Float[Array, "effect effect"]


def report(readout: Readout, quantities: Quantities, groups: Design) -> dict[str, Array]:
    mean, person, covariance = quantities["mean"], quantities["person"], quantities["covariance"]
    own = jnp.concatenate([person, mean[len(person) :] @ groups])
    sd, correlation = spread(covariance, readout.persons)
    item_sd, item_correlation = spread(quantities["item_covariance"], readout.items)
    reported = {
        "sd_parameter": sd,
        "correlation": correlation,
        "coefficient": readout.coefficients @ mean,
        "sd_item": item_sd,
        "item_correlation": item_correlation,
        "item_effect": readout.items @ quantities["item"],
        "motor_sd": MS * quantities["omega"].sum(),
        "person_motor_sd": MS * quantities["motor_sd"],
    }
    for quantity, section in readout.sections.items():
        link = section.population @ mean + section.offset[:, None]
        varying = section.population[:, : len(person)]
        variance = ((varying @ covariance) * varying).sum(1)
        variance += ((section.item @ quantities["item_covariance"]) * section.item).sum(1)
        by_person = (section.person_weight * own[section.person_index]).sum(0)
        reported[quantity] = from_link(quantity, link)
        reported[f"mean_{quantity}"] = from_link(quantity, _at_mean(quantity, link, variance))
        reported[f"sd_{quantity}"] = section.sd @ sd
        reported[f"person_{quantity}"] = from_link(
            quantity, by_person + section.person_offset[:, None]
        )
    return reported


def _at_mean(quantity: str, link: Array, variance: Float[Array, " cell"]) -> Array:
    """The link value of the mean over people and items, whose own link values are normal."""
    if quantity == "probability":
        return link / jnp.sqrt(1 + variance[:, None])
    return link - quantity.startswith("time") * variance[:, None] / 2
