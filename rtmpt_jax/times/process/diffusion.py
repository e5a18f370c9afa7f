"""Processes that are diffusions (Option 3 of Klauer & Kellen 2018), as in the R package ``rtmpt``.

A node's threshold, drift and start give both its outcome and its time. The links are the R
package's, without its rescaling: that is in the priors.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import jax.numpy as jnp
from jaxtyping import Array

from rtmpt_jax.data.columns import MS
from rtmpt_jax.errors import InputError
from rtmpt_jax.parameters.declaration import LKJ, Derivation, Parameter, Spread
from rtmpt_jax.parameters.links import Bounded
from rtmpt_jax.parameters.means import Normal
from rtmpt_jax.parameters.settings import Setting
from rtmpt_jax.parameters.table import Derived, Entry, ParameterTable
from rtmpt_jax.times import motor
from rtmpt_jax.times.process.exponential import (
    EFFECT_SD,
    EXTRA_DF,
    PROBABILITY,
    SCALE_MEAN,
    SCALE_SD,
    TIME_MINUS,
    TIME_PLUS,
    TIMES,
)
from rtmpt_jax.times.process.kind import ProcessTimes, Rows
from rtmpt_kernels.times.diffusion import Diffusion, log_probability, mean_time, mirrored


def _parameter(
    name: str, link: Bounded, anchors: tuple[float, float], sd: float, fixable: tuple[float, float]
) -> Parameter:
    """The R package's prior is normal about the first anchor, with the second at one SD."""
    change = link.of(anchors[1]) - link.of(anchors[0])
    return Parameter(
        name=name,
        noun=name,
        title=name.capitalize(),
        belongs_to="process",
        key=name + "[{}]",
        link=link,
        typical_change=sd,
        prior=Normal(
            Setting(
                f"{name}_mean",
                anchors[0],
                f"The link of a diffusion's population {name} is normal about that of this.",
                signed=link.low < 0,
                below=link.high,
                by_parameter=True,
            ),
            Setting(f"{name}_sd", sd, "The SD of that link.", by_parameter=True, paper=change),
            mean_link=link,
        ),
        effect_sd=EFFECT_SD.times(2 * change),
        spread=Spread(
            SCALE_MEAN.times(change), SCALE_SD.times(change), EXTRA_DF, block="processes"
        ),
        fixable=fixable,
    )


THRESHOLD = _parameter("threshold", Bounded(0.01, 100), (0.8, 1), 0.5, (0.02, 99))
DRIFT = _parameter("drift", Bounded(-100, 100, math.log(101 / 99)), (0, 1), 2.0, (-99, 99))
START = _parameter("start", Bounded(0.001, 0.999), (0.5, 0.6), 0.6, (0.002, 0.998))
_NODE = THRESHOLD, DRIFT, START


def _probability(*node: Array) -> Array:
    return jnp.exp(log_probability(node))


def _time_plus(*node: Array) -> Array:
    return MS * mean_time(node)


def _time_minus(*node: Array) -> Array:
    return MS * mean_time(mirrored(node))


def _check(meaning: dict[str, str | float], timed: list[str]) -> None:
    """A timed node's probability and times are not parameters that could be restricted apart."""
    for process in timed:
        equal = meaning[process]
        if not isinstance(equal, str):
            raise InputError(
                f"A diffusion's probability follows from its threshold, drift and start, so "
                f"{process} cannot be fixed. For no bias write 'start[{process}] = 0.5' and "
                f"'drift[{process}] = 0'. With '{process}+ = {process}- = 0' it takes no time, and "
                "has a plain probability."
            )
        for sign in "-+":
            other = meaning[process + sign]
            if isinstance(other, str) and (other[-1] != sign or meaning[other[:-1]] != equal):
                raise InputError(
                    f"A diffusion's times follow from its threshold, drift and start, so "
                    f"{process}{sign} cannot be set to {other}. Equate whole processes, as in "
                    f"'do = dn', or their parameters. With 'start[{process}] = 0.5' both outcomes "
                    "take equally long."
                )


class DiffusionProcesses(ProcessTimes):
    words = (
        "a diffusion at each timed node, whose threshold, drift and start have the logistic links "
        "of the R package rtmpt (nearly a log, the identity and a logit),"
    )
    law = Diffusion()
    parameters = _NODE
    usual_motor = "student"
    settings = (
        replace(LKJ, paper=4.0),
        replace(SCALE_SD, paper=2.5),
        replace(motor.SCALE_SD, paper=0.5),
        replace(motor.MEAN, paper=None),
        replace(motor.MEAN_SD, paper=None),
    )

    def table(self, plain: ParameterTable) -> ParameterTable:
        meaning, chances = plain.meaning, plain.of(PROBABILITY)
        times = [e for e in plain.entries if e.parameter in TIMES and isinstance(e.meaning, str)]
        timed = sorted({time.name for time in times})
        _check(meaning, timed)
        for _, process, _, equal in chances:
            if isinstance(equal, str) and (process in timed) != (equal in timed):
                raise InputError(
                    f"Only one of {process} and {equal} is a diffusion, since the other takes no "
                    "time. So they cannot be equal."
                )
        entries = [
            Entry.of(parameter, process)._replace(meaning=parameter.key.format(meaning[process]))
            for parameter in _NODE
            for process in timed
        ]
        functions = {PROBABILITY: _probability, TIME_MINUS: _time_minus, TIME_PLUS: _time_plus}
        derived = [
            Derived(Derivation(parameter, _NODE, functions[parameter]), name, self.node_keys(name))
            for parameter, name, _, _ in (*chances, *times)
            if name in timed
        ]
        untimed = [entry for entry in chances if entry.name not in timed]
        return ParameterTable((*untimed, *entries), derived=tuple(derived))

    def node_keys(self, process: str, plus: bool = True) -> tuple[str, ...]:
        return tuple(parameter.key.format(process) for parameter in _NODE)

    def guess(self, probit: Rows, log_time: Rows, log_shape: float) -> Sequence[Rows]:
        log_threshold = math.log(2) + log_time / 2
        drift = 1.6 * probit * jnp.exp(-log_threshold)
        return log_threshold + THRESHOLD.link.of(1), drift, probit / 4
