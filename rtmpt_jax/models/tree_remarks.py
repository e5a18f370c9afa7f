"""What these trials can and cannot say about a tree model, and the model in words."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rtmpt_jax.data.columns import natural_order
from rtmpt_jax.data.strays import FAR
from rtmpt_jax.errors import listing
from rtmpt_jax.hierarchy.predictors import Predictors
from rtmpt_jax.likelihoods.tree.arrangement import copies_for, few_copies
from rtmpt_jax.trees.formats import Category
from rtmpt_jax.trees.lowering import Copy, unidentified_by_counts
from rtmpt_jax.trees.model import Model


def _copies_for_counts(model: Model, plain: Model, predictors: Predictors) -> tuple[Copy, ...]:
    """The trees in each condition that changes a probability within people, if there are few.

    Items are no conditions, and a continuous covariate counts as above or below its mean.
    """
    cell, table = np.zeros((len(predictors.rows), len(plain.parameters)), int), model.table
    for key in plain.free_probabilities:
        place = plain.parameters.index(key)
        for source in [key] if key in table.meaning else model.kind.node_keys(key, True):
            terms = predictors.terms.get(str(table.meaning[source]))
            if terms and (within := terms.predictor.within_people):
                predictor, rows = terms.predictor, terms.predictor.rows
                sides = [
                    rows[v] if predictor.is_discrete(v) else rows[v] > rows[v].mean()
                    for v in within
                ]
                by_cell = rows.groupby([cell[terms.applies, place], *map(np.asarray, sides)])
                cell[terms.applies, place] = by_cell.ngroup()
    if not few_copies(plain, predictors.rows, cell):
        return ()
    copies, _ = copies_for(plain, predictors.rows, cell)
    return copies


def about_design(model: Model, predictors: Predictors, times: bool) -> list[str]:
    plain = replace(model, process_times=Model.process_times, motor_times=Model.motor_times)
    copies, remarks = _copies_for_counts(model, plain, predictors), []
    seen = np.isin(model.trees, predictors.rows["tree"].unique())
    if unseen := [name for name, has in zip(model.trees, seen, strict=True) if not has]:
        remarks.append(
            f"There are no trials of {listing(unseen)}. Parameters that occur only there show "
            "their prior."
        )
    if copies and (names := unidentified_by_counts(plain, copies, seen)):
        basis = "the assumed distributions of the times" if times else "their priors"
        remarks.append(
            f"The counts alone do not identify {listing(natural_order(names), 20)}. Their "
            f"estimates rest on {basis}."
        )
    return remarks


def about_untimed(model: Model, untimed: Sequence[Category]) -> list[str]:
    def times_in(categories: Iterable[Category]) -> set[str]:
        possible = [(c, x) for c in categories for x in model.paths_to(c) if x.constant > 0]
        times = {model.meaning[edge.time] for _, path in possible for edge in path.edges}
        return {x for x in times if isinstance(x, str)} | {model.motor_key(c) for c, _ in possible}

    unseen = times_in(untimed) - times_in(set(model.categories) - set(untimed))
    if not unseen:
        return []
    return [
        f"Only untimed responses depend on {listing(natural_order(unseen), 20)}, so the times say "
        "next to nothing about that. Do not report it, or set it equal to a time that is seen."
    ]


def about_sums(model: Model, untimed: Sequence[Category]) -> list[str]:
    """Times that are always passed together. A diffusion's are tied to its probability."""
    paths: dict[str, list[int]] = {}
    for number, path in enumerate(x for x in model.possible_paths if x[:2] not in untimed):
        for edge in filter(model.is_timed, path.edges):
            paths.setdefault(str(model.meaning[edge.time]), []).append(number)
    together: dict[tuple[int, ...], list[str]] = {}
    for time, numbers in paths.items() if model.process_times != "diffusion" else ():
        together.setdefault(tuple(numbers), []).append(time)
    return [
        f"The times {' and '.join(natural_order(times))} are on the same timed paths, so the data "
        "cannot tell which is which. Report their sum, as a contrast."
        for times in together.values()
        if len(times) > 1
    ]


def about_motor_times(model: Model, untimed: Sequence[Category]) -> list[str]:
    """The categories of one tree are usually different keys."""
    sharing: dict[tuple[str, str], list[str]] = {}
    for category in (c for c in model.categories if c not in untimed):
        sharing.setdefault((category.tree, model.response_of[category]), []).append(category.name)
    names = dict.fromkeys(name for alike in sharing.values() if len(alike) > 1 for name in alike)
    if not names:
        return []
    return [
        f"The categories {listing(names)} share one motor time. If they are given with different "
        "keys, a difference in speed between the keys is put down to the processes. Then code the "
        "trials by key, and give each key a response of its own."
    ]


def about_extreme_times(trials: pd.DataFrame) -> list[str]:
    answered = trials[trials["rt"] < np.inf]
    slow = answered[answered["rt"] > FAR * answered.groupby("person")["rt"].transform("median")]
    named = [f"row {row} ({rt:.1f} s)" for row, rt in slow[["row", "rt"]].to_numpy()]
    if not named:
        return []
    return [
        f"Some responses take over {FAR} times their person's median: {listing(named)}. Any "
        "process could be to blame for one, so they distort the times and can keep the fit "
        "from converging. Allow for contaminants, or use --outliers tukey."
    ]


def in_a_paper(model: Model, times: bool) -> str:
    kind = "latent-trait MPT model, without the response times,"
    if times:
        kinds = f"{model.kind.words} and {model.motor.words}"
        kind = f"RT-MPT model (Klauer & Kellen, 2018), with {kinds},"
    processes = ", ".join(natural_order(model.processes))
    sentences = [f"We fitted a hierarchical {kind} of the processes {processes}."]
    equations, keys = [], []
    for category in model.categories:
        name = f"{category.tree}/{category.name}"
        equations.append(f"{name} = {' + '.join(map(str, model.paths_to(category)))}")
        keys.append((model.response_of[category], name))
    sentences.append(f"In the order of the processes, its paths were {'; '.join(equations)}.")
    if times:
        sharing = [" and ".join(name for x, name in keys if x == key) for key in model.responses]
        which = "; ".join(sharing) if len(sharing) > 1 else "all categories"
        sentences.append(
            f"There was one motor time for {'each of: ' if sharing[1:] else ''}{which}."
        )
    if model.restricted:
        restrictions = (text.removesuffix(".0") for text in model.restricted)
        sentences.append(f"We restricted it by {', '.join(restrictions)}.")
    return " ".join(sentences)
