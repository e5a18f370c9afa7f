"""Simulate a table of trials."""

from typing import Any

import pandas as pd
from jax import random
from jaxtyping import Array, PRNGKeyArray

from rtmpt_jax.data.columns import MS
from rtmpt_jax.devices.calls import once
from rtmpt_jax.devices.choice import open_cores
from rtmpt_jax.errors import InputError
from rtmpt_jax.family import Data, Family, Responses
from rtmpt_jax.files import PathLike
from rtmpt_jax.formulas.syntax import parse
from rtmpt_jax.hierarchy.truth import Truth
from rtmpt_jax.problem import Problem
from rtmpt_jax.process.problem import ProcessProblem
from rtmpt_jax.regression.problem import WeibullProblem
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.samplers.engine import key_for
from rtmpt_jax.studies import design
from rtmpt_jax.trees.model import Model


def draw_data_set(
    family: Family, key: PRNGKeyArray, population: Any, data: Data
) -> tuple[Responses, dict[str, Array]]:
    """New people's responses and their true values, from a population or else from the prior."""
    person_key, trial_key = random.split(key)
    quantities = family.draw(person_key, population, data)
    return family.replicate(trial_key, quantities, data), family.report(quantities, data)


def _recipe(problem: Problem) -> tuple[Model | str, dict[str, Any], Any]:
    """A fit's model, options and priors, for a table whose columns are named by their roles."""
    if isinstance(problem, WeibullProblem):
        return problem.formula.by_role("rt"), {"contaminants": problem.contaminants}, problem.priors
    assert isinstance(problem, ProcessProblem)
    options: dict[str, Any] = {"contaminants": problem.contaminants, "times": problem.times}
    options["formulas"] = [formula.by_role(formula.target) for formula in problem.formulas]
    if problem.timeouts:
        limits = MS * problem.trials.table["deadline"].unique()
        deadline = float(limits[0]) if len(limits) == 1 else "deadline"
        options |= {"deadline": deadline, "timeouts": problem.timeouts}
    return problem.model, options, problem.priors


def _fullest_person(table: pd.DataFrame) -> pd.DataFrame:
    own = table[table["person"] == table["person"].mode()[0]]
    return own.drop(columns=["person", "group"], errors="ignore")


def simulate(
    model: Model | PathLike | Fit,
    truth: Truth | None = None,
    *,
    people: design.Counts | None = None,
    trials: design.Counts | None = None,
    plan: design.Plan | None = None,
    seed: int = Settings.seed,
    **options: Any,
) -> pd.DataFrame:
    """Trials of new people, with ``rt`` in ms.

    Args:
        model: A tree model, a regression's formula, or a `Fit`. A fit brings its estimates as the
            truth, and its design.
        people: How many in each group, or a mapping by group.
        trials: How many each does of each tree, or a mapping by tree.
        plan: In place of ``trials``, a table with the tree, item and covariates of each trial, and
            optionally its ``repeats``. With a column ``person`` it is the whole design.
        options: ``formulas``, ``contaminants``, ``deadline`` (in ms) and ``timeouts``, as in `fit`.
    """
    if unknown := set(options) - set(design.OPTIONS):
        raise InputError(f"simulate has no option '{min(unknown)}'.")
    priors = None
    if isinstance(model, Fit):
        problem = model.problem
        truth = truth or problem.truth(model.mode_posteriors[0])
        chosen, own, priors = _recipe(problem)
        options = own | options
        if plan is None and trials is None:
            plan = problem.labelled(problem.responses)
            if people is not None:
                plan = _fullest_person(plan)
        elif people is None and plan is None and "group" in model.trials:
            people = model.trials.groupby("group")["person"].nunique().to_dict()
    else:
        chosen = design.as_model_or_formula(model)
    if truth is None:
        raise InputError("To simulate from a model, give the truth.")
    table = design.design_table(chosen, people, trials, plan, truth.groups)
    problem = design.planned_problem(chosen, table, options, priors)
    arguments = key_for(Settings(seed).seed), problem.population(truth), problem.design
    with open_cores() as cpu:
        responses, _ = once(cpu, draw_data_set, problem.family, *arguments)
    simulated = problem.labelled(responses)
    drawn = [name for name in ("tree", "category", "rt") if name in simulated]
    names = {"rt": parse(chosen).target} if isinstance(chosen, str) else {}
    return table.assign(**{names.get(name, name): simulated[name].to_numpy() for name in drawn})
