"""The papers' two laws across people that are not normal. Each holds until there is a formula."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray

from rtmpt_jax.data.columns import MS
from rtmpt_jax.data.trials import ONE_GROUP
from rtmpt_jax.errors import InputError
from rtmpt_jax.parameters.settings import Lookup, Setting
from rtmpt_jax.parameters.truth import Truth
from rtmpt_jax.target import Scalar
from rtmpt_kernels.arrays import as_input
from rtmpt_kernels.variates import gamma

People = Float[Array, " person"]
Numbers = Float[Array, " number"]
"""Those of a law's prior, or of its true population."""
_SD_TRIES = 64
_LEAST_OMEGA_SHAPE = 0.5


class PersonValues(NamedTuple):
    """On the link scale."""

    person: People
    population: Float[Array, " population"]
    """The law's own parameters, if it has any."""
    gap: People | None = None
    """Up to each person's ceiling, where that is known more precisely than the value."""


@dataclass(frozen=True)
class ScaledVariances:
    """For a log SD. Its square is scaled inverse chi-squared about omega^2, which is gamma
    (Klauer & Kellen 2018, section 2.3.2). A position holds the logs of the SDs and of omega."""

    df: Setting
    shape: Setting
    rate: Setting

    population_size: ClassVar[int] = 1
    has_true_mean: ClassVar[bool] = False
    """Whether a `Truth` gives it a mean and an SD, as it gives other parameters."""

    def prior(self, value: Lookup) -> Numbers:
        df, shape, rate = value(self.df), value(self.shape), value(self.rate)
        of_person = math.log(2) + df / 2 * math.log(df / 2) - math.lgamma(df / 2)
        of_omega = math.log(2) + shape * math.log(rate) - math.lgamma(shape)
        return as_input([df, shape, rate, of_person, of_omega])

    def words(self, value: Lookup) -> str:
        return (
            f"scaled inverse chi-squared in their squares, with {value(self.df):g} degrees of "
            f"freedom and a Gamma({value(self.shape):.3g}, {value(self.rate):.3g}) scale"
        )

    def unpack(
        self, prior: Numbers, log_omega: Array, log_sd: People, ceiling: People | None
    ) -> tuple[PersonValues, Scalar]:
        """The values at these coordinates, and the coordinates' log prior density."""
        people = self.person_log_prior(prior, log_omega, log_sd).sum()
        return PersonValues(log_sd, log_omega), people + self.population_log_prior(prior, log_omega)

    def population_log_prior(self, prior: Numbers, log_omega: Array) -> Scalar:
        _, shape, rate, _, omega_constant = prior
        return (omega_constant + 2 * shape * log_omega - rate * jnp.exp(2 * log_omega)).sum()

    def person_log_prior(self, prior: Numbers, log_omega: Array, log_sd: People) -> People:
        df, _, _, person_constant, _ = prior
        excess = 2 * (log_omega.sum() - log_sd)
        return person_constant + df / 2 * (excess - jnp.exp(excess))

    def log_share_below(self, prior: Numbers, ceiling: People | None) -> People | float:
        """Of the prior that was stated. `unpack` spreads all of it below the ceiling."""
        return 0.0

    def pack(self, prior: Numbers, values: PersonValues, ceiling: People | None) -> People:
        return values.person

    def near(self, prior: Numbers, guess: People, ceiling: People | None) -> PersonValues:
        return PersonValues(guess, guess.mean(keepdims=True))

    def from_ceiling(self, values: PersonValues, ceiling: People | None) -> People:
        return values.person

    def typical(self, values: PersonValues) -> Scalar:
        """What is reported for the population."""
        return values.population[0]

    def draw(
        self,
        keys: tuple[PRNGKeyArray, PRNGKeyArray],
        prior: Numbers,
        true: Numbers | None,
        count: int,
        ceiling: People | None,
    ) -> PersonValues:
        """From the ``true`` population, or else the prior. An SD above the limit is drawn again."""
        omega_key, sd_key = keys
        if true is None:
            df, shape, rate, *_ = prior
            true = jnp.array([jnp.sqrt(gamma(omega_key, shape) / rate), df, jnp.inf])
        omega, df, limit = true
        sds = omega * jnp.sqrt(df / 2 / gamma(sd_key, jnp.full((_SD_TRIES, count), df / 2)))
        sd = sds[jnp.argmax(sds <= limit, axis=0), jnp.arange(count)]
        return PersonValues(jnp.log(jnp.minimum(sd, limit)), jnp.log(omega)[None])

    def require_firm(self, value: Lookup) -> None:
        if value(self.shape) < _LEAST_OMEGA_SHAPE:
            raise InputError(
                "This prior of omega^2 is too vague to simulate from. State one in [priors] with "
                f"an omega_shape of at least {_LEAST_OMEGA_SHAPE}, as the default has."
            )

    def usual_mean(self, truth: Truth) -> float | None:
        """The true average under a formula, if the truth's means give none."""
        return truth.motor_sd

    def true_population(self, truth: Truth, mean: float, sd: float) -> Numbers:
        numbers = np.array([truth.motor_sd / MS, truth.variance_df, truth.max_motor_sd / MS])
        if not (numbers > 0).all():
            raise InputError("The true motor_sd, variance_df and max_motor_sd must be positive.")
        return as_input(numbers)

    def with_estimates(
        self, truth: Truth, name: str, posterior: xr.Dataset, value: Lookup
    ) -> Truth:
        """The truth with this parameter's central values."""
        return replace(
            truth,
            motor_sd=float(posterior[name].median()),
            variance_df=value(self.df),
            max_motor_sd=float(posterior[f"person_{name}"].median(["chain", "draw"]).max()),
        )

    def to_file(self, name: str, values: PersonValues) -> dict[str, np.ndarray]:
        return {"omega": np.exp(values.population[..., 0]), name: np.exp(values.person)}

    def from_file(self, name: str, draws: xr.Dataset) -> PersonValues:
        log_sd, log_omega = np.log(draws[name].to_numpy()), np.log(draws["omega"].to_numpy())
        return PersonValues(as_input(log_sd), as_input(log_omega[..., None]))


