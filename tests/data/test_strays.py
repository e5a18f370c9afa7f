import numpy as np
import pandas as pd
import pytest

from rtmpt_jax.data.strays import strays


def plain(seed, people=25, trials=100):
    """Shifted Weibull times in seconds, with a rate for each person and each trial."""
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(people), trials)
    log_rate = rng.normal(2, 0.45, people)[person] + rng.normal(0, 0.4, len(person))
    beyond = (rng.exponential(size=len(person)) / np.exp(log_rate)) ** (1 / 1.75)
    return pd.DataFrame({"person": person, "rt": rng.normal(0.4, 0.05, people)[person] + beyond})


@pytest.mark.parametrize("clock", [0.001, 1 / 60, 0.05])
def test_plain_times_seldom_raise_an_alarm(clock):
    tables = (plain(seed, 10, 300) for seed in range(40))
    alarms = [strays(t.assign(rt=clock * (t["rt"] // clock)), edge=True).any() for t in tables]
    assert sum(alarms) <= 6


@pytest.mark.parametrize(
    ("count", "low", "high"), [(25, 0.1, 0.25), (25, 1.5, 3), (1, 0.1, 0.1), (1, 30, 30)]
)
def test_junk_is_found(count, low, high):
    for seed in range(5):
        table, rng = plain(seed), np.random.default_rng(seed)
        rows = rng.permutation(len(table))[:count]
        table.loc[rows, "rt"] = rng.uniform(low, high, count)
        assert strays(table, edge=True)[rows].any()


def test_junk_is_found_among_few_trials():
    table = plain(0, 20, 10)
    table.loc[3, "rt"] = 8
    assert strays(table, edge=True)[3]


def test_few_trials_ties_and_time_outs():
    table = pd.DataFrame({"person": list("aaabbbbc"), "rt": [1, 1, 1, 0.5, 0.6, np.inf, 30, 2]})
    assert np.flatnonzero(strays(table, edge=False)).tolist() == [6]
