"""The names of what a regression reports."""

from rtmpt_jax.catalogue import Catalogue
from rtmpt_jax.data.trials import ONE_GROUP, Trials
from rtmpt_jax.formulas.columns import INTERCEPT
from rtmpt_jax.formulas.predictor import Predictor
from rtmpt_jax.regression.posterior import WeibullPosterior


def catalogue_of(predictor: Predictor, family: WeibullPosterior, trials: Trials) -> Catalogue:
    terms, own = predictor.fixed.names, predictor.person.names
    slopes, others = [t for t in terms if t != INTERCEPT], ["contaminants"] * family.contaminants
    catalogue = Catalogue(
        group=[ONE_GROUP],
        person=trials.levels("person"),
        term=terms,
        slope=slopes,
        person_term=own,
        parameter=[*own, "shape", *others],
    )

    def population(variable: str, axes: tuple[str, ...], keys: dict[str, str]) -> None:
        catalogue.add(variable, "population", variable, axes, keys)

    population("shift", (), {"mean": "shift"})
    population("shape", (), {"mean": "shape"})
    population("coefficient", ("term",), {term: term for term in terms})
    population("exponent", ("slope",), {term: f"exponent {term}" for term in slopes})
    population("median_shape", (), {"shape": "median shape"})
    for name in others:
        population(name, (), {"rate": name})
    population("sd_coefficient", ("person_term",), {term: f"sd {term}" for term in own})
    for name in ("shape", *others):
        population(f"sd_{name}", (), {name: f"sd {name}"})
    for name in ("shift", "shape", *others):
        catalogue.add(f"person_{name}", "person", name, ("person",), {name: name})
    axes = "person_term", "person"
    catalogue.add("person_coefficient", "person", "coefficient", axes, {t: t for t in own})
    catalogue.add("sd_parameter", None, "", ("parameter",), {})
    catalogue.add_correlations("correlation", "parameter", family.persons.covariance.same_block)
    if effects := predictor.item.names:
        catalogue.coordinates |= {"item": trials.levels("item"), "item_term": effects}
        catalogue.add_items("item_term", family.items.covariance.same_block)
    return catalogue
