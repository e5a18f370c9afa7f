import jax
import numpy as np
import pytest
from scipy.special import logsumexp

from rtmpt_kernels import approximate, likelihood
from rtmpt_kernels.layout import Parameters, make_layout
from rtmpt_kernels.packing import pack_tiles, quadrature_nodes
from tests import reference

pytestmark = pytest.mark.usefixtures("float64", "unoptimised")
SHALLOW = [[0], [1, 2], [1, 3], []], [0, 0, 1, 1]
REPEATS = [[0, 0, 0], [0, 1, 0, 1], [], [2, 3], [3, 3]], [0, 0, 0, 1, 1]
UNITS = 4


def bound(paths, categories, trials, ties):
    rng = np.random.default_rng(0)
    rate = np.exp(rng.normal(2, 0.8, (4, UNITS)))
    if ties:
        rate[:, 0], rate[:, 1] = 7.0, 7 * (1 + 1e-5 * np.arange(4))
    probability = rng.dirichlet(np.ones(len(paths)), UNITS).T
    mean, sd = rng.uniform(0.1, 0.5, (2, UNITS)), rng.uniform(0.04, 0.12, UNITS)
    mean[:, 2:] *= [[-0.2, 1], [-1, 0.05]]  # people whose motor time is mostly cut off
    cell, rt = rng.integers(1, 2 * UNITS, trials), rng.gamma(5, 0.13, trials)  # cell 0 is empty
    tiles = jax.jit(pack_tiles, static_argnums=(2, 3, 4))(cell, rt, 2 * UNITS, 4, trials // 4 + 8)
    parameters = Parameters(rate, np.log(probability), mean, sd)
    return make_layout(paths, categories), parameters, cell, rt, tiles


@pytest.mark.parametrize("model", [SHALLOW, REPEATS])
def test_each_trial_gets_the_sum_over_its_paths(model):
    layout, p, cell, rt, tiles = bound(*model, trials=60, ties=True)
    values = jax.jit(likelihood.log_density, static_argnums=0)(layout, p, tiles)
    expected = [
        logsumexp(
            [
                p.path_log_probability[path, unit]
                + float(
                    reference.log_density(
                        t, p.rate[times, unit], p.motor_mean[c, unit], p.motor_sd[unit]
                    )
                )
                for path, (times, end) in enumerate(zip(*model, strict=True))
                if end == c
            ]
        )
        for t, c, unit in zip(rt, *divmod(cell, UNITS), strict=True)
    ]
    np.testing.assert_allclose(values.ravel()[tiles.place], expected, atol=1e-7, rtol=0)
    assert values.sum() == pytest.approx(sum(expected))


@pytest.mark.parametrize("model", [SHALLOW, REPEATS])
def test_survival_is_what_the_cdf_leaves(model):
    layout, p, cell, rt, tiles = bound(*model, trials=30, ties=True)
    values = jax.jit(likelihood.log_survival, static_argnums=0)(layout, p, tiles)
    expected = [
        sum(
            np.exp(p.path_log_probability[path, unit])
            * -np.expm1(
                float(
                    reference.log_cdf(
                        t, p.rate[times, unit], p.motor_mean[c, unit], p.motor_sd[unit]
                    )
                )
            )
            for path, (times, end) in enumerate(zip(*model, strict=True))
            if end == c
        )
        for t, c, unit in zip(rt, *divmod(cell, UNITS), strict=True)
    ]
    np.testing.assert_allclose(values.ravel()[tiles.place], np.log(expected), atol=1e-7, rtol=0)


@pytest.mark.parametrize(
    ("model", "ties", "error"),
    [(SHALLOW, False, 1e-3), (REPEATS, False, 1e-3), (SHALLOW, True, 0.05)],
)
def test_the_approximate_gradient_is_near_the_exact_one(model, ties, error):
    layout, p, _, _, tiles = bound(*model, trials=60, ties=ties)
    nodes = jax.jit(quadrature_nodes, static_argnums=(1, 2))(tiles, 2 * UNITS, 12)
    low = jax.tree.map(lambda x: x.astype(approximate.precision(layout)), p)
    found = jax.jit(approximate.gradient, static_argnums=0)(layout, low, nodes)[0]
    exact = jax.jit(likelihood.log_density, static_argnums=0)
    for name, values in p._asdict().items():
        expected = np.zeros_like(values)
        for index in np.ndindex(values.shape):
            step = np.zeros_like(values)
            step[index] = 1e-4 * values[index]
            up, down = (
                exact(layout, p._replace(**{name: values + s}), tiles) for s in (step, -step)
            )
            expected[index] = (up - down).sum() / (2 * step[index])
        assert np.abs(getattr(found, name) - expected).max() < error * np.abs(expected).max(), name


def test_nodes_stand_for_many_trials():
    *_, cell, rt, tiles = bound(*SHALLOW, trials=2000, ties=False)
    nodes = quadrature_nodes(tiles, 2 * UNITS, 8)
    for function in (np.ones_like, np.log, np.square):
        sums = (nodes.weight * function(nodes.rt)).sum(0)
        np.testing.assert_allclose(sums, np.bincount(cell, function(rt)), rtol=1e-5)
