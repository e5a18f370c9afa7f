import jax
import numpy as np
import pytest
from scipy import integrate

import rtmpt_jax as rtmpt
from tests.cases import AWKWARD

pytestmark = pytest.mark.usefixtures("float64", "unoptimised")
VALUES = {"d": 0.4, "g": 0.6, "g-": 0.09, "g+": 0.15, "motor[left]": 0.4, "motor[right]": 0.45}


def test_draws_follow_the_density():
    rt = np.linspace(0.001, 4, 2000)

    @jax.jit
    def density(category):
        law = rtmpt.RTMPT(AWKWARD, ["pair"] * len(rt), VALUES, 0.05)
        return jax.numpy.exp(law.log_prob(jax.numpy.column_stack([category + 0 * rt, rt])))

    draws = np.asarray(
        rtmpt.RTMPT(AWKWARD, ["pair"] * 2, VALUES, 0.05).sample(jax.random.key(0), (10_000,))
    )
    for category in range(3):
        for power in (0, 1):
            values = ((draws[..., 0] == category) * draws[..., 1] ** power).ravel()
            exact = integrate.simpson(density(category) * rt**power, x=rt)
            assert abs(values.mean() - exact) <= 4 * values.std() / np.sqrt(len(values))


def test_the_gradient():
    tree = ["pair", "pair", "single"]
    value = rtmpt.RTMPT.encode(AWKWARD, tree, ["x", "y", "y"], [0.5, 0.8, 0.6])

    @jax.jit
    def total(values):
        return rtmpt.RTMPT(AWKWARD, tree, values, 0.05).log_prob(value) @ np.array([1, 2, -0.5])

    for name, slope in jax.jit(jax.grad(total))(VALUES).items():
        up, down = (total(VALUES | {name: VALUES[name] + step}) for step in (1e-6, -1e-6))
        np.testing.assert_allclose(slope, (up - down) / 2e-6, rtol=1e-3, err_msg=name)
