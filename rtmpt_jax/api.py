"""Fit, load and inspect models."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rtmpt_jax.data import strays
from rtmpt_jax.data.columns import MS
from rtmpt_jax.data.outliers import Outliers
from rtmpt_jax.data.raw import Columns
from rtmpt_jax.data.tables import Source
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.files import PathLike
from rtmpt_jax.likelihoods.contaminants import CONTAMINANTS
from rtmpt_jax.models import tree
from rtmpt_jax.models.bound import ONE_PERSON, BoundModel
from rtmpt_jax.models.regression import DEFAULT_DISTRIBUTION, BoundRegression
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.parameters.settings import PriorChoice, PriorSettings, paper_values
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.results.tables import show
from rtmpt_jax.storage import netcdf, version2
from rtmpt_jax.storage.checkpoint import Checkpoint
from rtmpt_jax.times import DISTRIBUTIONS
from rtmpt_jax.trees.model import Model, as_model

TABLE_OPTIONS = "columns", "unit", "outliers", "deadline", "timeouts", "untimed"
"""Those of a `RawData` that may also stand beside the trials."""
READING_OPTIONS = (
    *("process_times", "motor_times", "formulas", "contaminants", "times", "priors"),
    *TABLE_OPTIONS,
)


def _as_begun(
    bound: BoundModel,
    priors: PriorChoice,
    contaminants: bool | None,
    path: PathLike | None,
    settings: Settings,
) -> BoundModel:
    """A fit that was left unfinished under version 1's defaults is finished under those."""
    if (
        path is None
        or not Path(path).exists()
        or Checkpoint(path, bound, settings).holds_this_fit()
    ):
        return bound
    if not contaminants and any(f.target == CONTAMINANTS.key for f in bound.formulas):
        return bound
    note = "This fit was resumed under the default priors and options that it began with."
    notes = [x for x in bound.trials.notes if not x.startswith((strays.OPENING, ONE_PERSON))]
    declared = bound.priors.declared
    earlier = replace(
        bound,
        trials=replace(bound.trials, notes=(*notes, note)),
        priors=PriorSettings.of(declared, priors, paper_values(declared)),
        contaminants=bool(contaminants),
    )
    return earlier if Checkpoint(path, earlier, settings).holds_this_fit() else bound


def fit(
    model: Model | PathLike,
    trials: Source,
    *,
    process_times: str = "exponential",
    motor_times: str | None = None,
    formulas: str | Sequence[str] = (),
    contaminants: bool | None = None,
    deadline: float | str | None = None,
    timeouts: str | None = None,
    untimed: str | Sequence[str] | None = None,
    times: bool = True,
    priors: PriorChoice = None,
    columns: Columns | None = None,
    unit: str | None = None,
    outliers: Outliers = None,
    seed: int = Settings.seed,
    sampler: str = Settings.sampler,
    ess: float = Settings.ess,
    r_hat: float = Settings.r_hat,
    max_iterations: int | None = None,
    checkpoint: PathLike | None = None,
    device: str = "auto",
    progress: bool = True,
) -> Fit:
    """Fit a hierarchical RT-MPT model (Klauer & Kellen 2018).

    Args:
        model: A `Model`, a model file, or the name of a built-in model.
        trials: A table, a file, or a folder or list of files, with the columns person, tree,
            category, rt and maybe group. Or a `RawData`, which can also filter and recode them.
        process_times: "exponential", "wald" or "diffusion": the paper's Options 1 to 3.
        motor_times: "normal", "student", "exponential" or "exgaussian". By default normal with
            exponential processes, exponential with Wald ones, and Student with diffusions.
        formulas: Such as ``"do ~ strength + (1 | item)"`` or ``"do+ ~ log(frequency)"``. Any
            estimated parameter may have one, ``motor_sd`` too.
        contaminants: Whether some trials may be lapses or anticipations. By default they may if
            some times lie far from all their person's others.
        deadline: A response deadline in the unit of the times, or the name of a column of them.
        timeouts: "recorded" if each time-out is a row with no category, which is the default if
            there are such rows, "unrecorded" if they were left out, or "untimed" if they look like
            withheld responses, as in go/no-go.
        untimed: Trials whose time is missing or of no use, and which count by their category
            alone: categories such as ``["miss", "cr"]``, or a condition such as ``"missing(rt)"``.
        times: False fits the counts alone: the latent-trait MPT with the same priors.
        priors: `Priors`, a mapping of its settings, or "paper" for those of Klauer & Kellen.
        columns: Other names for the columns, such as ``{"person": "id"}``. Several, as in
            ``{"tree": ["prime", "target"]}``, are joined by an underscore.
        unit: "ms" or "s". By default the median time decides.
        outliers: "tukey" drops times over three interquartile ranges outside a person's quartiles.
            A window such as ``(200, 2000)`` drops those outside it, and ``"200-2000, tukey"`` both.
        seed: The same seed gives the same draws on the same CPU. On a GPU it gives the same
            posterior within Monte Carlo error.
        sampler: "hmc" or "gibbs".
        ess: Sample until all population means and SDs have this bulk effective sample size,
        r_hat: and at most this R-hat,
        max_iterations: or until each chain has made this many iterations: by default 10,000
            trajectories of HMC, or 100,000 times four Gibbs sweeps.
        checkpoint: A file that keeps the run, and stays. By default the run is kept in the user's
            cache until it ends. Either way, the same call resumes an interrupted fit.
        device: "cpu" or "gpu". By default a single fit runs on the CPU, since four chains leave
            a GPU mostly idle.
        progress: Whether to show a progress bar.
    """
    settings = Settings(seed, sampler, ess, r_hat, max_iterations)
    read = BoundTree.read(
        as_model(model),
        trials,
        process_times=process_times,
        motor_times=motor_times,
        formulas=formulas,
        contaminants=contaminants,
        deadline=deadline,
        timeouts=timeouts,
        untimed=untimed,
        times=times,
        priors=priors,
        columns=columns,
        unit=unit,
        outliers=outliers,
    )
    bound = _as_begun(read, priors, contaminants, checkpoint, settings)
    return Fit.sampled(bound, settings, checkpoint=checkpoint, device=device, progress=progress)


