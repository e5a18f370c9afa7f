import numpy as np

from rtmpt_jax.samplers.disagreements import MOST_JUMPS, WorkingPrior, as_jumps, disagreements


def approximations(histories=6, block=3, persons=9):
    means = 0.05 * np.random.default_rng(0).normal(size=(histories, block, persons))
    return np.stack([means, np.full_like(means, 0.2)], axis=1)


def between(seen, known=None, urgent=False):
    return as_jumps(disagreements(seen, 1.5), WorkingPrior(np.zeros(3), np.ones(3)), known, urgent)


def test_one_jump_links_the_two_views_of_a_person():
    seen = approximations()
    assert between(seen).used == 0
    seen[4:, :, 1, 7] = [3, 0.8]
    jumps = between(seen)
    assert (jumps.used, jumps.person[0]) == (1, 7)
    assert jumps.centre[0, :, 1].tolist() == [seen[0, 0, 1, 7], 3]
    assert between(approximations(), jumps).person[0] == 7


def test_a_difference_in_everyone_is_the_populations():
    seen = approximations()
    seen[4:, 0, 1] += 3
    assert between(seen).used == 0


def test_the_widest_gaps_are_kept():
    seen = approximations(persons=60)
    seen[4:, 0, 1, :20] = 2 + np.arange(20)
    assert between(seen).person.tolist() == list(range(19, 19 - MOST_JUMPS, -1))


def test_urgent_jumps_are_offered_most_and_known_ones_stay():
    old, seen = approximations(), approximations()
    old[4:, 0, 1, 5], seen[4:, 0, 1, 7], seen[4:, 0, 1, 2] = 3, 3, 1
    jumps = between(seen, between(old), urgent=True)
    assert np.bincount(jumps.person[: jumps.used]).tolist() == [0, 0, 1, 0, 0, 1, 0, 12]
