"""The likelihood under formulas, contaminants and deadlines, against plain sums over paths."""

import re
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rtmpt_jax as rtmpt
from rtmpt_jax.devices.calls import once
from rtmpt_jax.devices.choice import open_cores
from rtmpt_jax.likelihoods.tree import arrangement
from rtmpt_jax.likelihoods.tree.expected import Tally, expected_counts
from rtmpt_jax.models.bound import observed_data
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.samplers.engine import key_for
from rtmpt_jax.studies.spec import read_spec
from tests.cases import AWKWARD, EXPERIMENTS, SMALL, SMALL_TRUTH, planned

pytestmark = pytest.mark.usefixtures("unoptimised")
PLAN = [
    {"tree": tree, "x": x, "item": item, "limit": 650 + 100 * item, "repeats": 3}
    for item, x in enumerate([0.0, 1.0, 3.0])
    for tree in AWKWARD.trees
]
TRUTH = rtmpt.Truth(
    {"d": 0.4, "g": 0.6, "d-": 90, "g+": 150, "motor[left]": 400, "motor[right]": 450}
    | {"g+: x": 0.2, "contaminants": 0.1},
    sds={"*": 0.3, "motor[left]": 30, "motor[right]": 30},
    item_sds=0.4,
    max_motor_sd=80,
)
RICH = {"formulas": ["g+ ~ x", "g ~ 1 + (1 | item)"], "contaminants": True, "deadline": "limit"}


def evaluate(target, key, population, data):
    parameters = target.draw(key, population, data)
    summed = target.observation.summed(
        target.inputs(parameters, data), target.without_trials(data), exact=True
    )
    return target.report(parameters, data), target.pointwise(parameters, data), summed


def by_hand(row, reported, bound):
    """One trial's log-likelihood and probability of being a contaminant."""
    at = bound.estimands.dataset({k: v[None, None] for k, v in reported.items()}).squeeze(
        ["chain", "draw"]
    )
    own = at.sel(person=row.person)
    d, g = own["person_probability"].to_numpy()
    g = stats.norm.cdf(stats.norm.ppf(g) + own["item_effect"].sel(item=row.item).item())
    slower = np.exp(at["coefficient"].sel(term="g+: x").item() * row.x)
    means = {"g+": own["person_time_plus"].sel(person_time_plus_name="g[x=0]").item() * slower}
    means["d-"] = means["g-"] = own["person_time_minus"].sel(process="d").item()
    rate, junk = own["person_contaminants"].item(), stats.lognorm(2)

    def summed(function, rt, category=None):
        total = 0
        for path in AWKWARD.paths:
            if path.tree == row.tree and category in (None, path.category):
                chances = [{"d": d, "g": g}[e.process] for e in path.edges]
                chance = np.prod(
                    [p if e.plus else 1 - p for p, e in zip(chances, path.edges, strict=True)]
                )
                rates = [1000 / means[e.time] if e.time in means else np.inf for e in path.edges]
                motor = own["person_motor_time"].sel(response=AWKWARD.response_of[path[:2]]).item()
                padded = np.append(rates, [np.inf] * (3 - len(rates)))
                value = function(rt, padded, motor / 1000, own["person_motor_sd"].item() / 1000)
                total += path.constant * chance * np.exp(value)
        return (1 - rate) * total

    late_junk = rate * junk.sf(row.deadline)
    late = summed(rtmpt.path_log_survival, row.deadline) + late_junk
    if row.rt == np.inf:
        return np.log(late), late_junk / late
    if np.isnan(row.rt):
        task = summed(rtmpt.path_log_cdf, row.deadline, row.category)
        other = rate * junk.cdf(row.deadline) / 2
        if bound.timeouts == "untimed" and row.category == "y":
            task, other = task + late - late_junk, other + late_junk
    else:
        task, other = (
            summed(rtmpt.path_log_density, row.rt, row.category),
            rate * junk.pdf(row.rt) / 2,
        )
    seen = 1 - late if bound.timeouts == "unrecorded" else 1
    return np.log((task + other) / seen), other / (task + other)