def regress(
    formula: str | Sequence[str],
    trials: Source,
    *,
    distribution: str = DEFAULT_DISTRIBUTION,
    contaminants: bool | None = None,
    deadline: float | str | None = None,
    timeouts: str | None = None,
    priors: PriorChoice = None,
    columns: Columns | None = None,
    unit: str | None = None,
    outliers: Outliers = None,
    seed: int = Settings.seed,
    ess: float = Settings.ess,
    r_hat: float = Settings.r_hat,
    max_iterations: int | None = None,
    checkpoint: PathLike | None = None,
    device: str = "auto",
    progress: bool = True,
) -> Fit:
    """Fit a hierarchical regression of response times (Rouder et al. 2008).

    Args:
        formula: For the log rate, as in ``"rt ~ log(x) + (1 + log(x) | person) + (1 | item)"``. A
            list may have formulas for ``shift`` and ``shape`` too: ``["rt ~ x", "shift ~ x"]``.
        trials: A table, a file, or a folder or list of files, with the column person and those of
            the formulas. Or a `RawData`, which can also filter them.
        distribution: "weibull", "lognormal" or "wald". Each has a shift.
        deadline: In the unit of the times, or the name of a column. A time-out is a row with no
            time, or with one that is not before the deadline.
        priors: `WeibullPriors`, or a mapping of its settings.
        contaminants, timeouts, columns, unit, outliers: As in `fit`.
        seed, ess, r_hat, max_iterations, checkpoint, device, progress: As in `fit`.
    """
    settings = Settings(seed, Settings.sampler, ess, r_hat, max_iterations)
    read = BoundRegression.read(
        formula,
        trials,
        distribution=distribution,
        contaminants=contaminants,
        deadline=deadline,
        timeouts=timeouts,
        priors=priors,
        columns=columns,
        unit=unit,
        outliers=outliers,
    )
    bound = _as_begun(read, priors, contaminants, checkpoint, settings)
    return Fit.sampled(bound, settings, checkpoint=checkpoint, device=device, progress=progress)


def load(path: PathLike) -> Fit:
    """Open a saved fit.

    Args:
        path: Its file, or the folder that holds ``fit.nc``.
    """
    file = Path(path) / "fit.nc" if Path(path).is_dir() else path
    with netcdf.read(file, "fit") as contents:
        described = contents.about["problem"]
        if described["family"] not in (tree.FAMILY, *DISTRIBUTIONS):
            raise InputError(f"{file} holds a kind of model that this version does not know.")
        if contents.version < 3:
            described = version2.description(described)
            contents = contents._replace(
                groups=version2.groups(contents.groups, described["family"])
            )
        kind = BoundTree if described["family"] == tree.FAMILY else BoundRegression
        bound = kind.restore(described, netcdf.decode_trials(contents.groups["trials"]))
        if contents.version < 5 and isinstance(bound, BoundTree) and bound.model.is_pruned:
            raise InputError(f"{file} has parameters that its restrictions rule out. Fit it again.")
        return Fit.restore(bound, contents)


def inspect(model: Model | PathLike, trials: Source | None = None, **options: Any) -> str:
    """What was understood of a model and its trials.

    Args:
        model, trials: As in `fit`.
        options: Those of `fit` that say what the model is and how the trials are read.
    """
    if unknown := set(options) - set(READING_OPTIONS):
        raise InputError(
            f"inspect has no option '{min(unknown)}'. It has {listing(READING_OPTIONS, 20)}."
        )
    if isinstance(model, list | tuple) or (
        isinstance(model, str) and " ~ " in model and not Path(model).is_file()
    ):
        raise InputError(
            "inspect is for tree models. A regression says what it read when it is fitted."
        )
    model = as_model(model)
    if trials is None:
        kinds = options.get("process_times", Model.process_times), options.get("motor_times")
        return repr(model.with_times(*kinds))
    bound = BoundTree.read(model, trials, **options)
    table = bound.trials.table.replace({"category": {"": "(time-out)"}})
    by_cell = table.groupby(["group", "tree", "category"])
    cells = by_cell.size().to_frame("count")
    if "rt" in table:
        cells["mean_ms"] = MS * by_cell["rt"].mean().replace(math.inf, math.nan)
    cells["share"] = cells["count"] / cells.groupby(["group", "tree"])["count"].transform("sum")
    people = table.groupby("group")["person"].nunique()
    per_person = table.groupby("person").size()
    groups = ", ".join(f"{count} in group {group}" for group, count in people.items())
    _, *others = bound.predictors.levels.items()
    terms = bound.estimands.coordinates.get("term", [])
    dropped = bound.trials.dropped_counts().query("dropped > 0")
    return "\n".join(
        [
            f"{bound.model!r}\n",
            f"{len(table):,} trials of {people.sum()} people ({groups}), "
            f"{per_person.min()} to {per_person.max()} each.",
            *(f"{len(levels):,} levels of {name}." for name, levels in others),
            *([f"Coefficients: {', '.join(terms)}"] if terms else []),
            f"The model has {'' if bound.contaminants else 'no '}contaminants.",
            *bound.trials.notes,
            *bound.remarks(),
            f"\n{show(cells.reset_index())}",
            *([f"\nDropped:\n{show(dropped)}"] if len(dropped) else []),
        ]
    )
