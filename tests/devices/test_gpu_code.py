"""The GPU's spelling of the kernels gives the CPU's numbers, and lowers for CUDA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtmpt_jax.analysis.criteria import mode_weights
from rtmpt_jax.devices.batches import vmapped
from rtmpt_jax.devices.calls import Each
from rtmpt_jax.process import gibbs
from rtmpt_jax.samplers import disagreements, evidence, hmc
from rtmpt_jax.samplers.chain import Tuning
from rtmpt_jax.samplers.engine import key_for
from rtmpt_jax.samplers.metric import estimate_metric
from rtmpt_jax.samplers.search import climb
from rtmpt_jax.studies import summaries
from rtmpt_kernels.fusion import traced_for
from rtmpt_kernels.lockstep import longest
from tests.cases import AWKWARD, INFORMATIVE, LAW, SMALL, WORDS, planned

pytestmark = pytest.mark.usefixtures("float64")
PROBLEMS = {
    "ties and repeats": planned(AWKWARD, priors=INFORMATIVE),
    "contaminants": planned(SMALL, priors=INFORMATIVE, contaminants=True),
    "regression": planned(LAW, plan=WORDS[:6], priors={"shift_high": 0.3}, contaminants=True),
}


def simulated(family, design, key):
    return family.observe(design, family.replicate(key, family.draw(key, None, design), design))


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_force_is_the_same_for_both_devices(name):
    family, design = PROBLEMS[name].family, PROBLEMS[name].design
    rng = np.random.default_rng(0)
    data = jax.jit(simulated, static_argnums=0)(family, design, key_for(1))
    start = jax.jit(family.start)(key_for(2), data)
    positions = np.asarray(start) + 0.1 * rng.normal(size=(3, len(start)))
    forces = {}
    for platform in ("cpu", "gpu"):
        with traced_for(platform):
            forces[platform] = jax.jit(jax.vmap(family.force, (0, None)))(positions, data)
    assert np.isfinite(forces["cpu"]).all()
    np.testing.assert_allclose(forces["gpu"], forces["cpu"], rtol=2e-3, atol=2e-3)


def test_a_chain_does_not_notice_longer_trajectories_beside_it():
    def end(steps):
        return hmc.trajectory(key_for(1), lambda y: -y - y**3, 5, 0.1, steps)

    steps = np.array([[1, 7], [30, 2]])
    together = jax.jit(jax.vmap(jax.vmap(end)))(steps)
    for place in np.ndindex(steps.shape):
        for found, alone in zip(together, jax.jit(end)(steps[place]), strict=True):
            np.testing.assert_allclose(found[place], alone, atol=1e-5)
    assert (jax.vmap(jax.vmap(longest))(steps) == 30).all()


def test_every_step_lowers_for_cuda():
    problem = planned(SMALL, priors=INFORMATIVE)
    family = problem.family
    crowd = disagreements.Crowd(*np.ones((2, family.dimensions.block)))
    known = disagreements.as_jumps([], crowd, None, urgent=False)
    region = evidence.Region.of(0, *np.ones((2, 1, family.dimensions.means)))

    def steps(_, key, design):
        data = simulated(family, design, key)
        chain, draws, _, _ = climb(family, key, data)
        tuning = Tuning(estimate_metric(family, draws, 50.0, 2, data)[0], 0.1, 10.0, known)
        white, _ = evidence.log_ratios(family, draws, tuning.metric, data)
        rough = disagreements.view(family, draws, data)
        return (
            evidence.anneal(family, key, white[0], True, 2, 0.9, region, tuning, data),
            disagreements.refine(family, key, rough, draws[:1], crowd, data),
            [one.advance(family, key, chain, tuning, 1, 0.0, data) for one in (gibbs, hmc)],
            summaries.criteria(family, draws, mode_weights([len(draws)]), data),
        )

    design = jax.tree.map(lambda x: jnp.asarray(x)[None], problem.design)
    with traced_for("gpu"):
        batch = jax.jit(vmapped, static_argnums=0)
        traced = batch.trace((steps, None, (Each, object)), key_for(1)[None, None], design)
        text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "cusolver" in text
    assert "lapack" not in text
    assert "callback" not in text
