from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import rtmpt_jax as rtmpt
from rtmpt_jax.analysis.order_verdict import Verdict
from rtmpt_jax.integration.modes import Integrals
from rtmpt_jax.models import bound
from rtmpt_jax.parameters.settings import PriorSettings
from rtmpt_jax.results.evaluator import evaluator_for
from rtmpt_jax.samplers.evidence import Evidence
from tests.cases import SMALL

pytestmark = pytest.mark.usefixtures("unoptimised")
YES, TRIALS = np.array([3, 5, 6, 7, 8]), 10
PRIORS = {"probit_sd": 0.8, "scale_mean": 0, "scale_sd": 0.5, "extra_df": 3}


def counts_fit(probit_mean, seed=1):
    table = pd.DataFrame({"yes": YES, "no": TRIALS - YES})
    priors = PRIORS | {"probit_mean": probit_mean}
    return rtmpt.fit(SMALL, table, times=False, priors=priors, seed=seed, progress=False)


def by_brute_force(probit_mean):
    """The log evidence of all people, and then of all but each. The error is under 0.005."""
    rng, count = np.random.default_rng(0), 100_000
    mean = rng.normal(probit_mean, 0.8, count)
    sd = np.abs(rng.normal(0, 0.5, count)) / np.sqrt(rng.chisquare(4, count))
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    p = special.ndtr(mean[:, None] + sd[:, None] * nodes)
    people = np.array([p**yes * (1 - p) ** (TRIALS - yes) @ weights for yes in YES]) / weights.sum()
    others = [np.delete(people, person, 0).prod(0).mean() for person in range(len(YES))]
    return np.log(people.prod(0).mean()), np.log(others)


@pytest.fixture(scope="module")
def tiny():
    return counts_fit(0)


def test_evidence_and_people_left_out_against_brute_force(tiny):
    everyone, others = by_brute_force(0)
    fits = [tiny, *(counts_fit(0, seed) for seed in range(2, 11))]
    estimates, errors = np.transpose([rtmpt.evidence(fit) for fit in fits])
    assert abs(estimates.mean() - everyone) < 4 * np.hypot(errors.mean() / np.sqrt(10), 0.005)
    assert estimates.std() < 2 * errors.mean() < 0.1
    left_out = [rtmpt.leave_one_person_out(fit)["loo"] for fit in fits]
    errors = np.hypot(stats.sem(left_out), 0.01)
    assert (np.abs(np.mean(left_out, 0) + 2 * (everyone - others)) < 4 * errors).all()
    assert errors.max() < 0.15


def test_bayes_factors_and_probabilities(tiny):
    table = rtmpt.compare({"far": counts_fit(-1.5), "near": tiny}, evidence=True, by_person=True)
    near, far = table.query("criterion == 'evidence'").itertuples()
    exact = by_brute_force(0)[0] - by_brute_force(-1.5)[0]
    assert (near.model, near.bayes_factor) == ("near", 1)
    assert abs(np.log(far.bayes_factor) - exact) < 2 * far.difference_se < 0.3
    assert near.probability == pytest.approx(far.bayes_factor / (1 + far.bayes_factor))
    assert table.query("criterion == 'loo_person'")["model"].tolist() == ["near", "far"]


def test_modes_are_weighed_by_their_integrals_and_summed(tiny):
    """Two copies of one mode, which annealing had weighed badly."""
    (mode,) = tiny.draws.modes
    misweighed = [mode._replace(evidence=Evidence(x, 2.0)) for x in (3.0, 0.0)]
    draws = tiny.draws._replace(modes=misweighed)
    with evaluator_for(tiny.bound) as evaluator:
        integrals = Integrals(tiny.bound, evaluator, draws, 1)
        first, second = (mode.evidence for mode in integrals.reweighed().modes)
        total = integrals.total(0.2)
    assert 0 <= first.estimate - second.estimate < 4 * np.hypot(first.error, second.error) < 0.3
    assert abs(total.estimate - by_brute_force(0)[0] - np.log(2)) < 4 * np.hypot(total.error, 0.01)