def many_replicates(target, key, population, data, grid):
    parameters = target.draw(key, population, data)
    copies = jax.lax.map(
        lambda k: target.replicate(k, parameters, data), jax.random.split(key, 1000)
    )
    trials = data.schedule.occasions.trials
    tally = Tally(np.arange(len(trials)), np.zeros(len(trials), int), trials, np.zeros(1))
    inputs = target.inputs(parameters, data)
    return copies, expected_counts(target.observation, inputs, data, grid, tally)[0]


def slopes(target, key, data):
    position = target.start(key, data) + 0.1 * jax.random.normal(key, (target.dimensions.size,))
    steps = 1e-5 * jax.numpy.eye(len(position))
    values = jax.lax.map(
        lambda s: target.log_density(position + s, data), jax.numpy.vstack([steps, -steps])
    )
    return target.approximate_gradient(position, data), (
        values[: len(steps)] - values[len(steps) :]
    ) / 2e-5


@pytest.mark.parametrize(
    ("timeouts", "most_copies", "untimed"),
    [("recorded", 0, "pair/y"), ("unrecorded", 200, None), ("untimed", 200, "y")],
)
def test_items_covariates_contaminants_and_deadlines_together(
    timeouts, most_copies, untimed, monkeypatch
):
    monkeypatch.setattr(arrangement, "_MOST_COPIES", most_copies)
    options = RICH | {"timeouts": timeouts, "untimed": untimed}
    table = rtmpt.simulate(AWKWARD, TRUTH, people=3, plan=PLAN, **options)
    assert table["category"].isna().any() == (timeouts == "recorded")
    if untimed:
        table["rt"] = table["rt"].mask(table.index % 7 == 0)
        options["untimed"] = [untimed, "missing(rt)"]
    bound = BoundTree.read(AWKWARD, table.sample(frac=1, random_state=0), **options)
    assert bound.likelihood.per_trial == (most_copies == 0)
    target, population, grid = bound.target, bound.population(TRUTH), np.array([0.5, 0.7, 1e6])
    with open_cores() as device:
        data = observed_data(bound, device)
        reported, pointwise, summed = once(device, evaluate, target, key_for(1), population, data)
        (category, rt), counts = once(
            device, many_replicates, target, key_for(1), population, data, grid
        )
        if timeouts != "unrecorded":
            gradient, differences = once(device, slopes, target, key_for(1), data)
            np.testing.assert_allclose(gradient, differences, rtol=0.01, atol=0.02)
    rows = bound.trials.table.iloc[bound.order].itertuples()
    expected = np.array([by_hand(row, reported, bound) for row in rows])
    np.testing.assert_allclose(np.transpose(pointwise), expected, atol=1e-8, rtol=0)
    assert summed == pytest.approx(expected[:, 0].sum(), abs=1e-7)
    simulated = (
        (category[..., None] == np.arange(4))[..., None] & (rt[..., None, None] < grid)
    ).sum(1)
    simulated[..., -1] += ((category[..., None] == np.arange(4)) & np.isnan(rt)[..., None]).sum(1)
    error = simulated.std(0) / np.sqrt(len(simulated))
    by_source = np.eye(4)[:, bound.likelihood.lowered.category_source] @ counts.sum(1)
    is_close = np.abs(simulated.mean(0) - by_source) < 4 * error
    assert (is_close[:, -1] if untimed else is_close).all()
    if untimed:
        unseen = bound.untimed.category[category] | bound.untimed.trial
        np.testing.assert_array_equal(np.isnan(rt), unseen & ~np.isinf(rt))


def with_people(parameters, people):
    """With means of 0, these are the people's coefficients and then their log motor SDs."""
    law = parameters.laws[0]._replace(person=people[-1])
    return parameters._replace(mean=0 * parameters.mean, effects=(people[:-1],), laws=(law,))


def peoples_slopes(target, key, population, data):
    true = target.draw_state(key, population, data)
    data = target.observe(data, target.replicate(key, true.values, data))
    position = target.start(key, data)
    expected = true.mean @ data.design.membership
    people = jax.numpy.vstack([expected + true.people.values, true.laws[0].person])

    def total(people):
        return target.person_log_likelihood(with_people(true.values, people), data).sum()

    steps = 1e-6 * np.eye(people.size).reshape(-1, *people.shape)
    up, down = jax.lax.map(total, people + np.vstack([steps, -steps])).reshape(2, *people.shape)
    return target.people_gradient(people, position, data), (up - down) / 2e-6


