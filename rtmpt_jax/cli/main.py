"""The ``rtmpt`` command. It imports JAX only once a command runs, so help comes at once."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import rtmpt_jax as rtmpt
from rtmpt_jax import folders
from rtmpt_jax.cli import options as o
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


@app.callback()
def _print_any_label() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(BAD_INPUT) from None
    except FloatingPointError as error:
        typer.echo(f"Error: {error} Look for extreme times, and check their unit.", err=True)
        raise typer.Exit(BAD_INPUT) from None
    except KeyboardInterrupt:
        typer.echo("Stopped. The same command goes on from here.", err=True)
        raise typer.Exit(INTERRUPTED) from None


def _model(name: str, restrict: list[str] | None) -> "rtmpt.Model":
    from rtmpt_jax.trees.model import as_model

    return as_model(name).restrict(*restrict or [])


def _holding_a_fit(folder: Path) -> Path:
    if not (folder / "fit.nc").is_file():
        raise InputError(f"There is no file {folder / 'fit.nc'}.")
    return folder


def _finish(result: "rtmpt.Fit", folder: Path) -> None:
    result.write(folder, overwrite=True)
    _announce(result, folder)


def _announce(result: "rtmpt.Fit", folder: Path) -> None:
    folders.remove_checkpoints(folder)
    typer.echo(f"{result}\n\nResults are in {folder}")
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)


@app.command()
def demo(seed: o.Seed = 1) -> None:
    """Fit simulated data, and show the estimates beside the true values."""
    from rtmpt_jax.results.tables import show
    from rtmpt_jax.studies.demo import demo as run_demo

    with _plain_errors():
        result, table = run_demo(seed)
    typer.echo(f"{result.verdict()}\n\n{show(table)}")
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)


@app.command()
def inspect(
    context: typer.Context,
    model: o.ModelName,
    data: Annotated[Path | None, Argument(help="A table of trials.")] = None,
    restrict: o.Restrict = None,
    process_times: o.ProcessTimes = "exponential",
    motor_times: o.MotorTimes = None,
    formula: o.Formulas = None,
    contaminants: o.Contaminants = None,
    deadline: o.Deadline = None,
    timeouts: o.Timeouts = None,
    counts_only: o.CountsOnly = False,
    untimed: o.Untimed = None,
    column: o.Column = None,
    label: o.Label = None,
    where: o.Where = None,
    unit: o.Unit = None,
    outliers: o.Outliers = None,
) -> None:
    """Show what was understood: trees, paths, responses, counts and mean times."""
    with _plain_errors():
        understood = rtmpt.inspect(
            _model(model, restrict),
            data and o.raw_data(context.params),
            process_times=process_times,
            motor_times=motor_times,
            formulas=formula or (),
            times=not counts_only,
            contaminants=contaminants,
        )
    typer.echo(understood)


@app.command()
def fit(
    context: typer.Context,
    model: o.ModelName,
    data: o.Data,
    out: o.Out,
    restrict: o.Restrict = None,
    process_times: o.ProcessTimes = "exponential",
    motor_times: o.MotorTimes = None,
    formula: o.Formulas = None,
    contaminants: o.Contaminants = None,
    deadline: o.Deadline = None,
    timeouts: o.Timeouts = None,
    counts_only: o.CountsOnly = False,
    untimed: o.Untimed = None,
    column: o.Column = None,
    label: o.Label = None,
    where: o.Where = None,
    unit: o.Unit = None,
    outliers: o.Outliers = None,
    priors: o.Preset = "default",
    prior: o.Prior = None,
    seed: o.Seed = 1,
    sampler: Annotated[str, Option(help="hmc or gibbs.")] = "hmc",
    max_iterations: o.Iterations = None,
    device: o.Device = "auto",
    overwrite: o.Overwrite = False,
) -> None:
    """Fit a tree model to trials. If it is stopped, the same command resumes it."""
    with _plain_errors(), folders.claimed(out, overwrite):
        result = rtmpt.fit(
            _model(model, restrict),
            o.raw_data(context.params),
            process_times=process_times,
            motor_times=motor_times,
            contaminants=contaminants,
            priors=o.priors(priors, prior),
            seed=seed,
            sampler=sampler,
            max_iterations=max_iterations,
            device=device,
            checkpoint=out / folders.CHECKPOINT,
            formulas=formula or (),
            times=not counts_only,
        )
        _finish(result, out)


@app.command()
def regress(
    context: typer.Context,
    data: o.Data,
    formula: Annotated[
        list[str],
        Option(help="Such as 'rt ~ log(x) + (1 + log(x) | person)', and again for 'shift ~ x'."),
    ],
    out: o.Out,
    distribution: Annotated[str, Option(help="weibull, lognormal or wald.")] = "weibull",
    laws: Annotated[str | None, Option(help="Compare four laws in this covariate.")] = None,
    rank_from: Annotated[str, Option(help="For --laws: largest or smallest.")] = "largest",
    contaminants: o.Contaminants = None,
    deadline: o.Deadline = None,
    timeouts: o.Timeouts = None,
    column: o.Column = None,
    where: o.Where = None,
    unit: o.Unit = None,
    outliers: o.Outliers = None,
    priors: o.Preset = "default",
    prior: o.Prior = None,
    seed: o.Seed = 1,
    max_iterations: o.Iterations = None,
    device: o.Device = "auto",
    overwrite: o.Overwrite = False,
) -> None:
    """Fit a regression of response times. If it is stopped, the same command resumes it."""
    with _plain_errors(), folders.claimed(out, overwrite, folders.LAWS if laws else ()):
        raw = o.raw_data(context.params)
        options: dict[str, Any] = {
            "checkpoint": out / folders.CHECKPOINT,
            "distribution": distribution,
        }
        options |= {"contaminants": contaminants, "priors": o.priors(priors, prior), "seed": seed}
        options |= {"max_iterations": max_iterations, "device": device}
        if laws is None:
            _finish(rtmpt.regress(formula, raw, **options), out)
        from rtmpt_jax.report.laws import write_laws

        result = rtmpt.compare_laws(formula, raw, str(laws), rank_from=rank_from, **options)
        write_laws(result, out)
        folders.remove_checkpoints(out)
    typer.echo(f"{result}\n\nResults are in {out}")
    raise typer.Exit(0 if result.table["converged"].all() else NOT_CONVERGED)


@app.command()
def extend(
    folder: o.Folder,
    ess: Annotated[float | None, Option(help="The bulk ESS to reach.")] = None,
    iterations: o.Iterations = None,
    device: o.Device = "auto",
) -> None:
    """Continue a fit until it converges, or to twice its ESS if it has."""
    with _plain_errors(), folders.locked(_holding_a_fit(folder)):
        earlier, checkpoint = rtmpt.load(folder / "fit.nc"), folder / folders.CHECKPOINT
        longer = earlier.extend(
            ess=ess, iterations=iterations, checkpoint=checkpoint, device=device
        )
        outer = folder.resolve().parent
        if folder.resolve() in folders.inner_fits(outer):
            from rtmpt_jax.report.laws import rewrite_laws
            from rtmpt_jax.report.orders import rewrite_orders

            with folders.locked(outer):
                longer.write(folder, overwrite=True)
                if (outer / folders.ORDERS).exists():
                    rewrite_orders(outer)
                else:
                    rewrite_laws(outer)
            _announce(longer, folder)
        _finish(longer, folder)


@app.command()
def compare(
    folders: Annotated[list[Path], Argument(help="The folders of fits.")],
    evidence: Annotated[bool, Option("--evidence", help="Add Bayes factors.")] = False,
    by_person: Annotated[bool, Option("--by-person", help="Leave one person out too.")] = False,
) -> None:
    """Compare fits of the same trials by DIC, WAIC and PSIS-LOO. Smaller is better."""
    from rtmpt_jax.results.tables import show

    with _plain_errors():
        table = rtmpt.compare(*folders, evidence=evidence, by_person=by_person)
    typer.echo(show(table))
    raise typer.Exit(0 if table["converged"].all() else NOT_CONVERGED)


@app.command()
def orders(
    context: typer.Context,
    data: o.Data,
    models: Annotated[list[str], Argument(help="Two or more files, or built-in models' names.")],
    out: o.Out,
    kind: Annotated[
        list[str] | None, Option(help="PROCESSES-MOTOR, such as wald-normal. By default four.")
    ] = None,
    restrict: o.Restrict = None,
    formula: o.Formulas = None,
    contaminants: o.Contaminants = None,
    deadline: o.Deadline = None,
    timeouts: o.Timeouts = None,
    untimed: o.Untimed = None,
    column: o.Column = None,
    label: o.Label = None,
    where: o.Where = None,
    unit: o.Unit = None,
    outliers: o.Outliers = None,
    priors: o.Preset = "default",
    prior: o.Prior = None,
    seed: o.Seed = 1,
    max_iterations: o.Iterations = None,
    device: o.Device = "auto",
    overwrite: o.Overwrite = False,
) -> None:
    """Say which order of processes the data show. If it is stopped, the same command resumes it."""
    from rtmpt_jax.report.orders import write_orders

    with _plain_errors(), folders.claimed(out, overwrite):
        stems = [Path(name).stem for name in models]
        names = stems if len(set(stems)) == len(stems) else models
        result = rtmpt.compare_orders(
            {name: _model(model, restrict) for name, model in zip(names, models, strict=True)},
            o.raw_data(context.params),
            kinds=kind or None,
            formulas=formula or (),
            contaminants=contaminants,
            priors=o.priors(priors, prior),
            seed=seed,
            max_iterations=max_iterations,
            device=device,
            checkpoint=out / folders.CHECKPOINT,
        )
        write_orders(result, out)
        folders.remove_checkpoints(out)
    typer.echo(f"{result}\n\nResults are in {out}")
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)


@app.command()
def report(
    results: Annotated[
        list[Path], Argument(help="The folder of a fit, of laws or of orders; or several fits'.")
    ],
    out: Annotated[
        Path | None, Option(help="The page. By default it goes into the folder.")
    ] = None,
    contrast: o.Contrast = None,
) -> None:
    """Write an HTML page about a fit, or about the comparison of several."""
    from rtmpt_jax.report.page import page_about, write_page

    first, *others = results
    with _plain_errors():
        if others and out is None:
            raise InputError("Name the page that compares these fits, as in --out comparison.html.")
        inside = first.parent if first.is_file() else first
        if not (folders.inner_fits(inside) or first.is_file()):
            _holding_a_fit(inside)
        with folders.locked(inside):
            page = page_about(results if others else first, contrast or ())
            path = write_page(page, out or inside / folders.REPORT)
    typer.echo(f"{page.verdict[0]}\n\nThe report is {path}")
    raise typer.Exit(0 if page.converged else NOT_CONVERGED)


@app.command()
def results(
    folder: o.Folder, out: o.Out, contrast: o.Contrast = None, overwrite: o.Overwrite = False
) -> None:
    """Write a paper's method and results about a fit, as LaTeX, Markdown and HTML for Word."""
    with _plain_errors():
        fitted = rtmpt.load(_holding_a_fit(folder))
        rtmpt.write_results(fitted, out, contrast or (), overwrite=overwrite)
    typer.echo(f"The method and results are in {out}")
    raise typer.Exit(0 if fitted.converged else NOT_CONVERGED)


@app.command()
def study(
    spec: Annotated[Path, Argument(help="The study's TOML file.")],
    out: o.Out,
    datasets: Annotated[int | None, Option(help="How many, in place of the spec's number.")] = None,
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler.")] = None,
    batch: Annotated[int | None, Option(help="The most data sets in one batch.")] = None,
    device: o.Device = "auto",
) -> None:
    """Run a recovery, calibration, mimicry or power study. The same command resumes it."""
    with _plain_errors():
        result = rtmpt.study(
            spec, out, datasets=datasets, scheduler=scheduler, batch=batch, device=device
        )
    typer.echo(f"{result}\n\nResults are in {out}")
    raise typer.Exit(0 if result.converged else NOT_CONVERGED)
