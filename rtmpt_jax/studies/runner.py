"""Run, resume or grow a study."""

import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from rtmpt_jax.devices.choice import check_choice, chosen_devices
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.files import PathLike, replacing
from rtmpt_jax.folders import locked
from rtmpt_jax.journal.tables import as_html
from rtmpt_jax.progress import progress_bar
from rtmpt_jax.results.tables import show, write_csv
from rtmpt_jax.studies import plots, tables, workers
from rtmpt_jax.studies.dataset import Record, Task
from rtmpt_jax.studies.spec import Spec, read_spec
from rtmpt_jax.studies.store import Store, recorded_defaults

_SAVE_EVERY = 5.0  # seconds; fits that finish closer together than this share a file


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """A study's results. All of them are also in its folder."""

    tables: dict[str, pd.DataFrame]
    """The main table first. They include fits that did not converge."""
    figures: dict[str, Figure]
    fits: pd.DataFrame
    """A row for each fit: whether it converged, its ESS and R-hat, modes, time and device."""

    @property
    def converged(self) -> bool:
        return bool(self.fits["converged"].all())

    @property
    def main_table(self) -> pd.DataFrame:
        """Without the Monte Carlo errors. It is empty if no fit gave estimates."""
        return next(iter(self.tables.values()), pd.DataFrame()).filter(regex="^(?!.*_mcse$)")

    def verdict(self) -> str:
        """Whether all fits converged."""
        failed = self.fits[~self.fits["converged"]]
        if failed.empty:
            return f"All {len(self.fits):,} fits converged."
        return (
            f"{len(failed)} of {len(self.fits):,} fits DID NOT CONVERGE, even with a second, "
            f"longer run (data sets {listing(failed['dataset'])}; see fits.csv). The tables "
            "include those that gave estimates."
        )

    def __repr__(self) -> str:
        return f"{self.verdict()}\n\n{show(self.main_table)}" if self.tables else self.verdict()

    def _repr_html_(self) -> str:
        return as_html(self.verdict(), self.main_table)


def _fill(
    spec: Spec, store: Store, hardware: workers.Hardware, scheduler: str | None, progress: bool
) -> None:
    done = set(store.fits()[["condition", "dataset"]].itertuples(index=False, name=None))
    # One condition after another, since only so much compiled code is kept.
    everything = [Task(c, d) for c in range(len(spec.conditions)) for d in range(spec.datasets)]
    tasks = [task for task in everything if task not in done]
    if not tasks:
        return
    if scheduler:
        results = workers.run_on_cluster(spec, tasks, hardware, scheduler)
    else:
        results = workers.run_locally(spec, tasks, hardware)
    unsaved: list[Record] = []
    began = saved = time.monotonic()
    finished = 0
    with progress_bar(progress) as show_progress, closing(results):
        show_progress(f"Compiling, for {len(tasks):,} data sets")
        try:
            for records in results:
                unsaved += records
                finished += len(records) // len(spec.models)
                if unsaved and time.monotonic() - saved > _SAVE_EVERY:
                    store.add(unsaved)
                    unsaved, saved = [], time.monotonic()
                    rate, left = finished / (saved - began), len(tasks) - finished
                    count = f"{len(everything) - left:,} of {len(everything):,} data sets"
                    show_progress(
                        f"{count}, {60 * rate:.1f} a minute",
                        1 - left / len(everything),
                        left / rate,
                    )
        finally:
            if unsaved:
                store.add(unsaved)


def study(
    spec: PathLike | Mapping[str, Any],
    out: PathLike,
    *,
    datasets: int | None = None,
    scheduler: str | None = None,
    batch: int | None = None,
    device: str = "auto",
    progress: bool = True,
) -> Study:
    """Simulate and fit many data sets: a recovery, calibration, mimicry or power study.

    Args:
        spec: A TOML file, or a mapping with the same keys.
        out: The study's folder. Fits that are already there are not repeated.
        datasets: How many in each condition, in place of the spec's number.
        scheduler: The address of a Dask scheduler. By default all local GPUs or cores are used.
        batch: The most data sets that a device computes at once. By default a GPU takes up to 256,
            as its memory allows, and a CPU takes one to a core.
        device: "cpu" or "gpu". By default the GPUs are used if there are any.
        progress: Whether to show a progress bar.
    """
    if batch is not None and batch < 1:
        raise InputError(f"The batch size must be at least 1, not {batch}.")
    check_choice(device)
    if not scheduler:
        chosen_devices(device, batched=True)  # a missing GPU is reported before a folder is made
    resolved = read_spec(spec, datasets, recorded_defaults(out))
    with locked(out):
        store = Store(out, resolved)
        _fill(resolved, store, workers.Hardware(device, batch), scheduler, progress)
        return _summarised(resolved, store)


def _summarised(resolved: Spec, store: Store) -> Study:
    store.merge()
    fits = store.fits()
    estimated = fits[fits["ess"].notna()] if "ess" in fits else fits[:0]
    results = tables.BY_KIND[resolved.kind](resolved, estimated) if len(estimated) else {}
    figures = plots.figures(resolved.kind, results, estimated) if results else {}
    is_scalar = [name for name in fits if fits[name].map(pd.api.types.is_scalar).all()]
    labels = pd.DataFrame([condition.labels for condition in resolved.conditions])
    listed = fits[is_scalar].join(labels, on="condition")
    for name, table in (results | {"fits": listed}).items():
        write_csv(table, store.folder / f"{name}.csv")
    for name, figure in figures.items():
        with replacing(store.folder / f"{name}.png") as temporary:
            figure.savefig(temporary)
    return Study(results, figures, listed)
