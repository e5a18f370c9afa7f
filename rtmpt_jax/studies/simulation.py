"""Simulate a table of trials."""

from collections.abc import Sequence
from typing import Any, Literal

import pandas as pd
from jax import random
from jaxtyping import Array, PRNGKeyArray

from rtmpt_jax.data.columns import MS
from rtmpt_jax.devices.calls import once
from rtmpt_jax.devices.choice import open_cores
from rtmpt_jax.errors import InputError
from rtmpt_jax.files import PathLike
from rtmpt_jax.formulas.groupings import groupings_of, item_column
from rtmpt_jax.models.bound import BoundModel
from rtmpt_jax.models.regression import BoundRegression
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.parameters.settings import PriorChoice
from rtmpt_jax.parameters.truth import Truth
from rtmpt_jax.progress import working
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.samplers.engine import key_for
from rtmpt_jax.studies import design
from rtmpt_jax.target import Data, Responses, Target
from rtmpt_jax.trees.model import Model


def draw_data_set(
    target: Target, key: PRNGKeyArray, population: Any, data: Data
) -> tuple[Responses, dict[str, Array]]:
    """New people's responses and their true values, from a population or else from the prior."""
    person_key, trial_key = random.split(key)
    parameters = target.draw(person_key, population, data)
    return target.replicate(trial_key, parameters, data), target.report(parameters, data)


def _recipe(bound: BoundModel) -> tuple[Model | design.Formulas, dict[str, Any]]:
    """A fit's model and options, for a table whose columns are named by their roles."""
    options: dict[str, Any] = {"contaminants": bound.contaminants}
    if bound.timeouts:
        limits = MS * bound.trials.table["deadline"].unique()
        deadline = float(limits[0]) if len(limits) == 1 else "deadline"
        options |= {"deadline": deadline, "timeouts": bound.timeouts}
    item = item_column(groupings_of(bound.formulas))
    formulas = [formula.by_role(formula.target, item) for formula in bound.formulas]
    if isinstance(bound, BoundTree):
        return bound.model, options | bound.model.stated_times | {
            "times": bound.times,
            "formulas": formulas,
            "untimed": [f"{tree}/{name}" for tree, name in bound.trials.untimed],
        }
    assert isinstance(bound, BoundRegression)
    formulas[0] = bound.formulas[0].by_role("rt", item)
    return tuple(formulas), options | {"distribution": bound.distribution}


def _fullest_person(table: pd.DataFrame) -> pd.DataFrame:
    theirs = table[table["person"] == table["person"].mode()[0]]
    return theirs.drop(columns=["person", "group"], errors="ignore")


@working("Simulating")
def simulate(
    model: Model | PathLike | Sequence[str] | Fit,
    truth: Truth | Literal["prior"] | None = None,
    *,
    people: design.Counts | None = None,
    trials: design.Counts | None = None,
    plan: design.Plan | None = None,
    priors: PriorChoice = None,
    seed: int = Settings.seed,
    **options: Any,
) -> pd.DataFrame:
    """Trials of new people, with ``rt`` in ms.

    Args:
        model: A tree model, a regression's formula or a list of them, or a `Fit`. A fit brings its
            estimates as the truth, and its design.
        truth: The population, or "prior" for one drawn from the prior.
        people: How many in each group, or a mapping by group.
        trials: How many each does of each tree, or a mapping by tree.
        plan: In place of ``trials``, a table with the tree, item and covariates of each trial, and
            optionally its ``repeats``. With a column ``person`` it is the whole design.
        priors: Those to draw from, as in `fit`. By default a fit's own.
        seed: The same seed gives the same trials.
        options: ``process_times``, ``motor_times``, ``formulas``, ``distribution``,
            ``contaminants``, ``deadline`` (in ms), ``timeouts`` and ``untimed``, as in `fit` and
            `regress`.
    """
    if unknown := set(options) - set(design.OPTIONS):
        raise InputError(f"simulate has no option '{min(unknown)}'.")
    if not (truth is None or isinstance(truth, Truth) or truth == "prior"):
        raise InputError(f"The truth must be a Truth, or 'prior', not {truth!r}.")
    if isinstance(model, Fit):
        bound = model.bound
        truth = truth or bound.truth(model.mode_posteriors[0])
        chosen, of_fit = _recipe(bound)
        options, priors = of_fit | options, bound.priors.stated if priors is None else priors
        if plan is None and trials is None:
            plan = bound.labelled(bound.responses)
            if people is not None:
                plan = _fullest_person(plan)
        elif people is None and plan is None and "group" in bound.trials.table:
            people = model.trials.groupby("group")["person"].nunique().to_dict()
    else:
        chosen = design.as_model_or_formulas(model)
    if truth is None:
        raise InputError("To simulate from a model, give the truth, or 'prior'.")
    stated = truth if isinstance(truth, Truth) else None
    table = design.design_table(chosen, people, trials, plan, stated.groups if stated else ())
    bound = design.planned_model(chosen, table, options, priors)
    arguments = key_for(Settings(seed).seed), bound.population(stated), bound.data
    with open_cores() as cpu:
        responses, _ = once(cpu, draw_data_set, bound.target, *arguments)
    simulated = bound.labelled(responses)
    drawn = [name for name in ("tree", "category", "rt") if name in simulated]
    names = {} if isinstance(chosen, Model) else {"rt": design.time_column(chosen, options)}
    return table.assign(**{names.get(name, name): simulated[name].to_numpy() for name in drawn})
