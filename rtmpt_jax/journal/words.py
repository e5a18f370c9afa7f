"""The words that a reader sees for the columns and quantities of results."""

from rtmpt_jax.likelihoods.contaminants import CONTAMINANTS
from rtmpt_jax.times import DISTRIBUTIONS, PROCESS_TIMES
from rtmpt_jax.times.motor import MOTOR_SD, MOTOR_TAIL, MOTOR_TIME
from rtmpt_jax.times.process.exponential import PROBABILITY

_PARAMETERS = {
    parameter.name: parameter
    for parameter in (
        *(PROBABILITY, MOTOR_TIME, MOTOR_SD, MOTOR_TAIL, CONTAMINANTS),
        *(x for kind in PROCESS_TIMES.values() for x in kind.parameters),
        *(x for distribution in DISTRIBUTIONS.values() for x in distribution.parameters),
    )
}
_QUANTITIES = {"mean_rt": "Mean response time (ms)", "sd_coefficient": "SD of coefficient"}
HEADINGS = {
    "name": "Parameter",
    "other_parameter": "With",
    "first": "Parameter",
    "second": "With",
    "at": "At",
    "inequality": "Order",
    "median": "Estimate [95% HDI]",
    "p_direction": "P(direction)",
    "p_value": "p",
    "against_rest": "Against other orders",
    "bayes_factor": "Bayes factor",
    "value": "Deviance",
    "difference_se": "SE",
    "log_evidence_error": "Error",
    "loo_person": "LOO by person",
    "loo_person_difference": "Difference",
    "loo_person_se": "SE",
    "kind": "Kind of time",
    "cover_50": "In 50% HDI (%)",
    "cover_95": "In 95% HDI (%)",
    "se": "SE",
    "posterior_sd": "Posterior SD",
    "datasets": "Data sets",
    "p_adjusted": "Adjusted p",
    "z": "z",
}
CRITERIA = {
    "loo": "LOO",
    "waic": "WAIC",
    "dic": "DIC",
    "dic_variance": "DIC, by variance",
    "loo_items": "LOO by item",
    "dic_items": "DIC by item",
    "loo_person": "LOO by person",
    "evidence": "Evidence",
}
NOTES = {
    (
        "criterion",
        "value",
    ): "A smaller deviance is better, and differences are from the best model.",
    ("criterion", "reliable"): "A criterion that is not reliable failed its diagnostic.",
    ("criterion", "bayes_factor"): "A Bayes factor is that of the best model over the row's.",
    ("contrast", "bayes_factor"): "A Savage-Dickey Bayes factor above 1 favours a difference.",
    ("inequality", "bayes_factor"): "The Bayes factor is of the order over no restriction.",
    ("kind", "log_evidence"): "A larger log evidence is better, and a smaller LOO.",
    ("effect", "contrast"): "Differences are of marginal means, with equal weights for all levels.",
}
"""For a table that shows these columns."""
INTERACTIONS = "On this scale an interaction need not be 0, even if the formula has no such term."


def spaced(name: str) -> str:
    """A heading that is a category's label stays as it is."""
    return name if "/" in name else name[:1].upper() + name[1:].replace("_", " ")


def quantity(name: str) -> str:
    """Such as 'Time, minus outcome (ms)' for ``time_minus``."""
    if name in _QUANTITIES or name in _PARAMETERS:
        return _QUANTITIES.get(name) or _PARAMETERS[name].title
    kind, _, rest = name.partition("_")
    if rest not in _PARAMETERS:
        return f"SD by {rest}" if kind == "sd" else spaced(name)
    title, link = _PARAMETERS[rest].title, _PARAMETERS[rest].link
    title = title[0].lower() + title[1:]
    if kind != "sd":
        return f"{spaced(kind)} {title}"
    scale = f" ({link.words})" if link.words else ""
    return f"SD of {title.removesuffix(' (ms)')}{scale}"


def is_only_name(quantity: str, name: str) -> bool:
    """Whether a row's name adds nothing, since a model has just one of that quantity."""
    parameter = _PARAMETERS.get(
        quantity.removeprefix("sd_").removeprefix("mean_").removeprefix("median_")
    )
    is_single = parameter is not None and parameter.belongs_to == "person"
    return is_single and name in (parameter and parameter.name, "mean", "rate", "omega", "sigma")
