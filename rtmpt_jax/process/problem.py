"""An RT-MPT model bound to labelled trials and priors."""

from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Int

from rtmpt_jax.data.trials import ONE_GROUP, Trials
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.problem import Estimates, Quantities
from rtmpt_jax.process import gibbs
from rtmpt_jax.process.posterior import Observed, ProcessData, ProcessPosterior, Shape
from rtmpt_jax.process.priors import Priors
from rtmpt_jax.process.units import MS, from_link
from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.chain import Sampler
from rtmpt_jax.samplers.device import Device, once
from rtmpt_jax.trees.lowering import lower, unidentified_by_counts
from rtmpt_jax.trees.model import QUANTITIES, SIGNS, Model

SAMPLERS: dict[str, Sampler] = {"hmc": hmc.advance, "gibbs": gibbs.advance}


def _axis(quantity: str) -> str:
    return "response" if quantity == "motor_time" else "process"


@dataclass(frozen=True, eq=False)
class ProcessProblem:
    """A `Problem`."""

    model: Model
    trials: Trials
    priors: Priors

    def __post_init__(self) -> None:
        if not self.model.processes:
            raise InputError("The model has no process to estimate.")
        self.priors.arrays(self.model)  # a prior for an unknown parameter fails now

    @cached_property
    def observed(self) -> Observed:
        trials = self.trials
        rt = trials.table["rt"].to_numpy()
        parts: Any = trials.codes("person"), trials.category_codes(self.model), rt
        return Observed(*parts)

    @cached_property
    def counts(self) -> Int[np.ndarray, "category person"]:
        counts = np.zeros((len(self.model.categories), len(self.trials.levels("person"))), int)
        np.add.at(counts, (self.observed.category, self.observed.person), 1)
        return counts

    @cached_property
    def family(self) -> ProcessPosterior:
        groups = len(self.trials.levels("group"))
        relative = self.observed.rt / np.median(self.observed.rt)
        wide = bool(relative.min() < 0.1 or relative.max() > 10)
        return ProcessPosterior(self.model, Shape.for_counts(self.counts, groups, wide=wide))

    def data(self, device: Device) -> ProcessData:
        """With the trials sorted, so that the order of the rows changes no draw."""
        design = np.eye(self.family.shape.groups)[:, self.trials.person_group()]
        order = np.lexsort(self.observed[::-1])
        trials = Observed(*(column[order] for column in self.observed))
        prior = self.priors.arrays(self.model)
        data = once(device, ProcessPosterior.prepare, self.family, prior, design, trials)
        return data._replace(tiles=data.tiles._replace(place=data.tiles.place[np.argsort(order)]))

    def sampler(self, name: str) -> Sampler:
        return SAMPLERS[name]

    def _by_name(self, quantity: str, values: np.ndarray, spread: bool = False) -> np.ndarray:
        """Spread the parameter axis (the third) over all names, fixed ones included."""
        model = self.model
        free = {n.name: n.parameter for n in model.names if n.quantity == quantity}
        columns = []
        for name in model.responses if quantity == "motor_time" else model.processes:
            if name not in free:
                fixed = 0.0 if spread else model.meaning[name + SIGNS[quantity]]
                columns.append(np.full_like(values[:, :, 0], fixed))
            elif spread:
                columns.append(values[:, :, free[name]] * (MS if quantity == "motor_time" else 1))
            else:
                columns.append(from_link(quantity, values[:, :, free[name]]))
        return np.stack(columns, axis=2)

    def posterior(self, quantities: Quantities) -> xr.Dataset:
        variables: dict[str, tuple[list[str], np.ndarray]] = {}
        for quantity in QUANTITIES:
            axis = _axis(quantity)
            variables[quantity] = [axis, "group"], self._by_name(quantity, quantities["mean"])
            variables[f"sd_{quantity}"] = [axis], self._by_name(quantity, quantities["sd"], True)
            variables[f"person_{quantity}"] = (
                [axis, "person"],
                self._by_name(quantity, quantities["person"]),
            )
        variables["motor_sd"] = [], quantities["omega"] * MS
        variables["person_motor_sd"] = ["person"], quantities["motor_sd"] * MS
        variables["correlation"] = ["parameter", "other_parameter"], quantities["correlation"]
        chains, draws = quantities["omega"].shape
        return xr.Dataset(
            {
                name: (["chain", "draw", *axes], values)
                for name, (axes, values) in variables.items()
            },
            coords={
                "chain": np.arange(chains),
                "draw": np.arange(draws),
                "process": np.array(self.model.processes, str),
                "response": list(self.model.responses),
                "group": self.trials.levels("group"),
                "person": self.trials.levels("person"),
                "parameter": list(self.model.parameters),
                "other_parameter": list(self.model.parameters),
            },
        )

    def estimates(self, posterior: xr.Dataset, level: str) -> Estimates:
        def named(prefix: str) -> list[tuple[str, str, np.ndarray]]:
            return [
                (q, name, posterior[prefix + q].sel({_axis(q): name}).to_numpy())
                for q, name, _ in self.model.names
            ]

        rows: list[tuple[Any, ...]]
        if level == "population":
            columns, groups = ["quantity", "name", "group"], self.trials.levels("group")
            rows = [(q, n, g, x[..., i]) for q, n, x in named("") for i, g in enumerate(groups)]
            shared = groups[0] if len(groups) == 1 else ONE_GROUP
            rows += [(f"sd_{q}", n, shared, x) for q, n, x in named("sd_")]
            rows.append(("motor_sd", "omega", shared, posterior["motor_sd"].to_numpy()))
        elif level == "person":
            columns, people = ["quantity", "name", "person"], self.trials.levels("person")
            own = [
                *named("person_"),
                ("motor_sd", "sigma", posterior["person_motor_sd"].to_numpy()),
            ]
            rows = [(q, n, p, x[..., i]) for q, n, x in own for i, p in enumerate(people)]
        else:
            columns, values = ["parameter", "other_parameter"], posterior["correlation"].to_numpy()
            rows = [
                (first, second, values[..., i, j])
                for (i, first), (j, second) in combinations(enumerate(self.model.parameters), 2)
                if self.family.covariance.same_block[i, j]
            ]
        none = np.empty((posterior.sizes["chain"], posterior.sizes["draw"], 0))
        draws = np.concatenate([none, *(row[-1][..., None] for row in rows)], axis=-1)
        return Estimates(pd.DataFrame([row[:-1] for row in rows], columns=columns), draws)

    def cautions(self) -> list[str]:
        model, tree = self.model, lower(self.model).category_tree
        seen = np.bincount(tree, self.counts.sum(1)) > 0
        cautions = []
        if unseen := [name for name, has in zip(model.trees, seen, strict=True) if not has]:
            cautions.append(
                f"There are no trials of {listing(unseen)}. Parameters that occur only there show "
                "their prior."
            )
        if names := unidentified_by_counts(model, seen):
            cautions.append(
                f"The counts alone do not identify {listing(names, 20)}. Their estimates rest on "
                "the assumed distributions of the times."
            )
        return cautions

    def describe(self) -> dict[str, Any]:
        return {"family": "rtmpt", "model": asdict(self.model), "priors": asdict(self.priors)}

    @classmethod
    def restore(cls, description: dict[str, Any], trials: Trials) -> "ProcessProblem":
        model = description["model"]
        responses = tuple(tuple(entry) for entry in model["response_map"])
        restored = Model(model["text"], tuple(model["restrictions"]), responses)
        return cls(restored, trials, Priors(**description["priors"]))
