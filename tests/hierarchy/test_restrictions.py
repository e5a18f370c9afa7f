"""Ordered means and shared effects, in the prior and in the sampler's coordinates."""

import jax
import numpy as np
import pytest
from scipy import stats

import rtmpt_jax as rtmpt
from rtmpt_jax import InputError, Model
from tests.cases import planned

pytestmark = pytest.mark.usefixtures("unoptimised", "float64")
MODEL = Model.builtin("detect_guess")
PLAN = [
    {"tree": tree, "cond": cond, "x": x} for tree in MODEL.trees for cond in "ab" for x in (0, 2)
]
PLAN += [{"tree": "lure", "cond": "b", "x": 7}]


def test_an_order_cuts_the_prior_and_keeps_it_normalised():
    bound = planned(MODEL.restrict("dn < do < g", "do+ > g+", "motor[old] < 400"))
    prior, key = bound.data.prior.mean, jax.random.key(0)
    mass = np.exp(prior.order.log_mass)
    assert mass == pytest.approx(stats.norm.cdf(-0.1) / 12, rel=4 * 0.008)
    drawn = dict(zip(bound.predictors.coefficient_labels, prior.draw(key, 4000), strict=True))
    assert (np.diff([drawn["dn"], drawn["do"], drawn["g"]], axis=0) > 0).all()
    assert (drawn["do+"] < drawn["g+"]).all()  # as log rates
    largest = 3 / (2 * np.sqrt(np.pi))  # the mean of the largest of three standard normals
    assert abs(drawn["g"].mean() - largest) < 4 * 0.75 * np.sqrt(1 / 4000 + 1 / 5000)

    free = 0.2 * jax.random.normal(key, (len(drawn), 1))
    mean, log_jacobian = prior.order.imposed(free)
    slopes = jax.jacobian(lambda x: prior.order.imposed(x)[0])(free).reshape(len(drawn), -1)
    assert log_jacobian == pytest.approx(np.linalg.slogdet(slopes)[1])
    np.testing.assert_allclose(prior.order.released(mean), free, atol=1e-9)
    uncut = prior._replace(order=None).log_density(mean).sum()
    assert prior.log_density(mean).sum() == pytest.approx(uncut - np.log(mass))
    assert prior.log_density(-mean).sum() == -np.inf


@pytest.mark.parametrize(
    ("restrictions", "formulas", "message"),
    [
        (["do < g > dn"], [], "one kind of sign"),
        (["do < g+"], [], "of one kind"),
        (["do < q"], [], "'q' cannot be ordered"),
        (["do < g"], ["do ~ cond"], r"these can: .*do\[a\]"),
        (["do < g", "g < do"], [], "more than one way"),
        (["do = dn", "do < dn"], [], "make them equal"),
        (["g < 1"], [], "never on both sides"),
        (["do+ < 0.1"], [], "one chance in a thousand"),
        ([], ["do ~ shared(x)", "do+ ~ shared(x)"], "no other probability shares"),
        ([], ["do, dn ~ shared(x) + (x | person)"], "out of the people's bracket"),
        ([], ["do, dn ~ shared(scale(x))"], "other levels, ranks or scales"),
    ],
)
def test_restrictions_that_cannot_hold(restrictions, formulas, message):
    with pytest.raises(InputError, match=message):
        planned(MODEL.restrict(restrictions), plan=PLAN, formulas=formulas)


def test_a_shared_effect_is_one_coefficient():
    formulas = ["do ~ shared(x) + cond", "dn ~ shared(x)", "motor ~ shared(cond)"]
    bound = planned(MODEL, plan=PLAN, formulas=formulas)
    assert bound.predictors.coefficient_count == planned(MODEL).predictors.coefficient_count + 3
    means = {"*": 0.5, "do: x": 0.1, "do: cond[b]": 0.3, "motor[old]: cond[b]": 20}
    truth = rtmpt.Truth(means, 0.1)
    values = bound.target.draw(jax.random.key(0), bound.population(truth), bound.data)
    named = bound.schema.named(jax.tree.map(lambda x: x[None, None], values))
    labels = ["dn: x", "do: x", "do: cond[b]", "motor[new]: cond[b]", "motor[old]: cond[b]"]
    found = named["mean"].sel(coefficient=labels).squeeze()
    np.testing.assert_allclose(found, [0.1, 0.1, 0.3, 0.02, 0.02])
    np.testing.assert_allclose(bound.schema.values(named.isel(chain=0)).mean[0], values.mean)
    with pytest.raises(InputError, match="contradict the effect that it shares"):
        bound.population(rtmpt.Truth(means | {"dn: x": 0.2}, 0.1))