@dataclass(frozen=True)
class UniformBelowCeiling:
    """For a shift (Rouder et al. 2008). Each person's is uniform up to a ceiling that their times
    set, or to ``high`` if that is lower. A position holds the logit of its place in that range.

    The methods are those of `ScaledVariances`.
    """

    low: Setting
    high: Setting

    population_size: ClassVar[int] = 0
    has_true_mean: ClassVar[bool] = True

    def prior(self, value: Lookup) -> Numbers:
        return as_input([value(self.low), value(self.high)])

    def words(self, value: Lookup) -> str:
        cap = "" if value(self.high) == self.high.default else f", at most {value(self.high):g}"
        return (
            f"uniform from {value(self.low):g} to the person's fastest time (with contaminants, "
            f"their geometric mean time){cap}"
        )

    def _range(self, prior: Numbers, ceiling: People | None) -> tuple[Scalar, Array]:
        low, high = prior
        return low, high if ceiling is None else jnp.minimum(high, ceiling)

    def unpack(
        self, prior: Numbers, population: Array, logit: People, ceiling: People | None
    ) -> tuple[PersonValues, Scalar]:
        low, high = self._range(prior, ceiling)
        below = (high - low) * jax.nn.sigmoid(-logit)
        gap = None if ceiling is None else ceiling - high + below
        log_prior = self.person_log_prior(prior, population, logit).sum()
        return PersonValues(high - below, population, gap), log_prior

    def population_log_prior(self, prior: Numbers, population: Array) -> Scalar:
        return jnp.zeros(())

    def person_log_prior(self, prior: Numbers, population: Array, logit: People) -> People:
        return jax.nn.log_sigmoid(logit) + jax.nn.log_sigmoid(-logit)

    def log_share_below(self, prior: Numbers, ceiling: People | None) -> People | float:
        """Unless ``high`` is stated, the prior ends at the ceiling."""
        (low, top), (_, high) = self._range(prior, ceiling), prior
        return jnp.where(high == self.high.default, 0, jnp.log((top - low) / (high - low)))

    def pack(self, prior: Numbers, values: PersonValues, ceiling: People | None) -> People:
        low, high = self._range(prior, ceiling)
        return jnp.log((values.person - low) / (high - values.person))

    def near(self, prior: Numbers, guess: People, ceiling: People | None) -> PersonValues:
        low, high = self._range(prior, ceiling)
        share = jnp.clip((guess - low) / (high - low), 0.1, 0.97)
        return PersonValues(low + share * (high - low), guess[:0])

    def from_ceiling(self, values: PersonValues, ceiling: People | None) -> People:
        if ceiling is None:
            return values.person
        return -(jnp.maximum(ceiling - values.person, 1e-17) if values.gap is None else values.gap)

    def typical(self, values: PersonValues) -> Scalar:
        return values.person.mean()

    def draw(
        self,
        keys: tuple[PRNGKeyArray, PRNGKeyArray],
        prior: Numbers,
        true: Numbers | None,
        count: int,
        ceiling: People | None,
    ) -> PersonValues:
        """A true population is a normal, folded at 0."""
        _, key = keys
        if true is None:
            person = jax.random.uniform(key, (count,), float, *self._range(prior, ceiling))
        else:
            person = jnp.abs(true[0] + true[1] * jax.random.normal(key, (count,)))
        return PersonValues(person, person[:0])

    def require_firm(self, value: Lookup) -> None:
        if value(self.high) == self.high.default:
            raise InputError(f"To simulate from the prior, state its {self.high.name}, in seconds.")

    def usual_mean(self, truth: Truth) -> float | None:
        return None

    def true_population(self, truth: Truth, mean: float, sd: float) -> Numbers:
        return as_input([mean, sd])

    def with_estimates(
        self, truth: Truth, name: str, posterior: xr.Dataset, value: Lookup
    ) -> Truth:
        assert isinstance(truth.sds, Mapping)
        sd = float(posterior[f"person_{name}"].std("person").median())
        means = {**truth.means, name: {ONE_GROUP: float(posterior[name].median())}}
        return replace(truth, means=means, sds={**truth.sds, name: sd})

    def to_file(self, name: str, values: PersonValues) -> dict[str, np.ndarray]:
        return {name: np.asarray(values.person)}

    def from_file(self, name: str, draws: xr.Dataset) -> PersonValues:
        person = as_input(draws[name])
        return PersonValues(person, person[..., :0])


PersonLaw = ScaledVariances | UniformBelowCeiling
