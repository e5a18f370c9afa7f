"""Blocked Gibbs sampling with data augmentation (Klauer & Kellen 2018, section 3 and appendix).

A sweep draws each trial's path and the process times on it. The paper's probit variates are left
out, since the outcomes' counts alone leave the probits more room. The likelihood is then a product
over people and rows of link values, with a few sufficient statistics. The person block follows, and
then the population twice: centred, with people held still, and, after new paths and times,
non-centred, with the people carried along.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rtmpt_jax.hierarchy import conditionals
from rtmpt_jax.hierarchy.conditionals import Factorised, Rows
from rtmpt_jax.hierarchy.link_values import LinkValues
from rtmpt_jax.hierarchy.state import State
from rtmpt_jax.hierarchy.structure import Design, Structure
from rtmpt_jax.likelihoods.contaminants import CONTAMINANTS
from rtmpt_jax.likelihoods.tree.likelihood import TreeData, TreeLikelihood
from rtmpt_jax.models.posterior import Posterior
from rtmpt_jax.parameters.people import PersonValues
from rtmpt_jax.samplers.chain import CHUNK, Advanced, Chain, Tuning
from rtmpt_jax.target import Scalar
from rtmpt_jax.times.motor import MOTOR_TIME
from rtmpt_jax.times.process.exponential import PARAMETERS
from rtmpt_jax.trees.lowering import Lowered
from rtmpt_kernels import latent as latent_draws
from rtmpt_kernels.arrays import as_input
from rtmpt_kernels.fusion import materialize_on_cpu, total
from rtmpt_kernels.latent import Latent
from rtmpt_kernels.layout import PAD, padded
from rtmpt_kernels.mills import log_normal_cdfs
from rtmpt_kernels.variates import gamma

SWEEPS = 2  # to an iteration
_SETTLING = 50  # updates of the latent data before the first sweep


class Statistics(NamedTuple):
    """The count and sum of the latent variates of each row, and the motor times' squares.

    A probability's row counts outcomes, with 1 for plus. Contaminants have a row after the
    tree's, whose variate is 1 for each of them.
    """

    counts: Rows
    sums: Rows
    squares: Float[Array, " person"]


def _lowered(target: Posterior) -> Lowered:
    likelihood = target.observation.likelihood
    assert isinstance(likelihood, TreeLikelihood)
    return likelihood.lowered


def _update_latent(
    target: Posterior, key: PRNGKeyArray, state: State, latent: Latent, data: TreeData
) -> Latent:
    parameters, logit = materialize_on_cpu(target.inputs(state.values, data))
    person, seen = data.schedule.person, data.seen
    rival = None if logit is None else logit[0, person] + seen.as_contaminant
    trials = person, seen.packed.category, seen.responses.rt
    return latent_draws.update(key, _lowered(target).layout, parameters, *trials, latent, rival)


def _link_values(target: Posterior, state: State, data: TreeData) -> Rows:
    links = LinkValues(target.structure, state.values, data.design)
    return links.stacked(*PARAMETERS, MOTOR_TIME, CONTAMINANTS)


def _statistics(
    target: Posterior, shape: tuple[int, ...], latent: Latent, data: TreeData
) -> Statistics:
    """For link values of this shape."""
    lowered, person, (size, people) = _lowered(target), data.schedule.person, shape
    process = jnp.asarray(lowered.edge_process)[:, latent.path]
    is_plus = jnp.asarray(lowered.edge_plus)[:, latent.path]
    time = jnp.asarray(lowered.layout.edge_time)[:, latent.path]
    response = jnp.asarray(lowered.category_response)[data.seen.packed.category]
    motor = materialize_on_cpu(data.seen.responses.rt - total(latent.times))
    row = jnp.vstack(
        [
            jnp.where(process != PAD, process, size),
            jnp.where(time != PAD, time + lowered.first_time, size),
            lowered.first_motor + response,
        ]
    )
    variates = jnp.vstack([is_plus, latent.times, motor])
    if target.observation.contaminants:
        stray = latent.path == PAD
        row = jnp.vstack([jnp.where(stray, size, row), jnp.full(len(person), lowered.rows)])
        variates = jnp.vstack([jnp.where(stray, 0, variates), stray])
        motor = jnp.where(stray, 0, motor)
    cell = materialize_on_cpu((row * people + person).astype(jnp.int32)).ravel()
    variates = materialize_on_cpu(variates).ravel()
    summands = jnp.stack([jnp.ones_like(variates), variates], 1)  # one pass counts and adds
    count, sums = jax.ops.segment_sum(summands, cell, size * people).T.reshape(2, size, people)
    return Statistics(count, sums, jax.ops.segment_sum(motor**2, person, people))


def _update_motor_sds(
    target: Posterior, key: PRNGKeyArray, state: State, statistics: Statistics, data: TreeData
) -> State:
    sd_key, omega_key = jax.random.split(key)
    ((log_sd, log_omega, _),), ((df, omega_shape, omega_rate, *_),) = state.laws, data.prior.laws
    motors = slice(_lowered(target).first_motor, _lowered(target).rows)
    mean = _link_values(target, state, data)[motors]
    count, sums = statistics.counts[motors], statistics.sums[motors]
    squares = statistics.squares + total(count * mean**2 - 2 * sums * mean)
    squares += df * jnp.exp(2 * log_omega)

    def log_conditional(log_sd: Array) -> Array:
        log_positive, _ = log_normal_cdfs(mean * jnp.exp(-log_sd))
        gaussian = (total(count) + df) * log_sd + squares * jnp.exp(-2 * log_sd) / 2
        return -gaussian - total(count * log_positive)

    log_sd = conditionals.newton_metropolis(sd_key, log_conditional, log_sd)
    shape = omega_shape + len(log_sd) * df / 2
    rate = omega_rate + df / 2 * jnp.exp(-2 * log_sd).sum()
    log_omega = jnp.log(gamma(omega_key, shape) / rate) / 2
    return state._replace(laws=(PersonValues(log_sd, log_omega[None]),))


def _weights(structure: Structure, design: Design) -> list[Float[Array, "row person"]]:
    """Of each coefficient, on its parameter's rows."""
    ones = as_input(np.ones((1, 1, structure.people.members)))
    pairs = zip(structure.estimated, design.weights, strict=True)
    return [
        weight
        for placed, weights in pairs
        if placed.law is None
        for weight in (ones if weights is None else weights.person)
    ]


