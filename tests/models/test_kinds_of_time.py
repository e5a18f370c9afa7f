"""Trees under each kind of time, against convolutions on a grid and against their own draws."""

import jax
import numpy as np
import pytest
from scipy import signal, stats

import rtmpt_jax as rtmpt
from rtmpt_jax.devices.calls import once
from rtmpt_jax.devices.choice import open_cores
from rtmpt_jax.likelihoods.tree import arrangement
from rtmpt_jax.models.bound import observed_data
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.samplers.engine import key_for
from tests.cases import SMALL, planned
from tests.kernels.test_first_passage import plus_density
from tests.models.test_tree_likelihood import many_replicates

TREE = rtmpt.Model.from_text(
    """
    t ; x ; u*0.5 + (1-u)*d*g
    t ; y ; u*0.5 + (1-u)*d*(1-g) + (1-u)*(1-d)
    """
).with_responses({"x": "left", "y": "right"})
PLAN = [{"tree": "t", "f": f, "repeats": 15} for f in "ab"]
STEP = 2e-4
GRID = STEP * np.arange(40_000)
CASES = {  # restrictions, formulas, true means
    ("diffusion", "exgaussian"): (
        ["u+ = u- = 0", "start[g] = 0.4", "drift[d] = -1", "threshold[d] = threshold[g]"],
        "drift[g] ~ f",
        {"threshold[g]": 0.9, "start[d]": 0.5, "drift[g][a]": 0, "drift[g][b]": -2}
        | {"motor_tail": 80, "*": 400},
    ),
    ("wald", "exponential"): (
        ["u+ = u- = 0", "g+ = g-", "threshold[d] = 1.5"],
        "drift[d] ~ f",
        {"d": 0.6, "g": 0.5, "threshold[g-]": 0.8, "motor[left]": 200, "motor[right]": 150, "*": 5},
    ),
    ("exponential", "exgaussian"): (
        ["u+ = u- = 0", "g+ = g-"],
        "motor_tail ~ f",
        {"d": 0.6, "g": 0.5, "motor[left]": 400, "motor[right]": 450, "*": 100},
    ),
}


def convolved(first, second):
    ends = first[0] * second + second[0] * first
    return STEP * (signal.fftconvolve(first, second)[: len(GRID)] - ends / 2)


def densities(kinds, person, level):
    """Of each category on the grid, from one person's reported values."""

    def value(quantity, name):
        values = person[f"person_{quantity}"].to_series()
        return values.get(name, values.get(f"{name}[{level}]"))

    def edge(process, plus):
        """Its chance, and its density times that chance if it takes time."""
        chance = value("probability", process) if plus else 1 - value("probability", process)
        if process == "u":
            return chance, None
        outcome, t = process + "-+"[plus], GRID.clip(STEP)
        mean = value("time_plus" if plus else "time_minus", process) / 1000
        if kinds[0] == "diffusion":
            a, v, w = (value(name, process) for name in ("threshold", "drift", "start"))
            density = plus_density(t, a, v, w) if plus else plus_density(t, a, -v, 1 - w)
        elif kinds[0] == "wald":
            a, v = (value(name, outcome) for name in ("threshold", "drift"))
            density = chance * stats.invgauss.pdf(t, 1 / (a * v), scale=a * a)
        else:
            density = chance * stats.expon.pdf(GRID, scale=mean)
        assert np.trapezoid(density * GRID, GRID) == pytest.approx(chance * mean, rel=1e-4)
        return 1.0, density

    found = {}
    for path in TREE.paths:
        mean = value("motor_time", TREE.response_of[path[:2]]) / 1000
        density = stats.expon.pdf(GRID, scale=mean)
        if kinds[1] == "exgaussian":
            sd, tail = person["person_motor_sd"].item() / 1000, value("motor_tail", "motor_tail")
            normal = stats.truncnorm.pdf(GRID, -mean / sd, np.inf, mean, sd)
            density = convolved(normal, stats.expon.pdf(GRID, scale=tail / 1000))
        for chance, of_edge in (edge(*outcome) for outcome in path.edges):
            density = chance * (density if of_edge is None else convolved(density, of_edge))
        found[path.category] = found.get(path.category, 0) + path.constant * density
    return found


def evaluate(target, key, population, data):
    """The gradient is set beside differences of the exact density in three directions."""
    state = target.draw_state(key, population, data)
    position = target.position(state, data)
    steps = 1e-4 * jax.random.normal(key, (3, len(position)))
    points = position + jax.numpy.vstack([0 * steps[0], steps, -steps])

    def at(point):
        state, log_prior = target.unpack(point, data)
        return log_prior, target.pointwise(state.values, data).log_likelihood

    log_prior, by_trial = jax.lax.map(at, points)
    ahead, behind = (log_prior + by_trial.sum(1))[1:].reshape(2, -1)
    slopes = steps @ target.approximate_gradient(position, data) / 1e-4, (ahead - behind) / 2e-4
    return target.report(state.values, data), by_trial[0], slopes


