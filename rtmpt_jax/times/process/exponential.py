"""Processes whose two outcomes take exponential times (Option 1 of Klauer & Kellen 2018).

Every kind of process time reports this one's parameters: a probability and two mean times.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import jax.numpy as jnp

from rtmpt_jax.parameters.declaration import Parameter, Spread
from rtmpt_jax.parameters.links import LOG_RATE, Probit
from rtmpt_jax.parameters.means import Normal, RangeOrGamma
from rtmpt_jax.parameters.settings import Setting
from rtmpt_jax.parameters.table import ParameterTable
from rtmpt_jax.times.process.kind import ProcessTimes, Rows
from rtmpt_kernels.times.exponential import Exponential

EFFECT_SD = Setting(
    "effect_sd",
    0.5,
    "The SD of a formula's standardised effects. On motor times it is a fifth of this, in seconds.",
    by_parameter=True,
)
SCALE_MEAN = Setting(
    "scale_mean",
    1.0,
    "People's effects on probits and log rates are scaled by xi, which is normal about this.",
    signed=True,
    by_parameter=True,
    alone=0.0,
)
SCALE_SD = Setting("scale_sd", 1.0, "The SD of that xi.", by_parameter=True, alone=1e-3)
EXTRA_DF = Setting(
    "extra_df", 1.0, "Their inverse Wishart has this many more degrees of freedom than dimensions."
)
_SPREAD = Spread(SCALE_MEAN, SCALE_SD, EXTRA_DF, block="processes")

PROBABILITY = Parameter(
    name="probability",
    noun="probability",
    title="Probability",
    belongs_to="process",
    link=Probit(),
    prior=Normal(
        Setting(
            "probit_mean",
            0.0,
            "A population probability's probit is normal about this.",
            signed=True,
            by_parameter=True,
        ),
        Setting("probit_sd", 1.0, "The SD of that probit.", by_parameter=True),
    ),
    effect_sd=EFFECT_SD,
    spread=_SPREAD,
    fixable=(0.0, 1.0),
)
TIME_MINUS = Parameter(
    name="time_minus",
    noun="time",
    title="Time, minus outcome (ms)",
    belongs_to="process",
    key="{}-",
    link=LOG_RATE,
    prior=RangeOrGamma(
        Setting(
            "time_low",
            0.006,
            "A population's process time lies from time_low to time_high with probability .95.",
            signed=True,
            by_parameter=True,
            is_time=True,
        ),
        Setting("time_high", 2.5, "The upper end of that range.", by_parameter=True, is_time=True),
        Setting(
            "rate_shape",
            None,
            "If this or rate_rate is given, one over the time is gamma instead, with this shape.",
            by_parameter=True,
            paper=1.0,
        ),
        Setting("rate_rate", None, "The rate of that gamma.", by_parameter=True, paper=0.1),
    ),
    effect_sd=EFFECT_SD,
    spread=_SPREAD,
    fixable=(0.0, 0.0),
    plug_in_power=1.0,
)
TIME_PLUS = replace(TIME_MINUS, name="time_plus", title="Time, plus outcome (ms)", key="{}+")

TIMES = TIME_MINUS, TIME_PLUS
PARAMETERS = PROBABILITY, *TIMES


class ExponentialProcesses(ProcessTimes):
    words = "exponential process times"
    law = Exponential()
    parameters = TIMES
    usual_motor = "normal"

    def table(self, plain: ParameterTable) -> ParameterTable:
        return plain

    def node_keys(self, process: str, plus: bool) -> tuple[str, ...]:
        return (TIMES[plus].key.format(process),)

    def rows_for_kernels(self, links: Callable[..., Rows]) -> Rows:
        return jnp.exp(links(*TIMES))

    def guess(self, probit: Rows, log_time: Rows, log_shape: float) -> Sequence[Rows]:
        return -log_time, -log_time
