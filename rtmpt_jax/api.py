"""Fit, load and inspect RT-MPT models."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rtmpt_jax.data.tables import Source
from rtmpt_jax.data.trials import read_trials
from rtmpt_jax.errors import InputError
from rtmpt_jax.files import PathLike
from rtmpt_jax.process.priors import Priors
from rtmpt_jax.process.problem import ProcessProblem
from rtmpt_jax.results import storage
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.results.tables import show
from rtmpt_jax.trees.model import Model, as_model


def fit(
    model: Model | PathLike,
    trials: Source,
    *,
    seed: int = Settings.seed,
    sampler: str = Settings.sampler,
    priors: Priors | Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    unit: str | None = None,
    outliers: str | None = None,
    ess: float = Settings.ess,
    r_hat: float = Settings.r_hat,
    max_iterations: int | None = None,
    checkpoint: PathLike | None = None,
    progress: bool = True,
) -> Fit:
    """Fit a hierarchical RT-MPT model (Klauer & Kellen 2018, Option 1).

    Args:
        model: A `Model`, a model file, or the name of a built-in model.
        trials: A DataFrame or a file with the columns person, tree, category, rt and maybe group.
        seed: The same seed gives the same draws on the same machine.
        sampler: "hmc" or "gibbs".
        priors: `Priors`, or a mapping of its settings.
        columns: Other names for the columns, such as ``{"person": "id"}``.
        unit: "ms" or "s". By default the median time decides.
        outliers: "tukey" drops times over three interquartile ranges outside a person's quartiles.
        ess: Sample until all population means and SDs have this bulk effective sample size,
        r_hat: and at most this R-hat,
        max_iterations: or until each chain has made this many iterations: by default 10,000
            trajectories of HMC, or 100,000 times four Gibbs sweeps.
        checkpoint: A file that keeps the run as it goes. The same call resumes from it.
        progress: Whether to show a progress bar.
    """
    settings, model = Settings(seed, sampler, ess, r_hat, max_iterations), as_model(model)
    checked = read_trials(model, trials, columns=columns, unit=unit, outliers=outliers)
    problem = ProcessProblem(model, checked, Priors.of(priors))
    return Fit.sampled(problem, settings, checkpoint=checkpoint, progress=progress)


def load(path: PathLike) -> Fit:
    """Open a saved fit, given its file or the folder that holds ``fit.nc``."""
    file = Path(path) / "fit.nc" if Path(path).is_dir() else path
    with storage.read(file, "fit") as (groups, about):
        if about["problem"]["family"] != "rtmpt":
            raise InputError(f"{file} holds a kind of model that this version does not know.")
        problem = ProcessProblem.restore(about["problem"], storage.decode_trials(groups["trials"]))
        return Fit.restore(problem, groups, about)


def inspect(model: Model | PathLike, trials: Source | None = None, **reading: Any) -> str:
    """What was understood of a model and its trials. ``reading`` holds options of `fit`."""
    model = as_model(model)
    if trials is None:
        return repr(model)
    problem = ProcessProblem(model, read_trials(model, trials, **reading), Priors())
    table = problem.trials.table
    cells = table.groupby(["group", "tree", "category"])["rt"].agg(count="size", mean_ms="mean")
    cells["share"] = cells["count"] / cells.groupby(["group", "tree"])["count"].transform("sum")
    cells["mean_ms"] *= 1000
    people = table.groupby("group")["person"].nunique()
    per_person = table.groupby("person").size()
    groups = ", ".join(f"{count} in group {group}" for group, count in people.items())
    return "\n".join(
        [
            f"{model!r}\n",
            f"{len(table):,} trials of {people.sum()} people ({groups}), "
            f"{per_person.min()} to {per_person.max()} each.",
            *problem.trials.notes,
            *problem.cautions(),
            f"\n{show(cells.reset_index())}",
        ]
    )
