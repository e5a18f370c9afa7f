import threading
from functools import partial

import jax
import numpy as np
import pytest

from rtmpt_jax.catalogue import Selection
from rtmpt_jax.process import gibbs
from rtmpt_jax.samplers import disagreements, evidence, hmc
from rtmpt_jax.samplers.batching import Batching
from rtmpt_jax.samplers.chain import Chain, Tuning
from rtmpt_jax.samplers.device import key_for, unused_gpu
from rtmpt_jax.samplers.metric import estimate_metric
from rtmpt_jax.samplers.search import climb
from rtmpt_jax.studies import summaries
from rtmpt_jax.studies.simulation import draw_data_set
from rtmpt_jax.studies.spec import read_spec
from tests.cases import EXPERIMENTS


@pytest.mark.usefixtures("float64")
def test_every_step_of_the_recovery_study_lowers_for_cuda():
    spec = read_spec(EXPERIMENTS / "recovery.toml")
    condition, key = spec.conditions[0], key_for(1)
    family, design, one = condition.source.family, condition.source.design, np.int64(1)
    followed = family, Selection.of(condition.followed)
    crowd = disagreements.Crowd(*np.ones((2, family.dimensions.block)))
    known = disagreements.as_jumps([], crowd, None, urgent=False)

    def data_set(key, population, design, known):
        responses, truth = draw_data_set(family, key, population, design)
        data = family.observe(design, responses)
        draws = climb(family, key, data)
        metric = estimate_metric(family, draws, 50.0, one, data)
        tuning = Tuning(metric, np.float64(0.1), 1.0, known)
        chain = Chain(draws[0].astype(float), np.float64(0))
        white, _ = evidence.log_ratios(family, draws, tuning.metric, data)
        results = [evidence.anneal(family, key, white[0], True, one, 0.9, tuning, data)]
        rough = disagreements.view(family, draws, data)
        results.append(disagreements.refine(family, key, rough, draws[0], crowd, data))
        for sampler in (gibbs.advance, hmc.advance):
            chains = jax.vmap(partial(sampler, family), (0, *[None] * 5))
            positions = chains(jax.random.split(key, 4), chain, tuning, one, 0.0, data)[1].position
            results.append(summaries.worst_mixing(None, positions))
        results.append(summaries.against_truth(followed, positions[0], truth, None, data))
        return results, summaries.criteria(family, positions[0], data)

    batched = jax.jit(jax.vmap(data_set, (0, None, None, None)))
    exported = batched.trace(np.stack([key] * 2), condition.population, design, known).lower(
        lowering_platforms=("cuda",)
    )
    text = exported.as_text()
    assert "cusolver" in text
    assert "lapack" not in text
    assert "callback" not in text


def test_batching_answers_each_fit_however_long_it_runs():
    traces, results, device = [], {}, Batching(jax.devices()[0], 4)

    def add(amount, x):
        traces.append(amount)
        return x + amount

    def fit(turns):
        with device.member():
            values = [np.float64(100 * turns + lane) for lane in range(3)]
            for turn in range(turns):
                values = device.map(add, 1 + turn % 2, [(value,) for value in values])
            results[turns] = [float(value) for value in values]

    threads = [threading.Thread(target=fit, args=(turns,)) for turns in (1, 2, 7)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert results == {1: [101, 102, 103], 2: [203, 204, 205], 7: [710, 711, 712]}
    assert sorted(traces) == [1, 2]


def test_an_unused_gpu_gets_advice(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    assert not unused_gpu()
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU 0: Example")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert "[cuda]" in unused_gpu()
