"""The probability of a regression's times, which lie in tiles of one person each."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from rtmpt_jax.hierarchy.link_values import LinkValues, OnGrid
from rtmpt_jax.hierarchy.population import Streams
from rtmpt_jax.hierarchy.readout import PersonSums, of_people, person_table
from rtmpt_jax.hierarchy.state import Values
from rtmpt_jax.likelihoods.contaminants import log_sum
from rtmpt_jax.likelihoods.protocol import NO_TRIALS, Data, Trials
from rtmpt_jax.likelihoods.regression import onset
from rtmpt_jax.parameters.people import People
from rtmpt_jax.target import Responses, Scalar
from rtmpt_jax.times.regression.shifted import SHIFT, Shifted
from rtmpt_kernels.fusion import materialize_on_cpu

Tiled = Float[Array, "width tile"]
_BISECTIONS = 8


class RegressionLayout(NamedTuple):
    place: Int[Array, " trial"]
    """Where each trial lies in the flattened tiles. That is its occasion too."""
    slopes: Int[Array, " slope"]
    """The rate's coefficients but the intercept."""
    person_coefficients: PersonSums


class TiledTimes(NamedTuple):
    answered: Bool[Array, "width tile"]
    rt: Tiled
    top: People
    """The largest shift that each person may have, where shifts have a ceiling."""
    from_origin: Tiled
    """The time beyond that, or else the time itself."""
    contaminant: Tiled
    """The log density that each trial would have as one."""


class TiledParameters(NamedTuple):
    """Each has one row, unless it changes within people."""

    log_rate: OnGrid
    rate_power: Array
    shapes: list[OnGrid]
    shift: OnGrid
    """In a density it is measured from the origin of `TiledTimes`."""


RegressionData = Data[RegressionLayout, TiledTimes]


