"""The sampler's own state, which lets chains go on exactly where they stopped.

It is an optional part of a file, with a version of its own. State of any other version is left
unread, and the sampler then warms up again. So raise `VERSION` whenever one of these records, or
the meaning of a position, changes.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from rtmpt_jax.devices.pools import fetch
from rtmpt_jax.samplers.chain import Chain, Chunk, Statistics, Tuning
from rtmpt_jax.samplers.evidence import Evidence
from rtmpt_jax.samplers.jumps import Jumps
from rtmpt_jax.samplers.metric import Metric
from rtmpt_jax.samplers.modes import Mode
from rtmpt_jax.samplers.run import Run, in_chunks, joined
from rtmpt_jax.samplers.valleys import Valleys

VERSION = 5
_RECORDS: dict[str, Callable[..., Any]] = {
    record.__name__: record
    for record in (Run, Mode, Chain, Tuning, Metric, Jumps, Valleys, Chunk, Statistics, Evidence)
}


def encode(run: Run) -> xr.Dataset:
    """The run's arrays as variables, and the way they nest as JSON."""
    variables: dict[str, Any] = {}

    def encoded(value: Any) -> Any:
        if hasattr(value, "_asdict"):
            fields = {name: encoded(part) for name, part in value._asdict().items()}
            return {"record": type(value).__name__, "fields": fields}
        if isinstance(value, list | tuple):
            return [encoded(part) for part in value]
        if not hasattr(value, "shape"):
            return value
        name = f"array{len(variables)}"
        variables[name] = [f"{name}_{axis}" for axis in range(value.ndim)], np.asarray(value)
        return {"array": name}

    modes = [
        mode._replace(chunks=[joined(mode.chunks)] if mode.chunks else [])
        for mode in fetch(run.modes)
    ]
    layout = encoded(run._replace(modes=modes))
    return xr.Dataset(variables, attrs={"version": VERSION, "layout": json.dumps(layout)})


def nested(dataset: xr.Dataset, build: Callable[[str, dict[str, Any]], Any]) -> Any:
    """The inverse of the nesting, with each record made from its name and fields by ``build``."""

    def decoded(value: Any) -> Any:
        if isinstance(value, list):
            return [decoded(part) for part in value]
        if not isinstance(value, dict):
            return value
        if "array" in value:
            return dataset[value["array"]].to_numpy()
        return build(value["record"], {name: decoded(x) for name, x in value["fields"].items()})

    return decoded(json.loads(dataset.attrs["layout"]))


def _record(name: str, fields: dict[str, Any]) -> Any:
    if name == "Chain":
        fields["latent"] = tuple(fields["latent"])
    if name == "Mode":
        fields["chunks"] = [chunk for whole in fields["chunks"] for chunk in in_chunks(whole)]
    return _RECORDS[name](**fields)


def decode(dataset: xr.Dataset | None) -> Run | None:
    if dataset is None or dataset.attrs["version"] != VERSION:
        return None
    return nested(dataset, _record)
