"""Jumps found from rough approximations, for a person whose two modes are known exactly."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from rtmpt_jax.devices.calls import run
from rtmpt_jax.devices.choice import open_cores
from rtmpt_jax.hierarchy.covariance import Covariance
from rtmpt_jax.samplers import jumps
from rtmpt_jax.samplers.chain import Chunk
from rtmpt_jax.samplers.crossings import unsettled
from rtmpt_jax.samplers.disagreements import find_jumps
from rtmpt_jax.samplers.engine import Engine
from rtmpt_jax.samplers.explorers import Explorer
from rtmpt_jax.target import Jumping
from tests.cases import jumped
from tests.toys import Given

PEOPLE, SPLIT = 9, 4
PRIOR = np.array([[1, 0.95], [0.95, 1]])
# The data bear on the first parameter, and the prior ties the second to it.
CENTRES, SDS = np.array([[-1.0, 0], [1.2, 0]]), np.array([[0.1, 3], [0.25, 3]])


@dataclass(frozen=True)
class OneSplitPerson(Jumping):
    def log_likelihood(self, people):
        modes = jax.scipy.stats.norm.logpdf(people[:, SPLIT], CENTRES, SDS).sum(1)
        rest = jnp.delete(people[0] - np.linspace(-1, 1, PEOPLE), SPLIT)
        return jnp.logaddexp(*modes) - 50 * rest @ rest

    def log_density(self, position, data):
        people = self.people(position, data)
        return self.log_likelihood(people) - (people * (np.linalg.inv(PRIOR) @ people)).sum() / 2

    def people(self, position, data):
        return position.reshape(2, PEOPLE)

    def people_gradient(self, people, position, data):
        return jax.grad(self.log_likelihood)(people)

    def person_prior(self, position, person, data):
        return jnp.zeros(2), jnp.linalg.inv(PRIOR)

    def move_person(self, key, position, person, change, data):
        return self.people(position, data).at[:, person].add(change).ravel(), 0.0


def draws_in(mode, count, rng):
    covariance = np.linalg.inv(np.linalg.inv(PRIOR) + np.diag(SDS[mode] ** -2))
    mean = covariance @ (CENTRES[mode] / SDS[mode] ** 2)
    people = np.linspace(-1, 1, PEOPLE) + rng.normal(size=(count, 2, PEOPLE)) * [[0.1], [0.3]]
    people[..., SPLIT] = rng.multivariate_normal(mean, covariance, count)
    return people.reshape(count, -1)


def test_jumps_are_taken_often_and_weigh_the_modes():
    target, rng, offers = OneSplitPerson(), np.random.default_rng(0), 8000
    rough = [draws_in(mode, 50, rng) for mode in (0, 1)]
    for history in rough:  # off centre and far too wide, as the search's approximations can be
        history[:, SPLIT] += rng.normal(0.3, 0.3, 50)

    def crosses(key, position, found):
        moved = jumped(target, key, position, found, None)
        return moved[SPLIT] * position[SPLIT] < 0

    explorers = [Explorer(None, [Chunk(np.array(rough), None)], i, 0.1, None, None) for i in (0, 1)]
    with open_cores() as cpu:
        found = run(cpu, find_jumps(Engine(target, Given(), None, (1,)), explorers, 1.5))
        assert found.person[: found.used].tolist() == [SPLIT]
        always = jumps.Jumps(len(found.person), *(x[0 * found.person] for x in found[1:]))
        keys = jax.random.split(jax.random.key(0), offers)
        offer = jax.jit(jax.vmap(crosses, (0, 0, None)))
        taken = np.array([offer(keys, draws_in(m, offers, rng), always).mean() for m in (0, 1)])

    mass = [
        stats.multivariate_normal(cov=PRIOR + np.diag(sd**2)).pdf(centre)
        for centre, sd in zip(CENTRES, SDS, strict=True)
    ]
    error = np.sqrt(((1 - taken) / taken).sum() / offers)
    assert abs(np.log(taken[0] / taken[1] * mass[0] / mass[1])) < 4 * error
    assert taken.max() > 0.8


def test_a_run_does_not_pass_before_two_heavy_modes_are_weighed():
    rng, engine = np.random.default_rng(0), Engine(OneSplitPerson(), Given(), None, (1,))
    first, second = (draws_in(mode, 200, rng).reshape(4, 50, -1) for mode in (0, 1))
    approximations = [Chunk(np.array([first[0], second[0]]), None)]
    explorers = [Explorer(None, approximations, i, 0.1, None, None) for i in (0, 1)]
    apart, mixed = (
        np.r_[first[:2], second[:2]],
        np.where(rng.random((4, 50, 1)) < 0.5, first, second),
    )
    with open_cores() as cpu:
        found = run(cpu, find_jumps(engine, explorers, 1.5))
        far = found._replace(centre=found.centre + np.array([[0, 0], [0.9, 0]]))  # it holds no mass
        for table, draws, expected in [
            (found, first, [0]),
            (found, apart, [0]),
            (found, mixed, []),
            (far, first, []),
        ]:
            chunks = [Chunk(draws, None)]
            assert run(cpu, unsettled(engine, table, chunks, 400, young=True)) == expected


@pytest.mark.usefixtures("float64")
def test_a_newcomers_precision_is_that_of_their_t_distribution():
    rng, covariance = np.random.default_rng(0), Covariance((3, 2))
    prior = covariance.prior(np.ones(5), np.ones(5), 1.0)
    xi, others, own = rng.uniform(0.5, 2, 5), rng.normal(size=(5, 6)), rng.normal(size=5)
    without, with_own = (np.c_[others, x] for x in (0 * own, own))
    shape = np.linalg.inv(covariance.newcomer_precision(prior, xi, without))
    expected = 0
    for block in (slice(3), slice(3, 5)):
        t = stats.multivariate_t(shape=shape[block, block], df=8)
        expected += t.logpdf(own[block]) - t.logpdf(0 * own[block])
    before, after = (covariance.log_marginal(prior, xi, x) for x in (without, with_own))
    assert after - before == pytest.approx(expected)
