"""All that the rest of the package knows about a kind of parameter."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from jaxtyping import Array

from rtmpt_jax.parameters.links import Link
from rtmpt_jax.parameters.means import Normal, RangeOrGamma
from rtmpt_jax.parameters.people import PersonLaw
from rtmpt_jax.parameters.settings import Setting

LKJ = Setting(
    "lkj",
    None,
    "If this is given, people's correlations are LKJ with this shape, and their SDs are "
    "half-Cauchy with the scales scale_sd and motor_scale_sd.",
)


@dataclass(frozen=True)
class Spread:
    """How people differ: normal effects, under the scaled inverse Wishart of `covariance`."""

    scale_mean: Setting | float
    scale_sd: Setting | float
    extra_df: Setting | float
    block: str | None = None
    """Effects on all the parameters that name one block are correlated. With none, a formula's
    brackets say what is."""


@dataclass(frozen=True, kw_only=True)
class Parameter:
    name: str
    """The summary's ``quantity``."""
    noun: str
    """For messages. Only parameters with the same noun can be set equal."""
    title: str
    """For the axis of a plot, with the unit."""
    belongs_to: Literal["process", "outcome", "response", "person"] = "person"
    """A model has one of it for each process, outcome or response, or just one."""
    key: str = "{}"
    """What users call it, given the name of its process or response, or else its own."""
    link: Link
    typical_change: float = 1.0
    """On the link scale, the change that counts as much as one of 1 in a probit."""
    prior: Normal | RangeOrGamma
    """Of the population mean. Under a formula, it is that of the average over the trials."""
    effect_sd: Setting
    """A formula's standardised effects are normal about 0, with this SD."""
    spread: Spread
    person_law: PersonLaw | None = None
    """Without a formula, this takes the place of ``prior`` and ``spread``."""
    fixable: tuple[float, float] | None = None
    """The range of the values that a restriction may fix it to."""
    plug_in_power: float = 0.0
    """DIC plugs in the posterior mean of exp(power * link), and with 0 that of the link value."""
    is_outcome: bool = False
    """It is known by its formula's terms alone, as a regression's rate is."""
    is_averaged: bool = False
    """Without a formula it is reported as the average of the people, beside the median."""
    is_sd: bool = False
    is_nuisance: bool = False

    def __hash__(self) -> int:
        """Steps are looked up by hash at every call, so it leaves the many settings out."""
        return hash(self.name)

    @property
    def settings(self) -> list[Setting]:
        """Those that its priors read."""
        parts = [part for part in (self.prior, self.spread, self.person_law) if part]
        fields = [field for part in parts for field in vars(part).values()]
        return [field for field in (*fields, self.effect_sd) if isinstance(field, Setting)]


class Derivation(NamedTuple):
    """A quantity that is reported like a parameter, but follows from others."""

    reported_as: Parameter
    sources: tuple[Parameter, ...]
    function: Callable[..., Array]
    """From the sources' values to its own, all in users' units."""
