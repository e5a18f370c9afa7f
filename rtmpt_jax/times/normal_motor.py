"""Motor times that are normal, truncated at 0 (Klauer & Kellen 2018, section 2.1)."""

from rtmpt_jax.parameters.declaration import Parameter, Spread
from rtmpt_jax.parameters.links import LOG_SECONDS, SECONDS
from rtmpt_jax.parameters.means import Normal
from rtmpt_jax.parameters.people import ScaledVariances
from rtmpt_jax.parameters.settings import Setting
from rtmpt_jax.times.exponential import EFFECT_SD, EXTRA_DF, SCALE_MEAN, SCALE_SD

_TYPICAL_CHANGE = 0.2  # seconds

MOTOR_TIME = Parameter(
    name="motor_time",
    noun="motor time",
    title="Motor time (ms)",
    belongs_to="response",
    key="motor[{}]",
    link=SECONDS,
    typical_change=_TYPICAL_CHANGE,
    prior=Normal(
        Setting(
            "motor_mean",
            0.5,
            "A population motor mean is normal about this.",
            signed=True,
            by_parameter=True,
            is_time=True,
            paper=0.0,
        ),
        Setting("motor_sd", 1.0, "The SD of that mean.", by_parameter=True, paper=10**0.5),
    ),
    effect_sd=EFFECT_SD.times(_TYPICAL_CHANGE),
    spread=Spread(
        Setting(
            "motor_scale_mean",
            0.0,
            "As scale_mean, for motor means.",
            signed=True,
            by_parameter=True,
            paper=1.0,
            alone=0.0,
        ),
        Setting("motor_scale_sd", 0.3, "As scale_sd.", by_parameter=True, paper=1.0, alone=1e-4),
        Setting("motor_extra_df", 1.0, "As extra_df."),
        block="motor",
    ),
)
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
    spread=Spread(SCALE_MEAN.times(0.5), SCALE_SD.times(0.5), EXTRA_DF),
    plug_in_power=2.0,
    is_sd=True,
)

PARAMETERS = MOTOR_TIME, MOTOR_SD
