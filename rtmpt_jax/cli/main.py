"""The ``rtmpt`` command. It imports JAX only once a command runs, so help comes at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import rtmpt_jax as rtmpt
from rtmpt_jax.errors import InputError

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 2, 3, 130

app = typer.Typer(
    help="Bayesian process models for response times. Exit status: 0 done, 2 bad input, "
    "3 results written but not converged.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ModelName = Annotated[str, Argument(help="An EQN or MDL file, or a built-in model's name.")]
Out = Annotated[Path, Option(help="The folder for the results.")]
Seed = Annotated[int, Option(help="The same seed gives the same draws.")]
Restrict = Annotated[list[str] | None, Option(help="Such as 'do = dn', 'g = 0.5' or 'g+ = 0'.")]
Column = Annotated[list[str] | None, Option(help="ROLE=NAME, such as person=id.")]
Unit = Annotated[str | None, Option(help="ms or s. By default the median time decides.")]
Outliers = Annotated[str | None, Option(help="tukey: drop times 3 IQRs outside the quartiles.")]
Iterations = Annotated[int | None, Option(help="The most iterations of each chain.")]


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(BAD_INPUT) from None
    except KeyboardInterrupt:
        typer.echo("Stopped. The same command goes on from here.", err=True)
        raise typer.Exit(INTERRUPTED) from None


def _pairs(items: list[str] | None, form: str) -> dict[str, str]:
    for item in items or []:
        if "=" not in item:
            raise InputError(f"Write '{item}' as {form}.")
    return {k.strip(): v.strip() for k, _, v in (item.partition("=") for item in items or [])}


def _priors(items: list[str] | None) -> dict[str, Any]:
    priors: dict[str, dict[str, float]] = {}
    for key, value in _pairs(items, "SETTING=NUMBER or SETTING:PARAMETER=NUMBER").items():
        setting, _, parameter = key.partition(":")
        try:
            priors.setdefault(setting, {})[parameter or "*"] = float(value)
        except ValueError:
            raise InputError(f"The prior setting {key} needs a number, not '{value}'.") from None
    return {name: given["*"] if list(given) == ["*"] else given for name, given in priors.items()}


def _model(name: str, restrict: list[str] | None) -> "rtmpt.Model":
    from rtmpt_jax.trees.model import as_model

    return as_model(name).restrict(*restrict or [])


def _finish(result: "rtmpt.Fit", folder: Path) -> None:
    result.write(folder)
    (folder / "checkpoint.nc").unlink(missing_ok=True)
    typer.echo(f"{result}\n\nResults are in {folder}")
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)


@app.command()
def demo(seed: Seed = 1) -> None:
    """Fit simulated data, and show the estimates beside the true values."""
    from rtmpt_jax.results.tables import show
    from rtmpt_jax.studies.demo import demo as run_demo

    with _plain_errors():
        result, table = run_demo(seed)
    typer.echo(f"{result.verdict()}\n\n{show(table)}")
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)


@app.command()
def inspect(
    model: ModelName,
    data: Annotated[Path | None, Argument(help="A table of trials.")] = None,
    restrict: Restrict = None,
    column: Column = None,
    unit: Unit = None,
    outliers: Outliers = None,
) -> None:
    """Show what was understood: trees, paths, responses, counts and mean times."""
    with _plain_errors():
        reading = {"columns": _pairs(column, "ROLE=NAME"), "unit": unit, "outliers": outliers}
        typer.echo(rtmpt.inspect(_model(model, restrict), data, **reading))


@app.command()
def fit(
    model: ModelName,
    data: Annotated[Path, Argument(help="A table of trials.")],
    out: Out,
    seed: Seed = 1,
    sampler: Annotated[str, Option(help="hmc or gibbs.")] = "hmc",
    restrict: Restrict = None,
    column: Column = None,
    unit: Unit = None,
    outliers: Outliers = None,
    prior: Annotated[
        list[str] | None, Option(help="Such as rate_rate=0.05 or rate_rate:g+=0.02.")
    ] = None,
    max_iterations: Iterations = None,
    overwrite: Annotated[bool, Option(help="Replace a finished fit in the folder.")] = False,
) -> None:
    """Fit a model to trials. If it is stopped, the same command resumes it."""
    with _plain_errors():
        if (out / "fit.nc").exists() and not overwrite:
            raise InputError(
                f"{out} already holds a fit. Choose another folder, replace it with --overwrite, "
                f"or continue it with `rtmpt extend {out}`."
            )
        result = rtmpt.fit(
            _model(model, restrict),
            data,
            seed=seed,
            sampler=sampler,
            priors=_priors(prior),
            columns=_pairs(column, "ROLE=NAME"),
            unit=unit,
            outliers=outliers,
            max_iterations=max_iterations,
            checkpoint=out / "checkpoint.nc",
        )
        _finish(result, out)


@app.command()
def extend(
    folder: Annotated[Path, Argument(help="The folder of a finished fit.")],
    ess: Annotated[float | None, Option(help="The bulk ESS to reach.")] = None,
    iterations: Iterations = None,
) -> None:
    """Continue a fit until it converges, or to twice its ESS if it has."""
    with _plain_errors():
        earlier, checkpoint = rtmpt.load(folder / "fit.nc"), folder / "checkpoint.nc"
        _finish(earlier.extend(ess=ess, iterations=iterations, checkpoint=checkpoint), folder)


@app.command()
def study(
    spec: Annotated[Path, Argument(help="The study's TOML file.")],
    out: Out,
    datasets: Annotated[int | None, Option(help="How many, in place of the spec's number.")] = None,
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler.")] = None,
    batch: Annotated[int | None, Option(help="Data sets at once on each device.")] = None,
) -> None:
    """Run a recovery, calibration, mimicry or power study. The same command resumes it."""
    with _plain_errors():
        result = rtmpt.study(spec, out, datasets=datasets, scheduler=scheduler, batch=batch)
    typer.echo(f"{result}\n\nResults are in {out}")
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)
