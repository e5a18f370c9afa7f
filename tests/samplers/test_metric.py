import jax
import numpy as np
import pytest

from rtmpt_jax.samplers.metric import Metric


@pytest.mark.usefixtures("float64")
def test_the_map_its_transpose_and_its_inverse_agree():
    rng, (joint, loose, block, persons) = np.random.default_rng(0), (3, 2, 2, 4)
    roots = rng.normal(size=(block, block, persons))
    metric = Metric(
        None,
        rng.normal(size=(joint + block * persons, joint)),
        rng.uniform(1, 2, loose),
        np.einsum("ikp,jkp->ijp", roots, roots),
        0.0,
    )
    identity = np.eye(joint + loose + block * persons)
    unwhiten, pull_back, whiten = (
        jax.jit(jax.vmap(function))(identity)
        for function in (metric.unwhiten, metric.pull_back, metric.whiten)
    )
    np.testing.assert_allclose(pull_back, unwhiten.T, atol=1e-12)
    np.testing.assert_allclose(unwhiten @ whiten, identity, atol=1e-8)
