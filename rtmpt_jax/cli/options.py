"""Options that commands share, and their text as Python values."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rtmpt_jax.errors import InputError

ModelName = Annotated[str, Argument(help="An EQN or MDL file, or a built-in model's name.")]
Data = Annotated[Path, Argument(help="A table of trials, or a folder of them.")]
Folder = Annotated[Path, Argument(help="The folder of a finished fit.")]
Out = Annotated[Path, Option(help="The folder for the results.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results in the folder.")]
Seed = Annotated[int, Option(help="The same seed gives the same draws on the same CPU.")]
Restrict = Annotated[
    list[str] | None, Option(help="Such as 'do = dn', 'g = 0.5', or a file of them.")
]
ProcessTimes = Annotated[str, Option(help="exponential, wald or diffusion.")]
MotorTimes = Annotated[
    str | None,
    Option(help="normal, student, exponential or exgaussian. By default the process times' usual."),
]
Formulas = Annotated[list[str] | None, Option(help="Such as 'do ~ strength + (1 | item)'.")]
Column = Annotated[list[str] | None, Option(help="ROLE=NAME, such as person=id.")]
Unit = Annotated[str | None, Option(help="ms or s. By default the median time decides.")]
Outliers = Annotated[str | None, Option(help="tukey: drop times 3 IQRs outside the quartiles.")]
Contaminants = Annotated[
    bool | None,
    Option(
        "--contaminants/--no-contaminants",
        help="Allow for lapses and anticipations. By default the trials decide.",
    ),
]
Deadline = Annotated[str | None, Option(help="In the unit of the times, or a column's name.")]
Timeouts = Annotated[str | None, Option(help="recorded or unrecorded.")]
CountsOnly = Annotated[bool, Option("--counts-only", help="Leave the times out of the model.")]
Preset = Annotated[str, Option(help="default, or paper for those of Klauer & Kellen (2018).")]
Prior = Annotated[list[str] | None, Option(help="SETTING=NUMBER, or such as time_high:g+=0.3.")]
Device = Annotated[str, Option(help="cpu or gpu. By default only studies use a GPU.")]
Iterations = Annotated[int | None, Option(help="The most iterations of each chain.")]


def _pairs(items: list[str] | None, form: str) -> dict[str, str]:
    for item in items or []:
        if "=" not in item:
            raise InputError(f"Write '{item}' as {form}.")
    return {k.strip(): v.strip() for k, _, v in (item.partition("=") for item in items or [])}


def priors(preset: str, items: list[str] | None) -> dict[str, Any]:
    settings: dict[str, dict[str, float]] = {}
    if "paper" in (items or []):
        raise InputError("For the preset write --priors paper. --prior is for single settings.")
    for key, value in _pairs(items, "SETTING=NUMBER or SETTING:PARAMETER=NUMBER").items():
        setting, _, parameter = key.partition(":")
        try:
            settings.setdefault(setting, {})[parameter.strip() or "*"] = float(value)
        except ValueError:
            raise InputError(f"The prior setting {key} needs a number, not '{value}'.") from None
    stated = {
        name: given["*"] if list(given) == ["*"] else given for name, given in settings.items()
    }
    return {"preset": preset, **stated}


def reading(
    column: list[str] | None,
    unit: str | None,
    outliers: str | None,
    deadline: str | None,
    timeouts: str | None,
) -> dict[str, Any]:
    is_number = deadline is not None and deadline.replace(".", "", 1).isdecimal()
    return {
        "columns": _pairs(column, "ROLE=NAME"),
        "unit": unit,
        "outliers": outliers,
        "deadline": float(deadline or 0) if is_number else deadline,
        "timeouts": timeouts,
    }