@pytest.mark.parametrize("kinds", CASES, ids="-".join)
def test_likelihood_gradient_and_replicates(kinds, monkeypatch):
    if kinds[0] == "diffusion":  # each trial gets parameters of its own
        monkeypatch.setattr(arrangement, "_MOST_COPIES", 0)
    restrictions, formula, means = CASES[kinds]
    has_more = kinds[0] == "wald"
    options = {"process_times": kinds[0], "motor_times": kinds[1], "formulas": formula}
    options |= {"contaminants": True, "deadline": 900} if has_more else {"contaminants": False}
    truth = rtmpt.Truth(
        {"u": 0.2} | means | ({"contaminants": 0.1} if has_more else {}),
        {"*": 0.2} | ({} if has_more else {"motor[left]": 30, "motor[right]": 30}),
        max_motor_sd=80,
    )
    model = TREE.restrict(restrictions)
    table = rtmpt.simulate(model, truth, people=2, plan=PLAN, **options)
    assert table["rt"].isna().any() == has_more
    bound = BoundTree.read(model, table, **options)
    arguments, times = (
        (bound.target, key_for(1), bound.population(truth)),
        np.array([0.5, 0.8, 1e6]),
    )
    with open_cores() as device:
        data = observed_data(bound, device)
        reported, values, (slopes, differences) = once(device, evaluate, *arguments, data)
        (category, rt), counts = once(device, many_replicates, *arguments, data, times)
    np.testing.assert_allclose(slopes, differences, atol=0.005 * np.abs(differences).max())

    at = bound.estimands.dataset({k: v[None, None] for k, v in reported.items()}).sel(
        chain=0, draw=0
    )
    rows = bound.trials.table.iloc[bound.order].assign(value=values)
    for (name, level), trials in rows.groupby(["person", "f"]):
        person, junk = at.sel(person=name), stats.lognorm(2)
        rate = person["person_contaminants"].item() if has_more else 0
        by_category = densities(kinds, person, level)
        in_time = np.trapezoid(sum(by_category.values())[: round(0.9 / STEP) + 1], dx=STEP)
        expected = [
            (1 - rate) * np.interp(t, GRID, by_category[c]) + rate * junk.pdf(t) / 2
            if t < np.inf
            else (1 - rate) * (1 - in_time) + rate * junk.sf(0.9)
            for c, t in trials[["category", "rt"]].to_numpy()
        ]
        np.testing.assert_allclose(trials["value"], np.log(expected), atol=1e-4, rtol=0)

    simulated = (
        (category[..., None] == np.arange(2))[..., None] & (rt[..., None, None] < times)
    ).sum(1)
    by_source = np.eye(2)[:, bound.likelihood.lowered.category_source] @ counts.sum(1)
    assert (np.abs(simulated.mean(0) - by_source) < 4 * stats.sem(simulated)).all()


@pytest.mark.usefixtures("float64", "unoptimised")
def test_means_over_people_of_what_follows_from_a_diffusion():
    truth = rtmpt.Truth(
        {"threshold[d]": 1, "drift[d]": 1.5, "start[d]": 0.4, "motor[all]": 400},
        {"*": 0.3, "drift[d]": 1},
        person_correlations=[("threshold[d]", "drift[d]", 0.6)],
    )
    bound = planned(SMALL, people=4000, trials=1, process_times="diffusion")
    target, population = bound.target, bound.population(truth)
    reported = jax.jit(lambda key, x: target.report(target.draw(key, population, x), x))(
        key_for(1), bound.data
    )
    assert reported["probability"] == pytest.approx(np.expm1(-1.2) / np.expm1(-3))
    for name in ("probability", "time_minus", "time_plus", "threshold", "start"):
        (people,) = np.asarray(reported[f"person_{name}"])
        assert abs(reported[f"mean_{name}"].item() - people.mean()) < 4 * stats.sem(people), name


@pytest.mark.parametrize(
    ("restrictions", "options", "message"),
    [
        (["start[g] = 0.5"], {}, "Choose the process times wald or diffusion"),
        (["start[g] = 0.5"], {"process_times": "wald"}, r"no 'start\[g\]'; there are threshold"),
        (["start[g] = 1"], {"process_times": "diffusion"}, "between 0.002 and 0.998"),
        (["drift[g] = start[g]"], {"process_times": "diffusion"}, "cannot equal"),
        (["g = 0.5"], {"process_times": "diffusion"}, r"write 'start\[g\] = 0.5'"),
        (["g+ = g-"], {"process_times": "diffusion"}, "Equate whole processes"),
        (["g = u", "u+ = u- = 0"], {"process_times": "diffusion"}, "Only one of"),
        ([], {"process_times": "diffusion", "formulas": "g ~ f"}, r"Use motor or one of threshold"),
        ([], {"process_times": "gamma"}, "Choose from exponential, wald, diffusion"),
        ([], {"motor_times": "t"}, "Choose from normal, student"),
        ([], {"process_times": "wald", "times": False}, "counts alone"),
        ([], {"process_times": "wald", "priors": {"time_low": 0.01}}, "no prior setting"),
    ],
)
def test_errors_name_the_remedy(restrictions, options, message):
    with pytest.raises(rtmpt.InputError, match=message):
        planned(TREE.restrict(restrictions), plan=PLAN, **options)


def test_gibbs_says_that_it_is_exponential_only():
    with pytest.raises(rtmpt.InputError, match="exponential processes"):
        planned(SMALL, process_times="wald").sampler("gibbs")


def test_the_papers_priors_are_the_r_packages():
    words = planned(SMALL, process_times="diffusion", priors="paper").prior_words()
    for stated in (
        "threshold[d] were Normal(the link of 0.8, 0.228)",
        "drift[d] were Normal(the link of 0, 1)",
        "start[d] were Normal(the link of 0.5, 0.406)",
        "motor[all] were Normal(0.5, 1)",
        "drift[d] had half-Cauchy(2.5) SDs and LKJ(4)",
        "motor[all] had half-Cauchy(0.5) SDs",
        "Gamma(0.0025, 0.5)",
    ):
        assert stated in words


def test_the_sd_of_a_log_is_not_taken_in_ms():
    truth = rtmpt.Truth({"d": 0.5, "motor[all]": 200, "*": 2}, {"motor[all]": 50})
    with pytest.raises(rtmpt.InputError, match=r"SD of motor\[all\] is 50, .* not in ms"):
        planned(SMALL, process_times="wald").population(truth)
