"""A device that compiles each program for an H100 and runs none."""

import math
import time
from collections import defaultdict
from typing import NamedTuple

import jax
import numpy as np

from dry_run import traffic
from rtmpt_jax.devices.batches import Batches, vmapped
from rtmpt_jax.devices.calls import Call, plain
from rtmpt_jax.devices.programs import Programs, precision, signature
from rtmpt_jax.samplers import evidence, hmc, jumps, metric
from rtmpt_jax.samplers.chain import CHAINS, CHUNK
from rtmpt_jax.samplers.engine import step_of


def _bytes(arrays) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(arrays))


class _Program(NamedTuple):
    compiled: object
    outputs: object
    loops: list[traffic.Loop]


class DryPrograms(Programs):
    """Results are shapes alone, and zeros once they reach the host."""

    name = "an H100, in a dry run"

    def __init__(self) -> None:
        super().__init__(jax.devices("cpu")[0])
        self.programs, self.latest = {}, None
        self.compile_seconds = self.set_aside_seconds = 0.0
        self.pool_bytes = self.peak_bytes = self.pool_traffic = 0

    def _program(self, step, static, arguments) -> _Program:
        name = signature(step, static, arguments)
        if name not in self.programs:
            began = time.monotonic()
            compiled = traffic.compile_for_h100(step, static, *arguments)
            self.compile_seconds += time.monotonic() - began
            shapes = jax.tree.map(
                lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), compiled.out_info
            )
            self.programs[name] = _Program(compiled, shapes, traffic.loops(compiled))
            self.set_aside_seconds += time.monotonic() - began
        return self.programs[name]

    def compiled(self, step, static, *arguments, in_place=False):
        with precision():
            return self._program(step, static, arguments).compiled

    def prepare(self, step, static, *arguments):
        """Each compilation is counted when it is needed."""

    def run(self, step, static, *arguments, in_place=False):
        with precision():
            program = self._program(step, static, arguments)
            jax.device_put([x for x in jax.tree.leaves(arguments) if isinstance(x, np.ndarray)])
        working = _bytes(program.outputs)
        if step is vmapped:
            self.latest, use = program, program.compiled.memory_analysis()
            working += use.temp_size_in_bytes + use.argument_size_in_bytes
        else:  # the pools' own programs read and write only the rows that they move
            working = _bytes(arguments[-1]) if in_place else working
            self.pool_traffic += 2 * working
        self.peak_bytes = max(self.peak_bytes, self.pool_bytes + working)
        if step.__name__ == "_enlarged":
            self.pool_bytes += working - _bytes(arguments[0])
        return program.outputs

    def download(self, values):
        return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), values)


class Batch(NamedTuple):
    step: str
    loops: list[traffic.Loop]
    width: int
    counts: list[dict[str, float]]
    """For each real call, the turns of its open loops."""


def _counts(call: Call) -> dict[str, float]:
    step, arguments = step_of(call), list(map(plain, call.arguments))
    if step is hmc.advance:
        *_, tuning, thin, _ = arguments
        iteration = np.arange(CHUNK * thin)
        steps = np.ceil(tuning.steps * hmc.length_jitter(iteration)).mean()
        due = jumps.is_due(tuning.jumps, iteration).mean()
        return {"iterations": CHUNK * thin, "leapfrog": steps + 1, "due": due}
    if step is metric.estimate_metric:
        sizes = call.static[1].dimensions
        return {"probes": -(-metric.METRIC_DRAWS // (sizes.dense + sizes.block)) + arguments[-1]}
    if step is evidence.anneal:
        *_, stages, _, tuning = arguments
        steps = np.ceil(min(evidence.DURATION / tuning.step_size, evidence.MOST_STEPS))
        return {"stages": stages, "leapfrog": steps + 1}
    return {}


class DryBatches(Batches):
    """The real scheduler, which lists the batches that it would launch."""

    def __init__(self, *sizes) -> None:
        super().__init__(DryPrograms(), *sizes)
        self.launched: list[Batch] = []

    def run_batch(self, requests, static, arguments, expected) -> None:
        super().run_batch(requests, static, arguments, expected)
        began, calls, program = time.monotonic(), [r.call for r in requests], self.programs.latest
        width, step = jax.tree.leaves(program.outputs)[0].shape[0], step_of(calls[0]).__name__
        self.launched.append(Batch(step, program.loops, width, list(map(_counts, calls))))
        self.programs.set_aside_seconds += time.monotonic() - began


def _expected_largest(sample: list[int], size: int) -> float:
    values, counts = np.unique(sample, return_counts=True)
    return float(values @ np.diff((np.cumsum(counts) / len(sample)) ** size, prepend=0))


def _in_moves(counts: dict[str, float]) -> dict[str, float]:
    """An iteration's moves are one trajectory and its jumps. Each branch has a share of them."""
    moves = 1 + counts.get("due", 0)
    return counts | {"moves": moves, "trajectory": 1 / moves, "jump": 1 - 1 / moves}


def by_step(launched: list[Batch], repairs: list[int]) -> dict[str, np.ndarray]:
    """For each step: its batches, kernels, bytes moved, and the bytes that its calls needed."""
    sums, typical = defaultdict(lambda: np.zeros(4)), {"repair": np.mean(repairs)}
    for step, loops, width, counts in launched:
        longest = {name: max(own[name] for own in counts) for name in counts[0]}
        longest["repair"] = _expected_largest(repairs, CHAINS * len(counts))
        needed = sum(traffic.totals(loops, _in_moves(own | typical))[1] for own in counts) / width
        sums[step] += 1, *traffic.totals(loops, _in_moves(longest)), needed
    return sums
