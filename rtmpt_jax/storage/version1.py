"""The migration from format version 1, and all that this release knows about that format.

Version 1 kept draws as the sampler's positions. They are read through `Target.parameters`, so a
change to the coordinates must extend `_position`. `tests/stored` shows if one did not.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from rtmpt_jax.data.columns import MS
from rtmpt_jax.devices.programs import precision
from rtmpt_jax.hierarchy.true_values import population_of
from rtmpt_jax.models.bound import BoundModel
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.parameters.truth import Truth
from rtmpt_jax.results.draws import Draws, draws_of_run
from rtmpt_jax.results.evaluator import evaluator_for
from rtmpt_jax.samplers.chain import Chain, Chunk, Statistics, Tuning
from rtmpt_jax.samplers.evidence import Evidence
from rtmpt_jax.samplers.hmc import MAX_STEPS
from rtmpt_jax.samplers.jumps import Jumps
from rtmpt_jax.samplers.metric import Metric
from rtmpt_jax.samplers.modes import Mode
from rtmpt_jax.samplers.run import Run, in_chunks
from rtmpt_jax.storage.sampler_state import nested
from rtmpt_jax.target import Position
from rtmpt_kernels.arrays import as_input

_SHARED_PRIORS = {
    "item_scale_mean": 0.0,
    "item_scale_sd": 0.5,
    "item_extra_df": 1.0,
    "contaminant_rate": 0.02,
    "contaminant_logit_sd": 1.5,
    "contaminant_time": 1.0,
    "contaminant_log_sd": 2.0,
}
DEFAULTS: dict[str, dict[str, Any]] = {
    "settings": {"seed": 1, "sampler": "hmc", "ess": 400.0, "r_hat": 1.01, "monitor": "population"},
    "max_iterations": {"hmc": 10_000, "gibbs": 100_000},
    "options": {"contaminants": False, "times": True},
    "truth": {"motor_sd": 50.0, "variance_df": 2.0},
    "rtmpt": _SHARED_PRIORS
    | {
        "probit_mean": 0.0,
        "probit_sd": 1.0,
        "rate_shape": 1.0,
        "rate_rate": 0.1,
        "motor_mean": 0.0,
        "motor_sd": 10**0.5,
        "scale_mean": 1.0,
        "scale_sd": 1.0,
        "extra_df": 1.0,
        "motor_scale_mean": 1.0,
        "motor_scale_sd": 1.0,
        "motor_extra_df": 1.0,
        "variance_df": 2.0,
        "omega_shape": 0.0025,
        "omega_rate": 0.5,
        "effect_sd": 0.5,
    },
    "weibull": _SHARED_PRIORS
    | {
        "intercept_mean": 0.0,
        "intercept_sd": 5.0,
        "effect_sd": 3.0,
        "log_shape_mean": 0.5,
        "log_shape_sd": 0.7,
        "scale_mean": 0.0,
        "scale_sd": 1.0,
        "extra_df": 1.0,
        "shift_low": 0.0,
        "shift_high": 3600.0,
    },
}
"""What a version-1 study assumed wherever its specification was silent; see `studies.defaults`."""

_DIAGONAL_ENTRY = 0.25  # about how much smaller the entries of a large covariance are today
_SETTINGS = "seed", "sampler", "ess", "r_hat", "max_iterations"
_PROBLEM = {
    "rtmpt": ("family", "model", "formulas"),
    "weibull": ("family", "formula", "contaminants"),
}


def _only(values: Mapping[str, Any], names: Any) -> dict[str, Any]:
    return {name: values[name] for name in names}


def settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that version 1 knew."""
    return _only(values, _SETTINGS)


def knows(bound: BoundModel) -> bool:
    """Whether version 1 could have described all of this model."""
    described = bound.describe()
    if described["family"] not in _PROBLEM or set(bound.priors.stated) - set(
        DEFAULTS[described["family"]]
    ):
        return False
    if isinstance(bound, BoundTree):
        return not bound.model.stated_times
    return not (described["formulas"] or described["timeouts"])


def description(described: Mapping[str, Any], terse: bool) -> dict[str, Any]:
    """`BoundModel.describe`, with only what version 1 knew.

    It kept a setting by parameter as it was typed. A ``terse`` one leaves the default unsaid.
    """
    family = described["family"]
    known = _only(described, _PROBLEM[family])
    known["priors"] = _only(described["priors"], DEFAULTS[family])
    for name, value in known["priors"].items():
        if terse and isinstance(value, Mapping) and value.get("*") == DEFAULTS[family][name]:
            known["priors"][name] = {key: x for key, x in value.items() if key != "*"}
    if family == "rtmpt":
        known["model"] = _only(described["model"], ("text", "restrictions", "response_map"))
        known["options"] = _only(described["options"], ("times", "contaminants", "timeouts"))
    return known


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def checkpoint_fingerprints(
    described: Mapping[str, Any], given: Mapping[str, Any], trials: str
) -> list[str]:
    return [
        fingerprint(description(described, terse), settings(given), trials)
        for terse in (True, False)
    ]


def _position(bound: BoundModel, old: Position) -> Position:
    """Version 1 held the logs of a Bartlett factor's diagonal, and the values below it.

    A tree's coefficients that vary across people came first. A regression had the people's
    covariance before the items'.
    """
    positions, structure = bound.target.positions, bound.target.structure
    parts = positions.split(old)
    if not isinstance(bound, BoundTree):
        (people, *items), size = parts.layers, structure.people.covariance.entries
        both = jnp.concatenate([*(layer.entries for layer in items), people.entries])
        layers = (
            people._replace(entries=both[:size]),
            *(x._replace(entries=both[size:]) for x in items),
        )
        parts = parts._replace(layers=layers)
    converted = []
    for layer, coordinates in zip(structure.layers, parts.layers, strict=True):
        values = coordinates.entries.at[: layer.size].set(
            jnp.exp(coordinates.entries[: layer.size])
        )
        entries = layer.covariance.entries_of(layer.covariance.triangle(values))
        converted.append(coordinates._replace(entries=entries))
    mean = parts.mean[np.argsort(_coefficients(bound))]
    return positions.join(parts._replace(mean=mean, layers=tuple(converted)))


