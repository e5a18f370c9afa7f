"""Any likelihood with contaminants, a deadline and untimed responses: the trials as recorded."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from rtmpt_jax.hierarchy.link_values import LinkValues, OnGrid
from rtmpt_jax.likelihoods.contaminants import CONTAMINANTS, mixed
from rtmpt_jax.likelihoods.protocol import NO_TRIALS, Categorical, Data, Likelihood, Observed
from rtmpt_jax.target import Pointwise, Responses, Scalar

_DEADLINE_TRIES = 1000


class Inputs(NamedTuple):
    """All that the trials depend on."""

    task: PyTree
    """The likelihood's own."""
    logit: OnGrid | None
    """Of the rate of contaminants."""


class Late(NamedTuple):
    log_probability: Float[Array, " occasion"]
    """Of no response by the deadline."""
    contaminant: Float[Array, " occasion"]
    """The contaminants' share of that."""


def logit_at_occasions(logit: OnGrid, data: Data) -> Float[Array, " occasion"]:
    return logit.ravel()[data.schedule.occasions.logit_place]


def _counted(counts: Array, log_probabilities: Array) -> Scalar:
    """What never happened may be impossible."""
    return (counts * jnp.where(counts > 0, log_probabilities, 0)).sum()


@dataclass(frozen=True)
class Observation:
    likelihood: Likelihood
    logit_size: int
    """That of the grid of the contaminants' logit. It is 0 in a model without them."""
    timeouts: str | None
    """With a deadline, "recorded", "unrecorded", or "untimed" if they look like no response."""

    @property
    def contaminants(self) -> bool:
        return self.logit_size > 0

    @property
    def _categorical(self) -> Categorical:
        assert isinstance(self.likelihood, Categorical)
        return self.likelihood

    @staticmethod
    def _cells(responses: Responses, data: Data) -> tuple[Array, Array]:
        """Each trial's member and occasion."""
        return responses.category - data.schedule.first_category, data.schedule.occasion

    def observe(self, data: Data, responses: Responses) -> Observed:
        schedule, late = data.schedule, responses.rt == jnp.inf
        timed, occasions = responses.rt < jnp.inf, len(schedule.occasions.trials)
        timeouts = as_contaminant = answered = jnp.zeros(0)
        untimed = None
        if schedule.untimed is not None:
            untimed = jnp.zeros((self._categorical.members, occasions))
            untimed = untimed.at[self._cells(responses, data)].add(jnp.isnan(responses.rt))
        if self.timeouts:
            timeouts = jax.ops.segment_sum(late.astype(float), schedule.occasion, occasions)
        if self.contaminants:
            of_time = schedule.contaminant.log_density(jnp.where(timed, responses.rt, 1))
            as_contaminant = (
                of_time - jnp.log(schedule.occasions.choices.astype(float))[schedule.occasion]
            )
            place = schedule.occasions.logit_place[schedule.occasion]
            answered = jax.ops.segment_sum(timed.astype(float), place, self.logit_size)
        times = responses._replace(rt=jnp.where(timed, responses.rt, jnp.inf))
        packed, ceiling = self.likelihood.pack(data, times)
        return Observed(responses, packed, ceiling, timeouts, as_contaminant, answered, untimed)

    def without_trials(self, data: Data) -> Data:
        schedule = data.schedule._replace(
            person=NO_TRIALS, occasion=NO_TRIALS, first_category=NO_TRIALS
        )
        if schedule.untimed is not None:
            schedule = schedule._replace(untimed=schedule.untimed._replace(trial=NO_TRIALS))
        observed = data.seen._replace(
            responses=Responses(NO_TRIALS, NO_TRIALS), as_contaminant=NO_TRIALS
        )
        return self.likelihood.without_trials(data._replace(schedule=schedule, observed=observed))

    def inputs(self, links: LinkValues, data: Data) -> Inputs:
        logit = links.stacked(CONTAMINANTS) if self.contaminants else None
        return Inputs(self.likelihood.inputs(links, data), logit)

    def late(self, inputs: Inputs, data: Data, exact: bool = True) -> Late:
        log_survival = self.likelihood.log_survival(inputs.task, data, exact)
        if inputs.logit is None:
            return Late(log_survival, jnp.zeros_like(log_survival))
        other = data.schedule.contaminant.log_survival(data.schedule.occasions.deadline)
        return Late(*mixed(log_survival, other, logit_at_occasions(inputs.logit, data)))

    @staticmethod
    def log_in_time(late: Late) -> Float[Array, " occasion"]:
        """The log probability of a response by the deadline, kept finite."""
        least = 1e-12 if late.log_probability.dtype == jnp.float64 else 1e-6
        return jnp.log(-jnp.expm1(jnp.minimum(late.log_probability, -least)))

    def untimed(self, inputs: Inputs, data: Data, exact: bool = True) -> Pointwise:
        """By member and occasion, of a response that is known only to have come in time."""
        tree, schedule = self._categorical, data.schedule
        own = tree.chances(inputs.task, data)
        floor = jnp.finfo(own.dtype).eps * own + jnp.finfo(own.dtype).tiny ** 0.5
        other = 1 / schedule.occasions.choices.astype(own.dtype)
        if self.timeouts:
            late = tree.late_chances(inputs.task, data, exact)
            other_late = jnp.exp(schedule.contaminant.log_survival(schedule.occasions.deadline))
            own, other = own - late, other * (1 - other_late)
        if self.timeouts == "untimed":
            withheld = tree.is_untimed(data)
            own, other = own + withheld * late.sum(0), other + withheld * other_late
        log_own = jnp.log(jnp.maximum(own, floor))
        if inputs.logit is None:
            return Pointwise(log_own, jnp.zeros_like(log_own))
        log_other = jnp.broadcast_to(jnp.log(other), own.shape)
        return Pointwise(*mixed(log_own, log_other, logit_at_occasions(inputs.logit, data)))

    def pointwise(self, inputs: Inputs, data: Data) -> Pointwise:
        occasion, seen = data.schedule.occasion, data.seen
        values = self.likelihood.log_density(*inputs, data)
        share = jnp.zeros_like(values)
        if inputs.logit is not None:
            logit = logit_at_occasions(inputs.logit, data)[occasion]
            values, share = mixed(values, seen.as_contaminant, logit)
        if seen.untimed is not None:
            cells, lacking = self._cells(seen.responses, data), jnp.isnan(seen.responses.rt)
            untimed = self.untimed(inputs, data)
            values = jnp.where(lacking, untimed.log_likelihood[cells], values)
            share = jnp.where(lacking, untimed.contaminant[cells], share)
        if self.timeouts == "recorded":
            late, timed_out = self.late(inputs, data), seen.responses.rt == jnp.inf
            values = jnp.where(timed_out, late.log_probability[occasion], values)
            share = jnp.where(timed_out, late.contaminant[occasion], share)
        if self.timeouts == "unrecorded":
            values -= self.log_in_time(self.late(inputs, data))[occasion]
        return Pointwise(values, share)

    def summed(self, inputs: Inputs, data: Data, exact: bool) -> Scalar:
        """The sum of `pointwise`. Unless it is ``exact``, only its gradient is nearly right."""
        trials, timeouts = data.schedule.occasions.trials, data.seen.timeouts
        of_timed = self.likelihood.summed if exact else self.likelihood.steering
        value = of_timed(inputs.task, inputs.logit, data)
        if inputs.logit is not None:
            value -= data.seen.answered @ jax.nn.softplus(inputs.logit).ravel()
        if data.seen.untimed is not None:
            value += _counted(data.seen.untimed, self.untimed(inputs, data, exact).log_likelihood)
        if self.timeouts == "recorded":
            value += _counted(timeouts, self.late(inputs, data, exact).log_probability)
        if self.timeouts == "unrecorded":
            value -= _counted(trials, self.log_in_time(self.late(inputs, data, exact)))
        return value

    def _attempt(self, key: PRNGKeyArray, inputs: Inputs, data: Data) -> Responses:
        task_key, mixture_key, choice_key = jax.random.split(key, 3)
        schedule, responses = data.schedule, self.likelihood.draw(task_key, inputs.task, data)
        if inputs.logit is None:
            return responses
        logit = logit_at_occasions(inputs.logit, data)[schedule.occasion]
        chosen, rt = schedule.contaminant.draw(mixture_key, logit)
        first, choices = schedule.first_category, schedule.occasions.choices[schedule.occasion]
        guess = jax.random.randint(choice_key, first.shape, first, first + choices)
        return Responses(
            jnp.where(chosen, guess, responses.category), jnp.where(chosen, rt, responses.rt)
        )

    def replicate(self, key: PRNGKeyArray, inputs: Inputs, data: Data) -> Responses:
        (category, rt), schedule = self._until_deadline(key, inputs, data), data.schedule
        if schedule.untimed is None:
            return Responses(category, rt)
        late = rt == jnp.inf
        if self.timeouts == "untimed":
            member = self._categorical.is_untimed(data).argmax(0)[schedule.occasion]
            category = jnp.where(late, schedule.first_category + member, category)
            late = jnp.zeros_like(late)
        lacking = (schedule.untimed.category[category] | schedule.untimed.trial) & ~late
        return Responses(category, jnp.where(lacking, jnp.nan, rt))

    def _until_deadline(self, key: PRNGKeyArray, inputs: Inputs, data: Data) -> Responses:
        """An unrecorded time-out is replaced by a new trial."""
        deadline = data.schedule.occasions.deadline[data.schedule.occasion]
        if self.timeouts != "unrecorded":
            category, rt = self._attempt(key, inputs, data)
            return Responses(category, jnp.where(rt > deadline, jnp.inf, rt))

        def unfinished(carry: tuple[Array, Responses]) -> Array:
            tries, responses = carry
            return (tries < _DEADLINE_TRIES) & (responses.rt > deadline).any()

        def again(carry: tuple[Array, Responses]) -> tuple[Array, Responses]:
            tries, old = carry
            new = self._attempt(jax.random.fold_in(key, tries), inputs, data)
            return tries + 1, jax.tree.map(
                lambda x, y: jnp.where(old.rt > deadline, x, y), new, old
            )

        none = Responses(jnp.zeros(len(deadline), int), jnp.full(len(deadline), jnp.inf))
        _, (category, rt) = jax.lax.while_loop(unfinished, again, (jnp.array(0), none))
        return Responses(category, jnp.minimum(rt, deadline))
