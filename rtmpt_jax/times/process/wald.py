"""Processes whose outcomes take Wald times (Option 2 of Klauer & Kellen 2018).

Each process has a probability, and each outcome a threshold and a drift. Their logs are normal
across people, and so is the log of the mean time, which is threshold over drift.
"""

import re
from collections.abc import Sequence

from jaxtyping import Array

from rtmpt_jax.data.columns import MS
from rtmpt_jax.parameters.declaration import Derivation, Parameter, Spread
from rtmpt_jax.parameters.links import Log
from rtmpt_jax.parameters.means import Normal
from rtmpt_jax.parameters.settings import Setting
from rtmpt_jax.parameters.table import Derived, Entry, ParameterTable
from rtmpt_jax.times.process.exponential import (
    EFFECT_SD,
    EXTRA_DF,
    PROBABILITY,
    SCALE_MEAN,
    SCALE_SD,
    TIMES,
)
from rtmpt_jax.times.process.kind import ProcessTimes, Rows
from rtmpt_kernels.times.wald import Wald

_TYPICAL_CHANGE = 0.3


def _parameter(name: str, median: float) -> Parameter:
    return Parameter(
        name=name,
        noun=name,
        title=name.capitalize(),
        belongs_to="outcome",
        key=name + "[{}]",
        link=Log(),
        prior=Normal(
            Setting(
                f"wald_{name}",
                median,
                f"The log of a Wald time's population {name} is normal about the log of this.",
                by_parameter=True,
            ),
            Setting(f"wald_{name}_sd", 0.8, "The SD of that log.", by_parameter=True),
            mean_link=Log(),
        ),
        effect_sd=EFFECT_SD,
        spread=Spread(
            SCALE_MEAN.times(_TYPICAL_CHANGE),
            SCALE_SD.times(_TYPICAL_CHANGE),
            EXTRA_DF,
            block="processes",
        ),
        fixable=(0.001, 1000.0),
    )


THRESHOLD, DRIFT = _parameter("threshold", 1.0), _parameter("drift", 6.0)


def _mean_time(threshold: Array, drift: Array) -> Array:
    return MS * threshold / drift


class WaldProcesses(ProcessTimes):
    words = "Wald process times, whose thresholds and drifts have log links,"
    law = Wald()
    parameters = THRESHOLD, DRIFT
    usual_motor = "exponential"

    def table(self, plain: ParameterTable) -> ParameterTable:
        timed = [e for e in plain.entries if e.parameter in TIMES and isinstance(e.meaning, str)]
        entries = [
            Entry.of(parameter, time.key)._replace(meaning=parameter.key.format(time.meaning))
            for parameter in self.parameters
            for time in sorted(timed, key=lambda time: time.name)
        ]
        derived = [
            Derived(
                Derivation(time.parameter, self.parameters, _mean_time),
                time.name,
                tuple(parameter.key.format(time.key) for parameter in self.parameters),
            )
            for time in timed
        ]
        return ParameterTable((*plain.of(PROBABILITY), *entries), derived=tuple(derived))

    def node_keys(self, process: str, plus: bool) -> tuple[str, ...]:
        outcome = TIMES[plus].key.format(process)
        return tuple(parameter.key.format(outcome) for parameter in self.parameters)

    def spelled_out(self, text: str) -> list[str]:
        """``drift[do]`` stands for ``drift[do-]`` and ``drift[do+]``."""
        whole = r"((?:threshold|drift)\[[^\]]*[^-+\]])\]"
        return list(dict.fromkeys(re.sub(whole, rf"\1{sign}]", text) for sign in "-+"))

    def guess(self, probit: Rows, log_time: Rows, log_shape: float) -> Sequence[Rows]:
        return (log_shape + log_time) / 2, (log_shape - log_time) / 2