@dataclass(frozen=True)
class RegressionLikelihood:
    """A `Likelihood`."""

    distribution: Shifted
    tiles: tuple[int, int]
    """Their width and their number."""
    terms: int
    with_formula: frozenset[str]
    """The names of the parameters that have one."""
    contaminants: bool

    streams: ClassVar[Streams] = Streams((0,), (1,), (2,), (6,), (4,), (5,), (3,))
    precision: ClassVar[type[np.floating]] = np.float32

    @property
    def careful(self) -> "RegressionLikelihood":
        return self

    @property
    def working_bytes(self) -> int:
        return 8 * self.tiles[0] * self.tiles[1] * (20 + 2 * self.terms)

    @property
    def _has_ceiling(self) -> bool:
        return SHIFT.name not in self.with_formula

    @property
    def _is_rounded(self) -> bool:
        """Whether a shift may pass over trials."""
        return self.contaminants or not self._has_ceiling

    def rate_power(self, shapes: list[Array]) -> Array | float:
        """Under a formula for a shape the rate is one over the scale, which keeps the two apart."""
        if any(shape.name in self.with_formula for shape in self.distribution.shapes):
            return 1.0
        return self.distribution.rate_power(shapes)

    def _by_person(self, values: Tiled, answered: Array, data: RegressionData) -> People:
        """Each person's mean. Someone without a response gets everyone's."""
        people = data.design.membership.shape[1]
        sums, counts = (
            jax.ops.segment_sum(jnp.where(answered, x, 0.0).sum(0), data.design.unit_person, people)
            for x in (values, 1.0)
        )
        return jnp.where(counts > 0, sums / counts, sums.sum() / counts.sum())

    def _fastest(self, rt: Tiled, data: RegressionData) -> People:
        """Rounded times keep the shift half a step below the fastest. Without that, ties there
        would leave the posterior improper for a Weibull's shapes below 1."""
        ordered = jnp.sort(rt.ravel())
        steps = jnp.where(ordered < jnp.inf, jnp.diff(ordered, append=jnp.inf), jnp.inf)
        step = jnp.minimum(jnp.where(steps > 0, steps, jnp.inf).min(), ordered[0])
        people = data.design.membership.shape[1]
        fastest = jax.ops.segment_min(rt.min(0), data.design.unit_person, people)
        slowest = jnp.where(rt < jnp.inf, rt, 0).max()
        return jnp.minimum(fastest, slowest) - jnp.where((steps == 0).any(), step / 2, 0)

    def pack(self, data: RegressionData, responses: Responses) -> tuple[TiledTimes, People | None]:
        tiled = jnp.full(self.tiles, jnp.inf).ravel().at[data.layout.place].set(responses.rt)
        tiled = tiled.reshape(self.tiles)
        answered = tiled < jnp.inf
        rt = jnp.where(answered, tiled, 1)
        if self.contaminants:
            top = jnp.exp(self._by_person(jnp.log(rt), answered, data))
        else:
            top = self._fastest(tiled, data)
        origin = top[data.design.unit_person] if self._has_ceiling else 0
        from_origin = jnp.where(answered, rt - origin, 1)
        times = TiledTimes(
            answered, rt, top, from_origin, data.schedule.contaminant.log_density(rt)
        )
        return times, top if self._has_ceiling else None

    def without_trials(self, data: RegressionData) -> RegressionData:
        return data._replace(layout=data.layout._replace(place=NO_TRIALS))

    def _quantile(self, share: Scalar, data: RegressionData) -> People:
        """Of each person's times, by bisection below their top."""
        times = data.seen.packed
        guess = step = times.top / 2
        for _ in range(_BISECTIONS):
            below = self._by_person(times.rt < guess[data.design.unit_person], times.answered, data)
            step /= 2
            guess += jnp.where(below < share, step, -step)
        return guess

    def guess(self, key: PRNGKeyArray, data: RegressionData) -> dict[str, list[People]]:
        """Near each person's own level, with shifts below most of their times.

        With contaminants a shift starts above the fastest few. It can sink past trials freely, but
        would have to give up each one to rise.
        """
        shift_key, shape_key = jax.random.split(key)
        times, person = data.seen.packed, data.design.unit_person
        shift = times.top * jax.random.uniform(shift_key, (), float, 0.4, 0.9)
        if self.contaminants:
            shift = self._quantile(jax.random.uniform(shift_key, (), float, 0.03, 0.1), data)
        log_x = jnp.log(jnp.maximum(times.rt - shift[person], (times.top - shift)[person] / 10))
        level = self._by_person(log_x, times.answered, data)
        variance = self._by_person((log_x - level[person]) ** 2, times.answered, data).mean()
        log_sd = jnp.sqrt(variance).clip(0.2, 1.5) * jax.random.uniform(
            shape_key, (), float, 0.8, 1.5
        )
        shapes = self.distribution.shapes_for(jnp.full_like(level, log_sd))
        log_scale = level + log_sd**2 / 2 - self.distribution.log_mean(shapes)
        guesses = [-self.rate_power(shapes) * log_scale, *shapes, shift]
        return {p.name: [x] for p, x in zip(self.distribution.parameters, guesses, strict=True)}

    def inputs(self, links: LinkValues, data: RegressionData) -> TiledParameters:
        log_rate, *shapes, shift = links.each(*self.distribution.parameters)
        return TiledParameters(
            log_rate, jnp.asarray(self.rate_power(shapes), shift.dtype), shapes, shift
        )

    def _standardised(self, inputs: TiledParameters, from_origin: Tiled) -> tuple[Tiled, Tiled]:
        """log z, and the log of its slope by the time."""
        x = from_origin - materialize_on_cpu(inputs.shift)
        log_x, log_slope = onset.rounded(x) if self._is_rounded else (jnp.log(x), 0.0)
        log_x = materialize_on_cpu(log_x)
        return log_x + inputs.log_rate * materialize_on_cpu(
            1 / inputs.rate_power
        ), log_slope - log_x

    def _tiled_log_density(self, inputs: TiledParameters, data: RegressionData) -> Tiled:
        times = data.seen.packed
        log_z, log_slope = self._standardised(inputs, times.from_origin)
        log_z = jnp.where(times.answered, log_z, 0)
        return self.distribution.log_density(log_z, inputs.shapes) + log_slope

    def log_density(
        self, inputs: TiledParameters, logit: OnGrid | None, data: RegressionData
    ) -> Trials:
        return self._tiled_log_density(inputs, data).ravel()[data.layout.place]

    def log_survival(self, inputs: TiledParameters, data: RegressionData, exact: bool) -> Array:
        occasions = data.schedule.occasions
        deadline = occasions.deadline.reshape(self.tiles)
        if self._has_ceiling:
            deadline -= data.seen.packed.top[data.design.unit_person]
        if not self._is_rounded:  # a shift past the deadline makes a time-out certain
            deadline = jnp.maximum(deadline, inputs.shift + 1e-6)
        log_z, _ = self._standardised(inputs, deadline)
        log_z = jnp.where(occasions.trials.reshape(self.tiles) > 0, log_z, 0)
        return self.distribution.log_survival(log_z, inputs.shapes).ravel()

    def summed(self, inputs: TiledParameters, logit: OnGrid | None, data: RegressionData) -> Scalar:
        times, values = data.seen.packed, self._tiled_log_density(inputs, data)
        if logit is not None:
            values = log_sum(values, materialize_on_cpu(logit) + times.contaminant)
        return jnp.where(times.answered, values, 0).sum()

    steering = summed

    def draw(self, key: PRNGKeyArray, inputs: TiledParameters, data: RegressionData) -> Responses:
        log_z = self.distribution.draw(key, self.tiles, inputs.shapes)
        x = jnp.exp(log_z - inputs.log_rate / inputs.rate_power)
        rt = jnp.abs(inputs.shift + (onset.unrounded(x) if self._is_rounded else x))
        return Responses(jnp.zeros(len(data.layout.place), int), rt.ravel()[data.layout.place])

    def report(
        self, reported: dict[str, Array], values: Values, data: RegressionData
    ) -> dict[str, Array]:
        """As in the paper, exponents are those of the people's average shape."""
        layout, shapes = data.layout, []
        added: dict[str, Array] = {}
        for parameter in self.distribution.shapes:
            name, average = parameter.name, reported[f"person_{parameter.name}"].mean()
            shapes.append(jnp.log(average))
            if name not in self.with_formula:
                added |= {name: average, f"median_{name}": reported[name]}
        table = person_table(data.readout, values, data.design.membership)
        by_person = of_people(layout.person_coefficients, table)
        return (
            reported
            | added
            | {
                "exponent": -reported["coefficient"][layout.slopes] / self.rate_power(shapes),
                "person_coefficient": by_person,
                "sd_coefficient": reported["sd_parameter"][: len(by_person)],
            }
        )