@dataclass(frozen=True)
class Gibbs:
    """A `Sampler`, with nothing to tune."""

    cells: tuple[tuple[int, ...], ...]
    """Those of its parameter's rows that each coefficient bears on,"""
    first_rows: tuple[int, ...]
    """and where its parameter's rows begin."""

    @classmethod
    def of(cls, structure: Structure, design: Design) -> "Gibbs":
        weights, owners = _weights(structure, design), structure.owners[: structure.coefficients]
        cells = [tuple(np.flatnonzero(np.abs(w).max(1) > 1e-9).tolist()) for w in weights]
        counts = {owner: len(weight) for owner, weight in zip(owners, weights, strict=True)}
        first = dict(zip(counts, accumulate(counts.values(), initial=0), strict=False))
        return cls(tuple(cells), tuple(first[owner] for owner in owners))

    def _complete_likelihood(
        self, target: Posterior, statistics: Statistics, state: State, data: TreeData
    ) -> Factorised:
        lowered, (motor_sds,) = _lowered(target), state.laws
        sd = jnp.exp(motor_sds.person)

        def terms(row: Int[Array, "..."], x: Float[Array, "... person"]) -> Array:
            count, sums, row = statistics.counts[row], statistics.sums[row], row[..., None]
            is_probit = row < lowered.first_time
            log_positive, log_negative = log_normal_cdfs(jnp.where(is_probit, x, x / sd))
            outcomes = sums * log_positive + (count - sums) * log_negative
            motor = (sums * x - count * x * x / 2) / sd**2 - count * log_positive
            timed = jnp.where(row < lowered.first_motor, count * x - sums * jnp.exp(x), motor)
            if target.observation.contaminants:
                timed = jnp.where(row < lowered.rows, timed, sums * x - count * jax.nn.softplus(x))
            return jnp.where(is_probit, outcomes, timed)

        pairs = zip(self.first_rows, self.cells, strict=True)
        support = padded([[first + cell for cell in cells] for first, cells in pairs])
        weights = zip(_weights(target.structure, data.design), self.cells, strict=True)
        columns = [
            jnp.pad(weight[np.array(cells)], ((0, len(support) - len(cells)), (0, 0)))
            for weight, cells in weights
        ]
        return Factorised(terms, support, jnp.stack(columns, 1))

    def sweep(
        self, target: Posterior, key: PRNGKeyArray, state: State, latent: Latent, data: TreeData
    ) -> tuple[State, Latent]:
        """Two overrelaxed blocks would undo each other, so the latent data are drawn between."""
        keys = iter(jax.random.split(key, 6))
        structure, prior, membership = target.structure, data.prior, data.design.membership

        def completed(state: State, latent: Latent) -> tuple[Latent, Rows, Statistics, Factorised]:
            latent = materialize_on_cpu(_update_latent(target, next(keys), state, latent, data))
            values = _link_values(target, state, data)
            statistics = _statistics(target, values.shape, latent, data)
            complete = self._complete_likelihood(target, statistics, state, data)
            return latent, values, statistics, complete

        latent, values, _, complete = completed(state, latent)
        state = conditionals.update_people(structure, next(keys), complete, state, values)
        state = conditionals.given_effects(structure, next(keys), prior, membership, state)
        latent, values, statistics, complete = completed(state, latent)
        state = conditionals.carry_people(
            structure, next(keys), complete, prior, membership, state, values
        )
        return _update_motor_sds(target, next(keys), state, statistics, data), latent

    def __call__(
        self,
        target: Posterior,
        key: PRNGKeyArray,
        chain: Chain,
        tuning: Tuning,
        thin: Int[Array, ""],
        adapt: Scalar,
        data: TreeData,
    ) -> Advanced:
        start_key, key = jax.random.split(key)
        state, sweeps = target.state(chain.position, data), thin * SWEEPS
        if chain.latent:
            latent = Latent(*chain.latent)
        else:
            layout = _lowered(target).layout
            path = jnp.asarray(layout.category_paths[0])[data.seen.packed.category]

            def settle(i: Array, old: Latent) -> Latent:
                return _update_latent(target, jax.random.fold_in(start_key, i), state, old, data)

            first = Latent(path, jnp.zeros((layout.depth, len(path))))
            latent = jax.lax.fori_loop(0, _SETTLING, settle, first)

        def draw(
            carry: tuple[State, Latent], key: PRNGKeyArray
        ) -> tuple[tuple[State, Latent], Array]:
            def once_more(i: Array, old: tuple[State, Latent]) -> tuple[State, Latent]:
                return self.sweep(target, jax.random.fold_in(key, i), *old, data)

            with jax.named_scope("sweeps"):
                state, latent = jax.lax.fori_loop(0, sweeps, once_more, carry)
            return (state, latent), target.position(state, data)

        (_, latent), positions = jax.lax.scan(draw, (state, latent), jax.random.split(key, CHUNK))
        chain = Chain(positions[-1], jnp.float64(-jnp.inf), tuple(latent))
        return Advanced.always_moving(target, chain, positions, sweeps, tuning.step_size)
