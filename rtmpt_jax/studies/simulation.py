"""Simulate a table of trials."""

import numpy as np
import pandas as pd
from jax import random
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rtmpt_jax.errors import InputError
from rtmpt_jax.files import PathLike
from rtmpt_jax.process import generation
from rtmpt_jax.process.generation import PopulationValues
from rtmpt_jax.process.posterior import Observed, ProcessPosterior
from rtmpt_jax.process.priors import PriorArrays
from rtmpt_jax.process.problem import ProcessProblem
from rtmpt_jax.process.units import MS
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.samplers.device import key_for, local_device, once
from rtmpt_jax.studies.design import Counts, Design
from rtmpt_jax.studies.truth import Truth
from rtmpt_jax.trees.model import Model, as_model


def draw_data_set(
    family: ProcessPosterior,
    key: PRNGKeyArray,
    source: PopulationValues | PriorArrays,
    design: Float[Array, "group person"],
    person: Int[Array, " trial"],
    tree: Int[Array, " trial"],
) -> tuple[Observed, PopulationValues]:
    """New people and their trials, from a given population or from one drawn from the prior."""
    population_key, person_key, trial_key = random.split(key, 3)
    if isinstance(source, PriorArrays):
        source = generation.draw_population(family, population_key, source)
    state = generation.draw_persons(person_key, source, design)
    return generation.draw_trials(family, trial_key, state, person, tree)[0], source


def simulate(
    model: Model | PathLike | Fit,
    truth: Truth | None = None,
    *,
    people: Counts | None = None,
    trials: Counts | None = None,
    seed: int = Settings.seed,
) -> pd.DataFrame:
    """Trials of new people, with ``rt`` in ms, from a model and a `Truth` or from a `Fit`.

    Args:
        people: How many in each group, or a mapping by group. A fit's own by default.
        trials: How many each does of each tree, or a mapping by tree. A fit's mean by default.
    """
    if isinstance(model, Fit):
        assert isinstance(model.problem, ProcessProblem)
        table, truth, model = model.trials, truth or Truth.from_fit(model), model.problem.model
        if people is None:
            people = table.groupby("group")["person"].nunique().to_dict()
        if trials is None:
            each = table["tree"].value_counts() / table["person"].nunique()
            trials = {tree: round(each.get(tree, 0)) for tree in model.trees}
    if truth is None or people is None or trials is None:
        raise InputError("To simulate from a model, give the truth, people and trials.")
    model = as_model(model)
    design = Design.of(model, people, trials, truth.groups)
    values, key = truth.values(model, list(design.people)), key_for(Settings(seed).seed)
    with local_device() as device:
        arguments = key, values, design.matrix, *design.rows(model)
        observed, _ = once(device, draw_data_set, design.family(model), *arguments)
        person, category, rt = map(np.asarray, observed)
    labels = np.array(model.categories)[category]
    return pd.DataFrame(
        {
            "person": person + 1,
            "group": np.array(list(design.people))[design.person_group[person]],
            "tree": labels[:, 0],
            "category": labels[:, 1],
            "rt": rt * MS,
        }
    )
