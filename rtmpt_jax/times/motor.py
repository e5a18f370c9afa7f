"""The kinds of motor time. The paper's is normal and truncated at 0 (its section 2.1)."""

from dataclasses import replace
from typing import NamedTuple

from rtmpt_jax.parameters.declaration import Parameter, Spread
from rtmpt_jax.parameters.links import LOG_SECONDS, SECONDS, Log
from rtmpt_jax.parameters.means import Normal
from rtmpt_jax.parameters.people import ScaledVariances
from rtmpt_jax.parameters.settings import Setting
from rtmpt_jax.times.process import exponential
from rtmpt_jax.times.process.exponential import EFFECT_SD, EXTRA_DF
from rtmpt_kernels.times import motor as laws

_TYPICAL_CHANGE = 0.2  # seconds

MEAN = Setting(
    "motor_mean",
    0.5,
    "A population motor mean is normal about this.",
    signed=True,
    by_parameter=True,
    is_time=True,
    paper=0.0,
)
MEAN_SD = Setting("motor_sd", 1.0, "The SD of that mean.", by_parameter=True, paper=10**0.5)
SCALE_SD = Setting("motor_scale_sd", 0.3, "As scale_sd.", by_parameter=True, paper=1.0, alone=1e-4)
_SCALE_MEAN = Setting(
    "motor_scale_mean",
    0.0,
    "As scale_mean, for motor means.",
    signed=True,
    by_parameter=True,
    paper=1.0,
    alone=0.0,
)
MOTOR_TIME = Parameter(
    name="motor_time",
    noun="motor time",
    title="Motor time (ms)",
    belongs_to="response",
    key="motor[{}]",
    link=SECONDS,
    typical_change=_TYPICAL_CHANGE,
    prior=Normal(MEAN, MEAN_SD),
    effect_sd=EFFECT_SD.times(_TYPICAL_CHANGE),
    spread=Spread(_SCALE_MEAN, SCALE_SD, Setting("motor_extra_df", 1.0, "As extra_df."), "motor"),
)
_OF_LOGS = Spread(exponential.SCALE_MEAN.times(0.5), exponential.SCALE_SD.times(0.5), EXTRA_DF)
MOTOR_SD = Parameter(
    name="motor_sd",
    noun="motor SD",
    title="Motor SD (ms)",
    link=LOG_SECONDS,
    person_law=ScaledVariances(
        Setting(
            "variance_df",
            2.0,
            "A person's motor variance is scaled inverse chi-squared, with these degrees of "
            "freedom and the scale omega^2.",
            alone=1000.0,
        ),
        Setting("omega_shape", 0.5, "omega^2 is gamma, with this shape.", paper=0.0025),
        Setting("omega_rate", 5.0, "The rate of that gamma.", paper=0.5),
    ),
    prior=Normal(
        Setting(
            "log_motor_sd_mean",
            -3.0,
            "Under a formula, the mean log motor SD is normal about this.",
            signed=True,
        ),
        Setting("log_motor_sd_sd", 1.0, "The SD of that mean."),
    ),
    effect_sd=EFFECT_SD,
    spread=_OF_LOGS,
    plug_in_power=2.0,
    is_sd=True,
)

MOTOR_TAIL = Parameter(
    name="motor_tail",
    noun="motor tail",
    title="Motor tail (ms)",
    link=LOG_SECONDS,
    prior=Normal(
        Setting(
            "tail_mean",
            0.12,
            "The log of an exponential motor time, or tail, is normal about the log of this.",
            below=10.0,
            by_parameter=True,
            is_time=True,
        ),
        Setting("tail_sd", 0.7, "The SD of that log.", by_parameter=True),
        mean_link=Log(),
    ),
    effect_sd=EFFECT_SD,
    spread=_OF_LOGS,
)
"""The mean of the exponential in an ex-Gaussian motor time."""
_EXPONENTIAL_TIME = replace(
    MOTOR_TIME,
    link=LOG_SECONDS,
    typical_change=1.0,
    prior=MOTOR_TAIL.prior,
    effect_sd=EFFECT_SD,
    spread=replace(_OF_LOGS, block="motor"),
)


class MotorTimes(NamedTuple):
    words: str
    law: laws.MotorLaw
    mean: Parameter
    """Each response has one."""
    others: tuple[Parameter, ...]

    @property
    def is_exponential(self) -> bool:
        return isinstance(self.law, laws.ExponentialMotor)


MOTOR_TIMES = {
    "normal": MotorTimes("truncated-normal motor times", laws.Normal(), MOTOR_TIME, (MOTOR_SD,)),
    "student": MotorTimes(
        "truncated Student motor times (10 degrees of freedom)",
        laws.Student(),
        MOTOR_TIME,
        (MOTOR_SD,),
    ),
    "exponential": MotorTimes(
        "exponential motor times, whose means have a log link",
        laws.ExponentialMotor(),
        _EXPONENTIAL_TIME,
        (),
    ),
    "exgaussian": MotorTimes(
        "ex-Gaussian motor times (a truncated normal, and an exponential tail with a log link)",
        laws.Normal(),
        MOTOR_TIME,
        (MOTOR_TAIL, MOTOR_SD),
    ),
}