def test_what_cannot_be_trusted_is_refused(tiny, monkeypatch):
    stuck = tiny.draws._replace(outcome=tiny.draws.outcome._replace(stuck=True))
    with pytest.raises(rtmpt.InputError, match="fit 2: The fit is too far from converged"):
        rtmpt.compare(tiny, replace(tiny, draws=stuck), evidence=True)
    monkeypatch.setattr(bound, "MOST_SHARED", 2)
    with pytest.raises(rtmpt.InputError, match="share 3 parameters, item effects included"):
        rtmpt.evidence(tiny)


def test_a_stated_limit_of_the_shifts_counts_in_a_regressions_evidence(regression):
    """It lies above every ceiling, so the posterior is the same under either limit."""

    def with_limit(seconds):
        priors = PriorSettings.of(regression.bound.priors.declared, {"shift_high": seconds})
        return replace(regression, bound=replace(regression.bound, priors=priors))

    (one, error), (two, _) = rtmpt.evidence(with_limit(1)), rtmpt.evidence(with_limit(2))
    assert one - two == pytest.approx(12 * np.log(2))
    assert error < 0.5
    with pytest.raises(rtmpt.InputError, match=r"fastest time.*state the prior setting shift_high"):
        rtmpt.compare(regression, with_limit(1), by_person=True)


def verdict(*kinds, rare=""):
    rows = [
        {
            "kind": f"kind {number}",
            "order": order,
            "log_evidence": value,
            "rare": rare if order == "a" else "",
        }
        for number, values in enumerate(kinds, 1)
        for order, value in zip("ab", values, strict=True)
    ]
    others = {"converged": True, "problem": "Why.", "loo_person_difference": np.nan}
    return Verdict(pd.DataFrame(rows).assign(log_evidence_error=0.1, **others))


@pytest.mark.parametrize(
    ("kinds", "rare", "winner", "words"),
    [
        ([(9, 0), (7, 1)], "", "a", "at least 400 under every kind of time that fits"),
        ([(9, 0), (7, 6)], "", None, "do not decide"),
        ([(2.4, 0)], "", None, "no clear lead, with a Bayes factor of 11"),
        ([(9, 0), (1, 7)], "", None, "do not decide"),
        ([(0, 50), (20, 0)], "", "b", "does not win under kind 2, which the data reject"),
        ([(50, 0), (20, 0)], "", "a", "wins under the others too"),
        ([(9, 0)], "A almost never occurs", None, "owes its lead"),
        ([(0, 9)], "A almost never occurs", "b", "No other kind was tried"),
        ([(9, 0), (np.nan, 0)], "", None, "'a' has no evidence. Why."),
    ],
)
def test_an_order_is_named_only_if_it_holds(kinds, rare, winner, words):
    found = verdict(*kinds, rare=rare)
    assert found.winner == winner
    assert words in " ".join(found.paragraphs())


def test_modes_that_mirror_each_other_get_equal_weights():
    """The two processes could swap names."""
    model = rtmpt.Model.from_text(
        "t ; both ; a*b\nt ; one ; a*(1-b) + (1-a)*b\nt ; none ; (1-a)*(1-b)"
    )
    counts = pd.DataFrame(np.random.default_rng(0).multinomial(200, [0.17, 0.71, 0.12], 6))
    table = counts.set_axis(["both", "one", "none"], axis=1)
    fit = rtmpt.fit(model, table, times=False, priors=PRIORS, progress=False)
    first, second = (mode.evidence for mode in fit.draws.modes)
    ratio = first.relative_to(second)
    assert 0 <= ratio.estimate < 4 * ratio.error < 0.8
    total = rtmpt.evidence(fit, seed=2)
    assert abs(total.estimate - first.estimate - np.log(2)) < 4 * np.hypot(total.error, first.error)
