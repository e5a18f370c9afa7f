"""What a regression's distributions share: a time is ``shift + scale * z``, in seconds.

Each distribution gives the law of z, and declares the parameters of its shape.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from jaxtyping import Array, Float, PRNGKeyArray

from rtmpt_jax.parameters.declaration import Parameter, Spread
from rtmpt_jax.parameters.links import SECONDS, Linear, Log
from rtmpt_jax.parameters.means import Normal
from rtmpt_jax.parameters.people import UniformBelowCeiling
from rtmpt_jax.parameters.settings import Setting

Trials = Float[Array, "*trial"]

EXTRA_DF = Setting(
    "extra_df", 1.0, "People's inverse Wishart has so many more degrees of freedom than dimensions."
)
_SCALE_MEAN = Setting(
    "scale_mean",
    0.0,
    "People's effects on the log rate are scaled by xi, which is normal about this. It is smaller "
    "for slopes, shapes and shifts.",
    signed=True,
    by_parameter=True,
    alone=0.0,
)
_SCALE_SD = Setting("scale_sd", 1.0, "The SD of that xi.", by_parameter=True, alone=1e-3)
_TYPICAL_CHANGE = 0.2  # of a shift, in seconds


def _spread(share: float) -> Spread:
    return Spread(_SCALE_MEAN.times(share), _SCALE_SD.times(share), EXTRA_DF)


RATE = Parameter(
    name="rate",
    noun="log rate",
    title="Log rate",
    link=Linear(),
    prior=Normal(
        Setting(
            "intercept_mean",
            0.0,
            "The log rate at the covariates' means is normal about this.",
            signed=True,
        ),
        Setting("intercept_sd", 5.0, "The SD of that log rate."),
    ),
    effect_sd=Setting("effect_sd", 3.0, "The SD of standardised effects on the log rate."),
    spread=_spread(1.0),
    is_outcome=True,
)
SHIFT = Parameter(
    name="shift",
    noun="shift",
    title="Shift (ms)",
    link=SECONDS,
    typical_change=_TYPICAL_CHANGE,
    person_law=UniformBelowCeiling(
        Setting("shift_low", 0.0, "Shifts are uniform from here to the fastest time.", signed=True),
        Setting("shift_high", 3600.0, "Or to here, if that is sooner."),
    ),
    prior=Normal(
        Setting(
            "shift_mean",
            0.3,
            "Under a formula, the mean shift is normal about this.",
            signed=True,
            is_time=True,
        ),
        Setting("shift_sd", 0.5, "The SD of that mean.", is_time=True),
    ),
    effect_sd=Setting("shift_effect_sd", 0.1, "The SD of standardised effects on the shift."),
    spread=_spread(_TYPICAL_CHANGE),
)


def shape_parameter(log_mean: float, log_sd: float, spread: float) -> Parameter:
    """A positive shape, with these defaults. ``spread`` is its xi, as a share of the rate's."""
    return Parameter(
        name="shape",
        noun="log shape",
        title="Shape",
        link=Log(),
        prior=Normal(
            Setting(
                "log_shape_mean",
                log_mean,
                "The mean of people's log shapes is normal about this.",
                signed=True,
            ),
            Setting("log_shape_sd", log_sd, "The SD of that mean."),
        ),
        effect_sd=Setting("shape_effect_sd", 0.5, "The SD of standardised effects on log shapes."),
        spread=_spread(spread),
        is_averaged=True,
    )


@dataclass(frozen=True)
class Shifted(ABC):
    """The methods take the ``shapes`` in their order, as logs. All broadcast."""

    title: ClassVar[str]
    shapes: ClassVar[tuple[Parameter, ...]]

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return RATE, *self.shapes, SHIFT

    @abstractmethod
    def log_density(self, log_z: Trials, shapes: list[Trials]) -> Trials:
        """The density is that of log z."""

    @abstractmethod
    def log_survival(self, log_z: Trials, shapes: list[Trials]) -> Trials: ...

    @abstractmethod
    def draw(self, key: PRNGKeyArray, size: tuple[int, ...], shapes: list[Trials]) -> Trials:
        """Values of log z."""

    @abstractmethod
    def log_mean(self, shapes: list[Trials]) -> Trials | float:
        """The log of the mean of z."""

    @abstractmethod
    def shapes_for(self, log_sd: Trials) -> list[Trials]:
        """Roughly those under which log z has this SD. Searches start there."""

    def rate_power(self, shapes: list[Trials]) -> Trials | float:
        """The rate is one over the scale to this power, unless a shape has a formula."""
        return 1.0