def _coefficients(bound: BoundModel) -> list[int]:
    """Today's places, in version 1's order."""
    structure = bound.target.structure
    first = structure.means_of_people if isinstance(bound, BoundTree) else ()
    return [*first, *(k for k in range(structure.coefficients) if k not in first)]


def population(bound: BoundModel, truth: Truth | None) -> list[Any]:
    """A study's truth, as the arrays that version 1 took its fingerprint of."""
    if truth is None:
        return []
    mean, (people, *items), laws = population_of(truth, bound.predictors)
    item_root = items[0] if items else np.empty((0, 0))
    if not isinstance(bound, BoundTree):
        return [mean[:, 0], people, item_root, *laws[0]]
    motor = np.array([truth.motor_sd / MS, truth.variance_df, truth.max_motor_sd / MS])
    roots = people, np.ones(len(people)), item_root, np.ones(len(item_root))
    return [mean[np.array(_coefficients(bound))], *roots, *motor]


def _metric(old: SimpleNamespace, convert: Callable[[Position], Position]) -> Metric:
    """The same shape about the same centre, in today's coordinates."""
    size = old.joint.shape[1]
    centre, slope = jax.linearize(convert, old.centre)
    columns = np.pad(old.joint[:size].T.astype(float), ((0, 0), (0, len(centre) - size)))
    square = np.array(jax.vmap(slope)(columns))[:, :size].T
    dense = np.concatenate([square, old.joint[size:]]).astype(np.float32)
    is_entry = np.array(centre != old.centre)[size : size + len(old.loose)]
    diagonal = np.where(is_entry, old.loose * _DIAGONAL_ENTRY, old.loose).astype(np.float32)
    return Metric._make(map(as_input, (centre, dense, diagonal, old.blocks, old.log_volume)))


def _mode(
    old: SimpleNamespace, draws: list[SimpleNamespace], means: int, convert: Callable[..., Any]
) -> Mode:
    unknown = as_input(-np.inf)
    each = [Chain(convert(c.position), unknown, tuple(c.latent)) for c in old.chains]
    tuning, jumps = old.tuning, getattr(old.tuning, "jumps", None)
    if jumps is not None:
        sides = jumps.centre, jumps.scale, jumps.slope, jumps.curvature
        jumps = Jumps(jumps.used, jumps.person, *sides)
    chunks = [
        Chunk(
            np.array(convert(d.position.astype(float)), np.float32),
            Statistics(
                as_input(convert(d.position.astype(float)))[..., :means],
                d.acceptance,
                d.divergences,
                d.steps,
                as_input(np.full(d.steps.shape, np.nan)),
            ),
        )
        for d in draws
    ]
    return Mode(
        chains=jax.tree.map(lambda *parts: np.stack(parts), *each),
        tuning=Tuning(
            _metric(tuning.metric, convert),
            float(tuning.step_size),
            float(min(tuning.duration / tuning.step_size, MAX_STEPS)),
            jumps,
        ),
        evidence=Evidence(float(old.evidence.estimate), float(old.evidence.error)),
        chunks=[chunk for whole in chunks for chunk in in_chunks(whole)],
    )


def run(stored: xr.Dataset, bound: BoundModel) -> Run:
    """From the group ``run`` of a fit or a checkpoint."""
    old = nested(stored, lambda _, fields: SimpleNamespace(**fields))
    means = bound.target.dimensions.means
    convert = jax.jit(jnp.vectorize(partial(_position, bound), signature="(n)->(n)"))
    with precision(), jax.default_device(jax.devices("cpu")[0]):
        modes = [_mode(*pair, means, convert) for pair in zip(old.modes, old.chunks, strict=True)]
        negligible = [
            (Evidence(float(mass.estimate), float(mass.error)), np.array(convert(centre)))
            for mass, centre in old.negligible
        ]
    return Run(
        modes=modes,
        negligible=negligible,
        calls=int(old.calls),
        first_check=int(old.first_check),
        thin=int(old.thin),
        iterations=int(old.iterations),
        retunings=int(old.retunings),
        least_ess=float(old.least_ess),
        r_hat=float(old.r_hat),
        crossed=bool(old.crossed),
        met=bool(old.met),
    )


def resumable(migrated: Run, bound: BoundModel) -> Run | None:
    """None if its metric is dense in other coordinates than today's, as a large regression's is."""
    is_alike = migrated.modes[0].tuning.metric.dense.shape[1] == bound.target.dimensions.dense
    return migrated if is_alike else None


def draws(groups: Mapping[str, xr.Dataset], bound: BoundModel, migrated: Run) -> Draws:
    """A fit's named parameters are worked out from its positions. Its posterior stays as stored."""
    with evaluator_for(bound) as evaluator:
        computed = draws_of_run(bound, evaluator, migrated)
    several = len(computed.modes) > 1
    return computed._replace(
        modes=[
            mode._replace(posterior=groups[f"mode_{i}" if several else "posterior"])
            for i, mode in enumerate(computed.modes)
        ],
        light_modes=[
            light._replace(centre=groups[f"negligible_{i}"])
            for i, light in enumerate(computed.light_modes)
        ],
    )
