"""One chunk of a sampler for several kinds of model, compiled for an H100."""

import tomllib

import jax
import numpy as np
import pandas as pd
from common import HERE

from dry_run import traffic
from rtmpt_jax.devices.batches import roles_of, vmapped
from rtmpt_jax.devices.calls import Common, plain
from rtmpt_jax.devices.programs import precision
from rtmpt_jax.models.bound import observe
from rtmpt_jax.samplers import disagreements
from rtmpt_jax.samplers.chain import CHAINS, CHUNK, Tuning
from rtmpt_jax.samplers.engine import Engine
from rtmpt_jax.samplers.metric import estimate_metric
from rtmpt_jax.samplers.search import climb
from rtmpt_jax.samplers.valleys import Valleys
from rtmpt_jax.studies.design import design_table, planned_model
from rtmpt_jax.trees.model import Model

WIDTH = 64  # data sets
LAW = ("rt ~ log(x) + (1 + log(x) | person) + (1 | item)",)


def cases() -> dict:
    spec = tomllib.loads((HERE / "recovery.toml").read_text())
    model = Model.from_file(HERE / spec["model"])
    trees = design_table(model, spec["design"]["people"], spec["design"]["trials"], None, ())
    words = pd.DataFrame({"item": np.arange(300), "x": np.geomspace(1, 200, 300)})
    times = design_table(LAW, 24, None, words, ())
    recognition = Model.builtin("detect_guess")
    faces = pd.DataFrame({"item": np.arange(200), "tree": np.resize(recognition.trees, 200)})
    by_item = {"formulas": ["do ~ 1 + (1 | item)", "dn ~ 1 + (1 | item)"]}
    return {
        "item effects": (
            planned_model(recognition, design_table(recognition, 40, None, faces, ()), by_item),
            "hmc",
        ),
        "recovery design, HMC": (planned_model(model, trees, {}), "hmc"),
        "recovery design, Gibbs": (planned_model(model, trees, {}), "gibbs"),
        "with contaminants": (planned_model(model, trees, {"contaminants": True}), "hmc"),
        **{
            f"{kind} processes": (planned_model(model, trees, {"process_times": kind}), "hmc")
            for kind in ("diffusion", "wald")
        },
        "regression": (planned_model(LAW, times, {}), "hmc"),
        "regression with contaminants": (
            planned_model(LAW, times, {"contaminants": True}),
            "hmc",
        ),
    }


def _stacked(values, count: int):
    def shape(x):
        return jax.ShapeDtypeStruct((count, *np.shape(x)), jax.numpy.result_type(x))

    return jax.tree.map(shape, values)


def compiled_chunk(bound, sampler: str):
    """From shapes alone."""
    target, design, advance = bound.target, bound.data, bound.sampler(sampler)

    def state(key):
        observed = observe(target, design, jax.tree.map(jax.numpy.asarray, bound.responses))
        data = design._replace(observed=observed)
        chain, draws, _, _ = climb(target, key, data)
        metric, _ = estimate_metric(target, draws, 50.0, 4, data)
        chain = advance(target, key, chain, Tuning(metric, 0.1, 20.0), 1, 0.0, data).chain
        return observed, chain, metric

    with precision():
        design = jax.tree.map(jax.numpy.asarray, design)
        observed, chain, metric = jax.eval_shape(state, np.zeros(2, np.uint32))
        working_prior = disagreements.WorkingPrior(*np.ones((2, target.dimensions.block)))
        jumps = disagreements.as_jumps([], working_prior, None, False)
        tuning = Tuning(metric, 0.1, 20.0, jumps, Valleys.none(target.dimensions.means))
        call = Engine(target, design, observed, (1,)).advance(
            advance, _stacked(chain, CHAINS), tuning
        )
        arguments = [
            jax.tree.map(jax.numpy.asarray, x.value)
            if isinstance(x, Common)
            else _stacked(plain(x), WIDTH)
            for x in call.arguments
        ]
    return traffic.compile_for_h100(vmapped, (call.step, call.static, roles_of(call)), *arguments)


def report() -> None:
    """The exact density's repairs are left out, since they are rare. Its series makes one pass."""
    rows, none = {}, {"iterations": CHUNK, "leapfrog": 0, "sweeps": 0, "jump": 0, "repair": 0}
    none |= {"moves": 1, "trajectory": 1, "passes": 1, "panels": 0, "narrow": 0}
    for name, (bound, sampler) in cases().items():
        loops = traffic.loops(compiled_chunk(bound, sampler))
        rest = np.array(traffic.totals(loops, none))
        parts = {"the rest of an iteration": rest}
        for part, turns in {
            "a leapfrog step": {"leapfrog": 1},
            "a sweep": {"sweeps": 1},
            "a jump": {"moves": 2, "jump": 1 / 2, "trajectory": 1 / 2},
        }.items():
            if any(loop.turns in set(turns) - {"moves"} for loop in loops):
                parts[part] = traffic.totals(loops, none | turns) - rest
        for part, (kernels, moved) in parts.items():
            rows[name, part] = round(kernels / CHUNK), moved / CHUNK / WIDTH / CHAINS / 1e6
    print(f"A dry run for an H100, in batches of {WIDTH * CHAINS} chains: counts, not timings.")
    table = pd.DataFrame(rows, ["kernels", "MB a chain"]).T.astype({"kernels": int})
    print(table.to_string(float_format="%.2f"))
