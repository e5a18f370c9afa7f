"""Fits and checkpoints as netCDF: arrays and JSON text, and no pickle."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rtmpt_jax.data.trials import Trials
from rtmpt_jax.errors import InputError
from rtmpt_jax.files import PathLike, replacing
from rtmpt_jax.samplers.chain import Chain, Draws, Tuning
from rtmpt_jax.samplers.evidence import Evidence
from rtmpt_jax.samplers.jumps import Jumps
from rtmpt_jax.samplers.metric import Metric
from rtmpt_jax.samplers.modes import Mode
from rtmpt_jax.samplers.run import Run

FORMAT_VERSION = 1
_RECORDS: dict[str, Any] = {
    t.__name__: t for t in (Run, Mode, Chain, Tuning, Metric, Jumps, Draws, Evidence)
}


def encode_run(run: Run) -> xr.Dataset:
    """The run's arrays as variables, and the way they nest as JSON."""
    variables: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        if hasattr(value, "_asdict"):
            fields = {name: encode(part) for name, part in value._asdict().items()}
            return {"record": type(value).__name__, "fields": fields}
        if isinstance(value, list | tuple):
            return [encode(part) for part in value]
        if not hasattr(value, "shape"):
            return value
        name = f"array{len(variables)}"
        variables[name] = [f"{name}_{axis}" for axis in range(value.ndim)], np.asarray(value)
        return {"array": name}

    whole = run._replace(
        chunks=[[run.draws(i)] for i in range(len(run.modes))] if run.length else run.chunks
    )
    layout = encode(whole)
    return xr.Dataset(variables, attrs={"layout": json.dumps(layout)})


def decode_run(dataset: xr.Dataset) -> Run:
    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return [decode(part) for part in value]
        if not isinstance(value, dict):
            return value
        if "array" in value:
            return dataset[value["array"]].to_numpy()
        record = _RECORDS[value["record"]](**{k: decode(v) for k, v in value["fields"].items()})
        return record._replace(latent=tuple(record.latent)) if isinstance(record, Chain) else record

    return decode(json.loads(dataset.attrs["layout"]))


def encode_trials(trials: Trials) -> xr.Dataset:
    """Columns are stored by number, since a covariate's name may be one that netCDF forbids."""
    columns = {
        f"column{i}": ("trial", c.to_numpy(None if pd.api.types.is_numeric_dtype(c) else object))
        for i, (_, c) in enumerate(trials.rows.items())
    }
    about = {"notes": json.dumps(trials.notes), "columns": json.dumps(list(trials.rows))}
    return xr.Dataset(columns, attrs=about)


def decode_trials(dataset: xr.Dataset) -> Trials:
    names = json.loads(dataset.attrs["columns"])
    rows = pd.DataFrame({name: dataset[f"column{i}"].to_numpy() for i, name in enumerate(names)})
    return Trials(rows, tuple(json.loads(dataset.attrs["notes"])))


def write(path: PathLike, kind: str, groups: dict[str, xr.Dataset], about: dict[str, Any]) -> None:
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {"format": f"rtmpt_jax {kind}", "format_version": FORMAT_VERSION}
    tree.attrs["about"] = json.dumps(about)
    with replacing(path) as temporary:
        tree.to_netcdf(temporary, engine="h5netcdf")


@contextmanager
def read(path: PathLike, kind: str) -> Iterator[tuple[dict[str, xr.Dataset], dict[str, Any]]]:
    """A file's groups and JSON. A part found missing while they are in use is an InputError."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as tree:
            if tree.attrs.get("format") != f"rtmpt_jax {kind}":
                raise InputError(f"{path} is not a {kind} saved by rtmpt_jax.")
            if tree.attrs["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} was saved by a newer rtmpt_jax. Upgrade to open it.")
            groups = {name: node.to_dataset().load() for name, node in tree.children.items()}
            about = json.loads(tree.attrs["about"])
        yield groups, about
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is cut short, damaged, or not a saved {kind} ({error})."
        ) from error
