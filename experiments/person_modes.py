"""Fits, from several seeds, of a recovery data set in which one person has two modes.

    python experiments/person_modes.py DATASET PERSON PROCESS [SEED ...]

It shows how much of each fit puts that person's slow responses down to the process's minus outcome.
"""

import sys

import arviz_stats
import numpy as np
from common import AS_IN_THE_PAPER, HERE, hardware

import rtmpt_jax as rtmpt
from rtmpt_jax.devices.calls import once
from rtmpt_jax.devices.choice import open_cores
from rtmpt_jax.samplers.engine import key_for
from rtmpt_jax.studies.simulation import draw_data_set
from rtmpt_jax.studies.spec import read_spec


def main(dataset: int, person: int, process: str, seeds: list[int]) -> None:
    spec = read_spec(HERE / "recovery.toml")
    bound, population = spec.conditions[0].source, spec.conditions[0].population
    arguments = key_for(spec.settings.seed, 0, dataset), population, bound.data
    with open_cores() as device:
        responses, _ = once(device, draw_data_set, bound.target, *arguments)
    print(hardware())
    for seed in seeds:
        fit = rtmpt.fit(
            bound.model, bound.labelled(responses), seed=seed, progress=False, **AS_IN_THE_PAPER
        )
        own = fit.posterior.sel(person=str(person), process=process)
        slower = (own["person_time_minus"] > own["person_time_plus"]).to_numpy().astype(float)
        error = arviz_stats.mcse(slower, method="mean") if slower.std() else np.nan
        print(
            f"Seed {seed}: converged {fit.converged} after {fit.draws.outcome.iterations} "
            f"iterations, {fit.log[-1]['cpu_seconds']:.0f} CPU-s. Share {slower.mean():.3f} "
            f"({error:.3f}), {np.count_nonzero(np.diff(slower))} crossings.",
            flush=True,
        )


if __name__ == "__main__":
    seeds = [int(seed) for seed in sys.argv[4:]] or [1, 2, 3, 4]
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], seeds)
