"""All that decides a data set's result. The number of data sets and the hardware do not."""

import hashlib
import math
from dataclasses import asdict
from typing import Any

import numpy as np

from rtmpt_jax.models.bound import BoundModel
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.parameters.settings import departures
from rtmpt_jax.parameters.truth import Truth
from rtmpt_jax.storage import version1
from rtmpt_jax.storage.identity import plain_json, understood
from rtmpt_jax.studies.defaults import Defaults
from rtmpt_jax.studies.spec import Condition, Spec


def _model(bound: BoundModel, defaults: Defaults) -> dict[str, Any]:
    described = understood(bound)
    if isinstance(bound, BoundTree):
        model = {name: described[name] for name in ("model", "formulas")}
        options = described["options"]
    else:
        model = {name: described[name] for name in ("formula", "formulas") if described[name]}
        options = {name: described[name] for name in ("contaminants", "timeouts")}
        if described["family"] != "weibull":
            options["distribution"] = described["family"]
    return model | {
        "options": departures(options, defaults["options"]),
        "priors": departures(described["priors"], defaults[described["family"]]),
    }


def _rounded(value: Any) -> Any:
    """Names and numbers as plain JSON, without the last digits, in which machines may differ."""
    if isinstance(value, str | None):
        return value
    if hasattr(value, "items"):
        return {str(key): _rounded(part) for key, part in value.items()}
    if hasattr(value, "__len__"):
        return [_rounded(part) for part in value]
    return float(f"{value:.10g}")


def _truth(truth: Truth | None, defaults: Defaults) -> Any:
    if truth is None:
        return "prior"
    unstated = {"sds": {}, "item_sds": {}, "person_correlations": [], "max_motor_sd": math.inf}
    return departures(_rounded(vars(truth)), unstated | defaults["truth"])


def _condition(condition: Condition, defaults: Defaults) -> dict[str, Any]:
    design = condition.design.sort_index(axis=1).to_csv(index=False, lineterminator="\n")
    followed = condition.followed
    return {
        "labels": condition.labels,
        "design": hashlib.sha256(design.encode()).hexdigest(),
        "deadline": condition.deadline,
        "truth": _truth(condition.truth, defaults),
        "fitted": [
            {"name": name} | _model(rival, defaults) for name, rival in condition.fitted.items()
        ],
        "contrast": followed.set_index("key")["weight"].to_dict() if "weight" in followed else None,
    }


def identity(spec: Spec) -> dict[str, Any]:
    """As JSON values, under the format's own names, and only where it departs from the defaults."""
    defaults, settings = spec.defaults, asdict(spec.settings) | {"monitor": spec.monitor}
    budget = {"max_iterations": defaults["max_iterations"][spec.settings.sampler]}
    described = {
        "kind": spec.kind,
        "settings": departures(settings, defaults["settings"] | budget),
        "conditions": [_condition(condition, defaults) for condition in spec.conditions],
    }
    return plain_json(described)


def version1_fingerprints(spec: Spec) -> list[str]:
    """What a folder of format version 1 may have in place of an identity."""

    def essence(bound: BoundModel, terse: bool) -> dict[str, Any]:
        model = bound.model.described(sorted) if isinstance(bound, BoundTree) else "None"
        return version1.description(bound.describe(), terse) | {"model": model}

    def condition(c: Condition, terse: bool) -> tuple[Any, ...]:
        return (
            c.labels,
            c.source.trials.table.to_csv(),
            [essence(bound, terse) for bound in (c.source, *c.fitted.values())],
            [(np.round(x, 9) + 0.0).tolist() for x in version1.population(c.source, c.truth)],
            c.followed.filter(["key", "weight"]).reset_index(drop=True).to_csv(),
        )

    bounds = [bound for c in spec.conditions for bound in c.fitted.values()]
    if not all(version1.knows(bound) for bound in bounds):
        return []
    head = spec.kind, version1.settings(asdict(spec.settings)), spec.monitor, spec.models
    return [
        version1.fingerprint(*head, [condition(each, terse) for each in spec.conditions])
        for terse in (True, False)
    ]