def test_the_gradient_on_people_is_the_likelihoods_slope():
    bound = planned(SMALL, {"a": 1, "b": 1}, trials=8)
    arguments = key_for(1), bound.population(SMALL_TRUTH), bound.data
    with open_cores() as device:
        gradient, differences = once(device, peoples_slopes, bound.target, *arguments)
    np.testing.assert_allclose(gradient, differences, rtol=0.01, atol=0.01)


def pointwise_at(target, person, motor_sd, data):
    people = jax.numpy.vstack([person, jax.numpy.log(motor_sd)])
    parameters = with_people(target.draw(key_for(1), None, data), people)
    return target.pointwise(parameters, data).log_likelihood


def test_formulas_equal_the_fifteen_trees_copied_by_hand():
    copied = read_spec(EXPERIMENTS / "recovery.toml").conditions[0].source.model
    truth = rtmpt.Truth(dict.fromkeys(copied.free_probabilities, 0.5) | {"*": 200})
    table = rtmpt.simulate(copied, truth, people=21, trials=24)
    kind, rate = table["tree"].str[:-1], "r" + table["tree"].str[-1]
    two_trees = table.assign(
        tree=np.where(kind == "new", "lure", "target"),
        category=np.where(
            table["category"] == "old",
            np.where(kind == "new", "fa", "hit"),
            np.where(kind == "new", "cr", "miss"),
        ),
        strength=kind.mask(kind == "new"),
        base_rate=rate,
    )
    formulas = [f"do{s} ~ 0 + strength + (0 + strength | person)" for s in ("", "-", "+")]
    formulas += [f"g{s} ~ 0 + base_rate + (0 + base_rate | person)" for s in ("", "-", "+")]
    model = rtmpt.Model.builtin("default_interventionist")
    problems = (
        BoundTree.read(copied, table),
        BoundTree.read(model, two_trees, formulas=formulas),
    )
    assert problems[0].likelihood.packing == problems[1].likelihood.packing

    def copied_name(name):
        name = re.sub(r"do(.?): strength\[(.).*", r"d\2\1", name)
        return re.sub(r"g(.?): base_rate\[r(.)\]", r"g\2\1", name)

    rng, results = np.random.default_rng(0), []
    values = {
        n: rng.normal(0.5 if "motor" in n else 2 * (n[-1] in "+-"), 0.1, 21)
        for n in copied.parameters
    }
    for bound in problems:
        person = np.array(
            [values[copied_name(n)] for n in bound.estimands.coordinates["parameter"]]
        )
        with open_cores() as device:
            data = observed_data(bound, device)
            found = once(device, pointwise_at, bound.target, person, np.full(21, 0.06), data)
        results.append(found[np.argsort(bound.order)])
    np.testing.assert_allclose(*results, atol=1e-10, rtol=0)
    assert abs(results[0].sum() - results[1].sum()) < 1e-8


def test_a_positive_coefficient_on_a_time_means_slower():
    model = rtmpt.Model.from_text("t ; yes ; d\nt ; no ; (1-d)").restrict("d+ = d-")
    plan = pd.DataFrame(
        {"person": [1, 1, 2, 2], "age": [20, 20, 70, 70], "x": [0, 1] * 2, "repeats": 2000}
    )
    means = {"d": 0.5, "d+[x=0]": 100, "d+: x": np.log(2), "motor[all]": 500, "motor[all]: age": 2}
    truth = rtmpt.Truth(means, motor_sd=30, max_motor_sd=40)
    table = rtmpt.simulate(model, truth, plan=plan, formulas=["d+ ~ x", "motor ~ age"])
    cells = table.groupby(["age", "x"])["rt"]
    assert (np.abs(cells.mean() - [550, 650, 650, 750]) < 4 * cells.sem()).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formulas": "h ~ x"}, "not for an estimated parameter"),
        ({"formulas": ["d- ~ x", "g- ~ x"]}, "two formulas for d-"),
        ({"formulas": "g ~ x + (1 + x || person)"}, "single bar"),
        ({"formulas": "g ~ 1 + (1 + x | person)"}, "outside the brackets"),
        ({"formulas": "d ~ tree"}, "cannot identify the term tree"),
        ({"formulas": "g ~ group"}, "term group .* within group a"),
        ({"formulas": "g ~ gaps"}, "gaps is missing in rows"),
        ({"times": False, "contaminants": True}, "need the times"),
    ],
)
def test_errors_name_the_term(options, message):
    plan = [row | {"gaps": row["x"] if row["tree"] == "pair" else None} for row in PLAN]
    planned(AWKWARD, plan=plan, formulas="d ~ gaps")  # only the pairs use d
    with pytest.raises(rtmpt.InputError, match=message):
        planned(AWKWARD, {"a": 2, "b": 2}, plan=plan, **options)


