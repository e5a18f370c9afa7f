"""Fit real data sets on the CPU, keep what the host was told, and tell it the same again."""

from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rtmpt_jax.devices.calls import once, plain, run
from rtmpt_jax.devices.choice import open_cores
from rtmpt_jax.devices.cores import cores
from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.chain import CHUNK
from rtmpt_jax.samplers.engine import step_of
from rtmpt_jax.studies.dataset import DataSets, Task
from rtmpt_kernels import likelihood

_SHORT_ESS = 30.0  # low enough for a run to be tuned again whenever it may


class Recording(NamedTuple):
    answers: dict[str, list]
    """By step, in order, without the parts that stay on the device."""
    repairs: list[int]
    """At each draw, the turns of the exact density's repair loop."""


def _repairs(target, positions, data):
    def at(position):
        layout, tiles = target.observation.likelihood.lowered.layout, data.seen.packed.tiles
        given = target.inputs(target.parameters(position.astype(float), data), data)
        values = likelihood.closed_form(layout, given.task, tiles, False)
        return -(-(tiles.real & ~jnp.isfinite(values)).sum() // likelihood.REPAIR_BATCH)

    return jax.lax.map(at, positions.reshape(-1, positions.shape[-1]))


def record(spec, count: int) -> list[Recording]:
    data_sets = DataSets(spec)

    def listening(work, recording, cpu):
        results = None
        while True:
            try:
                calls = work.send(results)
            except StopIteration:
                return recording
            results = yield calls
            for call, result in zip(calls, results, strict=True):
                told = result[call.keep :] if call.keep else result
                recording.answers[step_of(call).__name__].append(told)
                if step_of(call) is hmc.advance:
                    design, observed = map(plain, call.arguments[:2])
                    arguments = result[1][:, ::5], design._replace(observed=observed)
                    recording.repairs.extend(once(cpu, _repairs, call.static[1], *arguments))

    with open_cores() as cpu, ThreadPoolExecutor(cores()) as threads:

        def one(dataset):
            recording = Recording(defaultdict(list), [])
            return run(cpu, listening(data_sets.work(Task(0, dataset)), recording, cpu))

        return list(threads.map(one, range(count)))


def replayed(work, recordings: list[Recording], dataset: int, iterations: int):
    """The work, told what a recorded one was, but for converging after ``iterations``."""
    own = recordings[dataset % len(recordings)].answers
    asked, done, results = Counter(), 0, None

    def answer(call, result):
        nonlocal done
        name = step_of(call).__name__
        if name == "worst_mixing":  # a CPU judges its draws without this step
            ess = np.inf if done >= iterations else _SHORT_ESS
            return np.full_like(result[0], ess), np.ones_like(result[1])
        known = own.get(name) or next(r.answers[name] for r in recordings if name in r.answers)
        told = known[min(asked[name], len(known) - 1)]
        asked[name] += 1
        if step_of(call) is hmc.advance:
            *_, thin, adapt = map(plain, call.arguments)
            done += 0 if adapt else CHUNK * thin
        return (*result[: call.keep], *told) if call.keep else told

    while True:
        try:
            calls = work.send(results)
        except StopIteration as end:
            return end.value
        zeros = yield calls
        results = [answer(call, result) for call, result in zip(calls, zeros, strict=True)]
