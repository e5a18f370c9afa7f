"""Options that commands share, and their text as Python values."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import rtmpt_jax as rtmpt
from rtmpt_jax.errors import InputError

ModelName = Annotated[str, Argument(help="An EQN or MDL file, or a built-in model's name.")]
Data = Annotated[Path, Argument(help="A table of trials, or a folder of them.")]
Folder = Annotated[Path, Argument(help="The folder of a finished fit.")]
Out = Annotated[Path, Option(help="The folder for the results.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results in the folder.")]
Seed = Annotated[int, Option(help="The same seed gives the same draws on the same CPU.")]
Restrict = Annotated[
    list[str] | None, Option(help="Such as 'do = dn', 'g = 0.5', 'g1 < g2', or a file of them.")
]
ProcessTimes = Annotated[str, Option(help="exponential, wald or diffusion.")]
MotorTimes = Annotated[
    str | None,
    Option(help="normal, student, exponential or exgaussian. By default the process times' usual."),
]
Formulas = Annotated[list[str] | None, Option(help="Such as 'do ~ strength + (1 | item)'.")]
Column = Annotated[
    list[str] | None, Option(help="ROLE=NAME, such as person=id or tree=prime+target.")
]
Label = Annotated[list[str] | None, Option(help="ROLE:OLD=NEW, such as category:z=old.")]
Where = Annotated[list[str] | None, Option(help="Read only these rows, such as 'block > 1'.")]
Untimed = Annotated[
    list[str] | None, Option(help="A category with no usable time, or such as 'missing(rt)'.")
]
Contrast = Annotated[
    list[str] | None,
    Option(help="Such as 'do- - do+', 'do- / do+', 'do ~ a * b', 'g1 < g2' or 'do with anxiety'."),
]
Unit = Annotated[str | None, Option(help="ms or s. By default the median time decides.")]
Outliers = Annotated[
    str | None, Option(help="tukey, a window such as 200-2000, or '200-2000, tukey'.")
]
Contaminants = Annotated[
    bool | None,
    Option(
        "--contaminants/--no-contaminants",
        help="Allow for lapses and anticipations. By default the trials decide.",
    ),
]
Deadline = Annotated[str | None, Option(help="In the unit of the times, or a column's name.")]
Timeouts = Annotated[str | None, Option(help="recorded, unrecorded, or untimed for go/no-go.")]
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


def _labels(items: list[str] | None) -> dict[str, dict[str, str]]:
    labels: dict[str, dict[str, str]] = {}
    for key, new in _pairs(items, "ROLE:OLD=NEW").items():
        role, colon, old = key.partition(":")
        if not colon:
            raise InputError(f"Write '{key}={new}' as ROLE:OLD=NEW, such as category:{key}={new}.")
        if "=" in new:
            raise InputError(f"Give --label once for each label, and not as in '{key}={new}'.")
        labels.setdefault(role.strip(), {})[old.strip()] = new
    return labels


def raw_data(given: Mapping[str, Any]) -> "rtmpt.RawData":
    """From a command's arguments, of which those about the table have the same names in all."""
    deadline = given["deadline"]
    is_number = deadline is not None and deadline.replace(".", "", 1).isdecimal()
    return rtmpt.RawData(
        given["data"],
        columns=_pairs(given["column"], "ROLE=NAME"),
        labels=_labels(given.get("label")),
        deadline=float(deadline) if is_number else deadline,
        **{name: given.get(name) for name in ("where", "unit", "outliers", "timeouts", "untimed")},
    )
