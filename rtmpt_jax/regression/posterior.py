"""The posterior of Equations 1 to 4 of Rouder et al. (2008), in the coordinates of HMC."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from rtmpt_jax.family import Dimensions, Pointwise, Position, Quantities, Responses, Scalar
from rtmpt_jax.hierarchy.coordinates import Coordinates
from rtmpt_jax.hierarchy.covariance import Matrix
from rtmpt_jax.hierarchy.effects import Effects, Layer
from rtmpt_jax.regression import likelihood, readout
from rtmpt_jax.regression.arrays import Observed, Plan, Tiled, WeibullData
from rtmpt_kernels.fusion import in_precision

_BISECTIONS = 8


class PopulationValues(NamedTuple):
    mean: Float[Array, " mean"]
    persons: Matrix
    items: Matrix
    """Roots of the covariances."""
    shift_mean: Scalar
    shift_sd: Scalar


@dataclass(frozen=True)
class WeibullPosterior:
    """A `Family`. The means and each person's effects are those of the log rate's terms, then of
    the log shape, then of the logit of the rate of contaminants."""

    fixed: int
    persons: Layer
    items: Layer
    contaminants: bool
    cells: int
    """In the tiles, padding included."""

    @property
    def _rate_terms(self) -> int:
        return self.persons.size - 1 - self.contaminants

    @cached_property
    def coordinates(self) -> Coordinates:
        person_sd, person_entries, person_z = self.persons.shapes
        item_sd, item_entries, item_z = self.items.shapes
        return Coordinates(
            mean=(self.fixed + 1 + self.contaminants,),
            **person_sd,
            **item_sd,
            **person_entries,
            **item_entries,
            **item_z,
            **person_z,
            shift=(self.persons.members,),
        )

    @cached_property
    def dimensions(self) -> Dimensions:
        end, persons = self.coordinates.end, self.persons
        joint = end["item_entries"]
        return Dimensions(
            end["mean"],
            end["item_sd"],
            joint,
            end["item_z"] - joint,
            persons.size + 1,
            persons.members,
        )

    @property
    def layers(self) -> tuple[Layer, Layer]:
        return self.persons, self.items

    @property
    def careful(self) -> "WeibullPosterior":
        return self

    @property
    def working_bytes(self) -> int:
        return 8 * self.cells * (20 + 2 * (self.fixed + self.persons.size + self.items.size))

    def _by_person(self, values: Tiled, plan: Plan) -> Float[Array, " person"]:
        """Each person's mean."""
        sums, counts = (
            jax.ops.segment_sum(
                jnp.where(plan.real, x, 0.0).sum(0), plan.person, self.persons.members
            )
            for x in (values, 1.0)
        )
        return sums / counts

    def observe(self, data: WeibullData, responses: Responses) -> WeibullData:
        """Rounded times keep the shift half a step below the fastest. Without that, ties there
        would leave the posterior improper for shapes below 1."""
        plan = data.plan
        rt = jnp.ones(self.cells).at[plan.place].set(responses.rt).reshape(plan.real.shape)
        if self.contaminants:
            top = jnp.exp(self._by_person(jnp.log(rt), plan))
        else:
            steps = jnp.append(jnp.diff(jnp.sort(responses.rt)), jnp.inf)
            step = jnp.minimum(jnp.where(steps > 0, steps, jnp.inf).min(), responses.rt.min())
            fastest = jnp.where(plan.real, rt, jnp.inf).min(0)
            top = jax.ops.segment_min(fastest, plan.person, self.persons.members)
            top -= jnp.where((steps == 0).any(), step / 2, 0)
        top = jnp.minimum(top, data.prior.shift_high)
        excess = jnp.where(plan.real, rt - top[plan.person], 1)
        observed = Observed(rt, top, excess, data.prior.contaminant.log_density(rt))
        return data._replace(observed=observed)

    def _unpack(
        self, parts: dict[str, Array], data: WeibullData
    ) -> tuple[Array, Effects, Effects, Scalar]:
        """The means, the effects of people and of items, and the log prior of the position."""
        prior = data.prior
        persons, log_prior = self.persons.unpack(prior.persons, parts)
        items, log_item_prior = self.items.unpack(prior.items, parts)
        mean = parts["mean"] - jnp.pad(
            items.absorbed(data.plan.absorbed), (0, 1 + self.contaminants)
        )
        log_prior += log_item_prior - (((mean - prior.location) / prior.sd) ** 2).sum() / 2
        log_prior += (
            jax.nn.log_sigmoid(parts["shift"]) + jax.nn.log_sigmoid(-parts["shift"])
        ).sum()
        return mean, persons, items, log_prior

    def _assemble(self, mean: Array, persons: Effects, items: Effects, shift: Array) -> Quantities:
        terms, others = jnp.split(persons.values, [self._rate_terms])
        return {
            "fixed": mean[: self.fixed],
            "others": mean[self.fixed :],
            "person": terms,
            "person_others": others + mean[self.fixed :, None],
            "covariance": persons.covariance,
            "item": items.values,
            "item_covariance": items.covariance,
            "shift": shift,
        }

    def _evaluate(self, position: Position, data: WeibullData) -> tuple[Quantities, Array, Scalar]:
        """Also the gap from each shift to its top, which is known more precisely than the shift."""
        parts, top = self.coordinates.split(position), data.observed.top
        mean, persons, items, log_prior = self._unpack(parts, data)
        gap = (top - data.prior.shift_low) * jax.nn.sigmoid(-parts["shift"])
        return self._assemble(mean, persons, items, top - gap), gap, log_prior

    def log_density(self, position: Position, data: WeibullData) -> Scalar:
        quantities, gap, log_prior = self._evaluate(position, data)
        own = likelihood.personal(quantities, gap, data.plan)
        log_rate = likelihood.log_rates(quantities, own, data.plan)
        return log_prior + likelihood.tiled(own, log_rate, data)[0].sum()

    def force(self, position: Position, data: WeibullData) -> Position:
        gradient = jax.grad(self.log_density)(*in_precision((position, data), jnp.float32))
        return gradient.astype(position.dtype)

    def interweave(
        self, key: PRNGKeyArray, position: Position, data: WeibullData
    ) -> tuple[Position, Scalar]:
        person_key, item_key = jax.random.split(key)
        parts, prior = self.coordinates.split(position), data.prior
        _, persons, items, log_prior = self._unpack(parts, data)
        parts |= self.persons.pack(self.persons.redrawn(person_key, prior.persons, persons))
        parts |= self.items.pack(self.items.redrawn(item_key, prior.items, items))
        return self.coordinates.join(parts), self._unpack(parts, data)[-1] - log_prior

    def _quantile(self, share: Scalar, data: WeibullData) -> Float[Array, " person"]:
        """Of each person's times, by bisection among the shifts that they may have."""

        reach = (data.observed.top - data.prior.shift_low) / 2
        guess = data.observed.top - reach
        for _ in range(_BISECTIONS):
            below = self._by_person(data.observed.rt < guess[data.plan.person], data.plan)
            reach /= 2
            guess += jnp.where(below < share, reach, -reach)
        return guess

    def start(self, key: PRNGKeyArray, data: WeibullData) -> Position:
        """Near each person's own level, with shifts below most of their times.

        With contaminants a shift starts above the fastest few. It can sink past trials freely, but
        would have to give up each one to rise.
        """
        shift_key, shape_key = jax.random.split(key)
        plan, observed, prior = data.plan, data.observed, data.prior
        share = jnp.full(self.persons.members, jax.random.uniform(shift_key, (), float, 0.4, 0.9))
        if self.contaminants:
            low = self._quantile(jax.random.uniform(shift_key, (), float, 0.03, 0.1), data)
            share = (low - prior.shift_low) / (observed.top - prior.shift_low)
        shape = jax.random.uniform(shape_key, (), float, 1.0, 2.5)
        gap = (observed.top - prior.shift_low) * (1 - share)
        x = jnp.maximum(observed.excess + gap[plan.person], gap[plan.person] / 10)
        level = -shape * self._by_person(jnp.log(x), plan) - 0.5
        mean = jnp.zeros(self.fixed).at[0].set(level.mean())
        mean = jnp.append(mean, jnp.array([jnp.log(shape), -3.5][: 1 + self.contaminants]))
        is_level = (plan.by_person >= 0).all((1, 2)) & (plan.by_person <= 1).all((1, 2))
        is_level = jnp.pad(is_level, (0, 1 + self.contaminants))
        sd = jnp.where(is_level, level.std() + 0.1, 0.1)
        persons = Effects.independent(sd, prior.persons, is_level[:, None] * (level - level.mean()))
        none = jnp.zeros((self.items.size, self.items.members))
        items = Effects.independent(jnp.full(self.items.size, 0.2), prior.items, none)
        shift = jnp.log(share / (1 - share))
        parts = {"mean": mean, "shift": shift} | self.persons.pack(persons) | self.items.pack(items)
        return self.coordinates.join(parts)

    def quantities(self, position: Position, data: WeibullData) -> Quantities:
        return self._evaluate(position, data)[0]

    def report(self, quantities: Quantities, data: WeibullData) -> dict[str, Array]:
        return readout.report(data.readout, quantities)

    def pointwise(self, quantities: Quantities, data: WeibullData) -> Pointwise:
        return likelihood.pointwise(quantities, data)

    def plug_in(
        self, draws: Quantities, weights: Float[Array, " draw"], data: WeibullData
    ) -> Quantities:
        return jax.tree.map(lambda x: jnp.tensordot(weights, x, 1), draws)

    def draw(
        self, key: PRNGKeyArray, population: PopulationValues | None, data: WeibullData
    ) -> Quantities:
        keys, prior, people = jax.random.split(key, 6), data.prior, (self.persons.members,)
        if population is None:
            mean = prior.location + prior.sd * jax.random.normal(keys[0], prior.sd.shape)
            persons, _ = self.persons.draw_prior(keys[1], prior.persons)
            items, _ = self.items.draw_prior(keys[2], prior.items)
            top = prior.shift_high if data.observed is None else data.observed.top
            shift = jax.random.uniform(keys[3], people, float, prior.shift_low, top)
        else:
            mean, persons, items, centre, sd = population
            shift = jnp.abs(centre + sd * jax.random.normal(keys[3], people))
        return self._assemble(
            mean,
            Effects.drawn(keys[4], persons, persons[:, :0], self.persons.members),
            Effects.drawn(keys[5], items, items[:, :0], self.items.members),
            shift,
        )

    def replicate(self, key: PRNGKeyArray, quantities: Quantities, data: WeibullData) -> Responses:
        return likelihood.replicate(key, quantities, data)