def test_gibbs_says_what_it_cannot_fit():
    assert planned(AWKWARD, plan=PLAN, formulas="g ~ x").sampler("gibbs")
    with pytest.raises(rtmpt.InputError, match=r"cannot fit item effects.*hmc"):
        planned(AWKWARD, plan=PLAN, formulas="g ~ 1 + (1 | item)").sampler("gibbs")


def test_the_gradient_holds_where_two_processes_take_almost_no_time():
    """Their terms cancel in float32."""
    bound = planned(rtmpt.Model.from_text("a\n(1-a)*b\n(1-a)*(1-b)"), trials=80)
    means = {"a": 0.4, "b": 0.5, "a+": 70, "b+": 60, "a-": 0.2, "b-": 0.2, "motor[all]": 450}
    arguments = key_for(1), bound.population(rtmpt.Truth(means, max_motor_sd=60)), bound.data
    with open_cores() as device:
        gradient, differences = once(device, peoples_slopes, bound.target, *arguments)
    np.testing.assert_allclose(gradient[2:6], differences[2:6], atol=0.5)


def test_formulas_for_the_motor_sd_and_the_contaminants_keep_the_quadrature():
    formulas = ["motor_sd ~ f", "contaminants ~ f", "d ~ 1 + (1 | lab)"]
    truth = replace(
        SMALL_TRUTH,
        means={"d": 0.6, "d+": 80, "d-": 200, "motor[all]": 450}
        | {"motor_sd[a]": 30, "motor_sd[b]": 60, "contaminants[a]": 0.02, "contaminants[b]": 0.2},
        item_sds=0.5,
    )
    plan = pd.DataFrame({"person": np.repeat([1, 2, 3], 2), "f": ["a", "b"] * 3, "repeats": 80})
    plan["lab"] = plan["person"] // 2
    table = rtmpt.simulate(SMALL, truth, plan=plan, formulas=formulas)
    bound = BoundTree.read(SMALL, table, formulas=formulas)
    assert (bound.likelihood.units, bound.likelihood.packing.nodes > 0) == (6, True)
    with open_cores() as device:
        data = observed_data(bound, device)
        reported, found, _ = once(
            device, evaluate, bound.target, key_for(1), bound.population(truth), data
        )
        np.testing.assert_allclose(
            *once(device, slopes, bound.target.careful, key_for(1), data), rtol=0.01, atol=0.02
        )
    np.testing.assert_allclose(reported["motor_sd"].ravel(), [30, 60])
    rows = bound.trials.table.iloc[bound.order]
    person, is_b = rows["person"].astype(int).to_numpy() - 1, (rows["f"] == "b").to_numpy(int)
    yes, rt = (rows["category"] == "yes").to_numpy(), rows["rt"].to_numpy()
    d, plus, minus, motor = (
        reported[f"person_{name}"][0, person]
        for name in ("probability", "time_plus", "time_minus", "motor_time")
    )
    sd, rate = (reported[f"person_{name}"][is_b, person] for name in ("motor_sd", "contaminants"))
    task = np.where(yes, d, 1 - d) * stats.exponnorm.pdf(
        rt, np.where(yes, plus, minus) / sd, motor / 1000, sd / 1000
    )
    expected = np.log((1 - rate) * task + rate * stats.lognorm(2).pdf(rt) / 2)
    np.testing.assert_allclose(found.log_likelihood, expected, atol=1e-6)
