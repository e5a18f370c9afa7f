"""Fits and checkpoints as netCDF: arrays and JSON text, and no pickle."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from rtmpt_jax.data.trials import Trials
from rtmpt_jax.errors import InputError
from rtmpt_jax.files import PathLike, replacing
from rtmpt_jax.trees.formats import Category

FORMAT_VERSION = 5
_LARGE_BYTES = 100_000


class Contents(NamedTuple):
    groups: dict[str, xr.Dataset]
    about: dict[str, Any]
    version: int


def encode_trials(trials: Trials) -> xr.Dataset:
    """Columns are stored by number, since a covariate's name may be one that netCDF forbids."""
    columns = {
        f"column{i}": ("trial", c.to_numpy(None if pd.api.types.is_numeric_dtype(c) else object))
        for i, (_, c) in enumerate(trials.rows.items())
    }
    about = {"notes": json.dumps(trials.notes), "columns": json.dumps(list(trials.rows))}
    about |= {"outliers": trials.outliers or "", "declared": json.dumps(trials.declared)}
    levels: dict[str, list[str] | None] = {}
    for i, (name, column) in enumerate(trials.others.items()):
        is_text = isinstance(column.dtype, pd.CategoricalDtype)
        columns[f"other{i}"] = "trial", (column.cat.codes if is_text else column).to_numpy()
        levels[name] = list(column.cat.categories) if is_text else None
    about |= {"others": json.dumps(levels), "headings": json.dumps(trials.headings)}
    return xr.Dataset(columns, attrs=about | {"untimed": json.dumps(trials.untimed)})


def decode_trials(dataset: xr.Dataset) -> Trials:
    names = json.loads(dataset.attrs["columns"])
    rows = pd.DataFrame({name: dataset[f"column{i}"].to_numpy() for i, name in enumerate(names)})
    notes = tuple(json.loads(dataset.attrs["notes"]))
    declared, levels, headings = (
        json.loads(dataset.attrs.get(name, "{}")) for name in ("declared", "others", "headings")
    )
    others = pd.DataFrame({name: dataset[f"other{i}"].to_numpy() for i, name in enumerate(levels)})
    for name in filter(levels.get, levels):
        others[name] = pd.Categorical.from_codes(others[name], levels[name])
    outliers = dataset.attrs.get("outliers") or None
    untimed = tuple(map(Category._make, json.loads(dataset.attrs.get("untimed", "[]"))))
    return Trials(rows, notes, outliers, declared, others, headings, untimed)


def compressed(dataset: xr.Dataset) -> xr.Dataset:
    """The same values, with the large arrays marked to be deflated when they are written."""
    marked = dataset.copy()
    for variable in marked.data_vars.values():
        if variable.dtype.kind == "f" and variable.nbytes > _LARGE_BYTES:
            variable.encoding = {"zlib": True, "complevel": 1, "shuffle": True}
    return marked


def write(path: PathLike, kind: str, groups: dict[str, xr.Dataset], about: dict[str, Any]) -> None:
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {"format": f"rtmpt_jax {kind}", "format_version": FORMAT_VERSION}
    tree.attrs["about"] = json.dumps(about)
    # HDF5 never touches the disk: it would crash on a full one, and cannot lock on some networks.
    image = tree.to_netcdf(engine="h5netcdf")
    with replacing(path) as temporary:
        temporary.write_bytes(image)


@contextmanager
def read(path: PathLike, kind: str) -> Iterator[Contents]:
    """A file's groups and JSON. A part found missing while they are in use is an InputError."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with open(path, "rb") as file, xr.open_datatree(file, engine="h5netcdf") as tree:
            if tree.attrs.get("format") != f"rtmpt_jax {kind}":
                raise InputError(f"{path} is not a {kind} saved by rtmpt_jax.")
            if tree.attrs["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} was saved by a newer rtmpt_jax. Upgrade to open it.")
            groups = {name: node.to_dataset().load() for name, node in tree.children.items()}
            about, version = json.loads(tree.attrs["about"]), int(tree.attrs["format_version"])
        yield Contents(groups, about, version)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is cut short, damaged, or not a saved {kind}.") from error
