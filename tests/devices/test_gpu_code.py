"""The GPU's spelling of the kernels gives the CPU's numbers, and lowers for CUDA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtmpt_jax.analysis.criteria import mode_weights
from rtmpt_jax.devices.batches import vmapped
from rtmpt_jax.devices.calls import Each
from rtmpt_jax.samplers import disagreements, evidence, hmc
from rtmpt_jax.samplers.chain import Tuning
from rtmpt_jax.samplers.engine import key_for
from rtmpt_jax.samplers.metric import estimate_metric
from rtmpt_jax.samplers.search import climb
from rtmpt_jax.studies import summaries
from rtmpt_kernels.fusion import traced_for
from rtmpt_kernels.lockstep import longest
from tests.cases import AWKWARD, INFORMATIVE, LAW, SMALL, WORDS, planned

pytestmark = pytest.mark.usefixtures("float64", "unoptimised")
PROBLEMS = {
    "ties and repeats": planned(AWKWARD, priors=INFORMATIVE),
    "contaminants": planned(SMALL, priors=INFORMATIVE, contaminants=True),
    "diffusion": planned(SMALL, process_times="diffusion"),
    "regression": planned(LAW, plan=WORDS[:6], priors={"shift_high": 0.3}, contaminants=True),
}


def simulated(target, design, key):
    return target.observe(design, target.replicate(key, target.draw(key, None, design), design))


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_gradient_is_the_same_for_both_devices(name):
    target, design = PROBLEMS[name].target, PROBLEMS[name].data
    rng = np.random.default_rng(0)
    data = jax.jit(simulated, static_argnums=0)(target, design, key_for(1))
    start = jax.jit(target.start)(key_for(2), data)
    positions = np.asarray(start) + 0.1 * rng.normal(size=(3, len(start)))
    gradients = {}
    for platform in ("cpu", "gpu"):
        with traced_for(platform):
            gradients[platform] = jax.jit(jax.vmap(target.approximate_gradient, (0, None)))(
                positions, data
            )
    assert np.isfinite(gradients["cpu"]).all()
    np.testing.assert_allclose(gradients["gpu"], gradients["cpu"], rtol=2e-3, atol=2e-3)


def test_a_chain_does_not_notice_longer_trajectories_beside_it():
    def end(steps):
        return hmc.trajectory(hmc.fresh_momentum(key_for(1), 5), lambda y: -y - y**3, 0.1, steps)

    steps = np.array([[1, 7], [30, 2]])
    together = jax.jit(jax.vmap(jax.vmap(end)))(steps)
    for place in np.ndindex(steps.shape):
        for found, alone in zip(together, jax.jit(end)(steps[place]), strict=True):
            np.testing.assert_allclose(found[place], alone, atol=1e-5)
    assert (jax.vmap(jax.vmap(longest))(steps) == 30).all()


def test_every_step_lowers_for_cuda():
    bound = planned(SMALL, priors=INFORMATIVE)
    target = bound.target
    working_prior = disagreements.WorkingPrior(*np.ones((2, target.dimensions.block)))
    known = disagreements.as_jumps([], working_prior, None, urgent=False)
    region = evidence.Region.of(0, *np.ones((2, 1, target.dimensions.means)))

    def steps(_, key, design):
        data = simulated(target, design, key)
        chain, draws, _, _ = climb(target, key, data)
        tuning = Tuning(estimate_metric(target, draws, 50.0, 2, data)[0], 0.1, 10.0, known)
        whitened, _ = evidence.log_ratios(target, draws, tuning.metric, data)
        rough = disagreements.approximation(target, draws, data)
        return (
            evidence.anneal(target, key, whitened[0], True, 2, 0.9, region, tuning, data),
            disagreements.refine(target, key, rough, draws[:1], working_prior, data),
            [
                bound.sampler(name)(target, key, chain, tuning, 1, 0.0, data)
                for name in ("gibbs", "hmc")
            ],
            summaries.criteria(target, draws, mode_weights([len(draws)]), data),
        )

    design = jax.tree.map(lambda x: jnp.asarray(x)[None], bound.data)
    with traced_for("gpu"):
        batch = jax.jit(vmapped, static_argnums=0)
        traced = batch.trace((steps, None, (Each, object)), key_for(1)[None, None], design)
        text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "cusolver" in text
    assert "lapack" not in text
    assert "callback" not in text
