"""A program compiled for an H100, as loops with their kernels and the bytes that they move."""

import re
import sys
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from common import SHARED

from rtmpt_jax.devices.programs import precision
from rtmpt_kernels.fusion import traced_for

sys.path.append(str(SHARED / "tools"))
import gpu_dry_run

BYTES_PER_SECOND = gpu_dry_run.BYTES_PER_SECOND
_SCOPE = re.compile(r"(\w+)\)*/(?:while|cond)$")


class Loop(NamedTuple):
    """Or the program itself, or one branch of a conditional."""

    depth: int
    turns: int | str
    """For each turn of the enclosing loop: a number, or the name of the loop's scope."""
    kernels: int
    moved: int


def compile_for_h100(step, static, *arguments):
    with precision(), traced_for("gpu"):
        return gpu_dry_run.compile_for_h100(partial(step, static), *arguments)


def _turns(compiled) -> list[int | str]:
    """In the order of `gpu_dry_run.loops`."""
    computations, entry = gpu_dry_run._computations(compiled.as_text())

    def visit(name: str, turns: int | str):
        yield turns
        for _, _, operation, _, rest in computations[name]:
            if operation not in ("while", "conditional", "call"):
                continue
            origin = re.search(r'op_name="([^"]*)"', rest)
            scope = _SCOPE.search(origin[1]) if origin else None
            scope = scope[1] if scope else operation
            if operation == "while":
                known = re.search(r'known_trip_count":\{"n":"(\d+)', rest)
                body = re.search(r"body=(%[\w.-]+)", rest)[1]
                yield from visit(body, int(known[1]) if known else scope)
            else:
                for branch in (x for x in re.findall(r"%[\w.-]+", rest) if x in computations):
                    leaps = any("leapfrog" in row[-1] for row in computations[branch])
                    move = "trajectory" if leaps else "jump"
                    yield from visit(branch, move if scope == "jump" else 1)

    return list(visit(entry, 1))


def loops(compiled) -> list[Loop]:
    return [
        Loop(depth, turns, kernels, moved)
        for (depth, _, kernels, moved, _), turns in zip(
            gpu_dry_run.loops(compiled), _turns(compiled), strict=True
        )
    ]


def totals(program: list[Loop], counts: Mapping[str, float]) -> tuple[float, float]:
    """The kernels launched and the bytes moved. A loop that ``counts`` lacks is an error."""
    times, kernels, moved = [1.0], 0.0, 0.0
    for loop in program:
        turns = counts[loop.turns] if isinstance(loop.turns, str) else loop.turns
        times[loop.depth + 1 :] = [times[loop.depth] * turns]
        kernels, moved = kernels + times[-1] * loop.kernels, moved + times[-1] * loop.moved
    return kernels, moved
