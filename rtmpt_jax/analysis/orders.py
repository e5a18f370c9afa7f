"""In which order do the processes occur? Rival trees, under several kinds of time."""

import math
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import pandas as pd

from rtmpt_jax.analysis.comparison import aligned, ranked
from rtmpt_jax.analysis.evidence import integration_of, trusted
from rtmpt_jax.analysis.order_verdict import Verdict
from rtmpt_jax.api import READING_OPTIONS
from rtmpt_jax.data.tables import Source
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.files import PathLike
from rtmpt_jax.integration.modes import GOOD_ERROR
from rtmpt_jax.journal.tables import as_html
from rtmpt_jax.models.bound import parsed
from rtmpt_jax.models.tree import BoundTree
from rtmpt_jax.progress import working
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.results.tables import show
from rtmpt_jax.samplers.evidence import Evidence
from rtmpt_jax.storage.checkpoint import one_job
from rtmpt_jax.trees.model import Model, as_model

KINDS = ("exponential-normal", "exponential-exgaussian", "wald-normal", "diffusion-student")
_WANTED_SHARE, _TOLERATED_SHARE = 1 / 5, 1 / 3  # errors, as shares of the gap between two orders
_RARE = 0.05
_SETTINGS = [field.name for field in fields(Settings) if field.name != "sampler"]
_SET_BY_KIND = ("process_times", "motor_times", "times")
_OPTIONS = [*(name for name in READING_OPTIONS if name not in _SET_BY_KIND), *_SETTINGS]


class Rival(NamedTuple):
    order: str
    kind: str


def _rare(fit: Fit) -> str:
    """In words, any process that has the same outcome on nearly all trials of every cell."""
    rows = fit.summary().query("quantity == 'probability'")
    ranges = rows.groupby(rows["name"].str.partition("[")[0])["median"].agg(["min", "max"])
    found = [f"{x} almost never occurs ({p:.3f})" for x, p in ranges["max"].items() if p < _RARE]
    found += [
        f"{x} almost always occurs ({p:.3f})" for x, p in ranges["min"].items() if p > 1 - _RARE
    ]
    return " and ".join(found)


def _gap(order: str, found: dict[str, Evidence]) -> float:
    """To its nearest rival."""
    others = [x.estimate for rival, x in found.items() if rival != order]
    return min((abs(x - found[order].estimate) for x in others), default=0)


def _weighed(fits: dict[str, Fit]) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Each order's evidence, as precisely as its distance from the nearest rival calls for, and
    its people left out. A rough evidence will do where it still ranks the orders."""
    rows: dict[str, dict[str, Any]] = {order: {"order": order} for order in fits}
    rough, people = {}, {}
    with ExitStack() as stack:
        integrations = {order: stack.enter_context(integration_of(x)) for order, x in fits.items()}
        for order, integration in integrations.items():
            with suppress(InputError):
                people[order] = integration.people()
            try:
                rough[order] = integration.evidence(math.inf)
            except InputError as problem:
                rows[order]["problem"] = str(problem)
        wanted = {order: max(GOOD_ERROR, _WANTED_SHARE * _gap(order, rough)) for order in rough}
        found = {order: integrations[order].evidence(error) for order, error in wanted.items()}
    for order, evidence in found.items():
        try:
            estimate, error = trusted(evidence, _TOLERATED_SHARE * _gap(order, found))
            rows[order] |= {"log_evidence": estimate, "log_evidence_error": error}
        except InputError as problem:
            rows[order]["problem"] = str(problem)
    return pd.DataFrame(rows.values()), people


def _under_one_kind(kind: str, fits: dict[str, Fit]) -> pd.DataFrame:
    table, people = _weighed(fits)
    table = table.assign(
        kind=kind,
        converged=[fit.converged for fit in fits.values()],
        rare=list(map(_rare, fits.values())),
    )
    if len(people) < len(fits):
        return table
    names = {"model": "order", "value": "loo_person", "difference_se": "loo_person_se"}
    names["difference"] = "loo_person_difference"
    return table.merge(ranked(people, "loo")[list(names)].rename(columns=names), on="order")


@dataclass(frozen=True, eq=False, repr=False)
class Orders:
    """Print it to see the answer, and then the table."""

    fits: dict[Rival, Fit]
    """By order and kind."""
    table: pd.DataFrame
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, fits: dict[Rival, Fit], notes: Sequence[str] = ()) -> "Orders":
        aligned({f"'{order}' under {kind}": fit for (order, kind), fit in fits.items()})
        tables = [
            _under_one_kind(kind, {x.order: fit for x, fit in fits.items() if x.kind == kind})
            for kind in dict.fromkeys(rival.kind for rival in fits)
        ]
        numbers = ["log_evidence", "log_evidence_error", "loo_person", "loo_person_difference"]
        columns = ["kind", "order", *numbers, "loo_person_se", "converged", "rare", "problem"]
        table = pd.concat(tables, ignore_index=True).reindex(columns=columns)
        return cls(fits, table.assign(problem=table["problem"].astype(object).fillna("")), notes)

    @property
    def winner(self) -> str | None:
        """The order that the data show, or None if they do not decide."""
        return Verdict(self.table).winner

    @property
    def converged(self) -> bool:
        return bool(self.table["converged"].all())

    def verdict(self) -> str:
        """The answer in words, and then what each kind of time says."""
        return "\n\n".join([*Verdict(self.table).paragraphs(), *self.notes])

    def __repr__(self) -> str:
        return f"{self.verdict()}\n\n{show(self.table.drop(columns=['rare', 'problem']))}"

    def _repr_html_(self) -> str:
        return as_html(self.verdict(), self.table)


def _for_diffusions(formulas: str | Sequence[str], model: Model) -> list[str]:
    """A diffusion has no probability of its own, so a formula for one is the drift's."""
    rewritten = []
    for formula in parsed(formulas, None):
        targets = [f"drift[{x}]" if x in model.processes else x for x in formula.targets]
        rewritten.append(f"{', '.join(targets)} ~{formula.text.partition('~')[2]}")
    return rewritten


def _bound(model: Model, trials: Source, kind: str, options: dict[str, Any]) -> BoundTree:
    processes, _, motor = kind.partition("-")
    if processes == "diffusion":
        options = options | {"formulas": _for_diffusions(options.get("formulas", ()), model)}
    return BoundTree.read(
        model, trials, process_times=processes, motor_times=motor or None, **options
    )


def _posed(
    models: dict[str, Model], trials: Source, kinds: Sequence[str] | None, options: dict[str, Any]
) -> tuple[dict[Rival, BoundTree], list[str]]:
    """A kind that was not asked for by name is left out if a model cannot have it."""
    bounds: dict[Rival, BoundTree] = {}
    notes = []
    for kind in dict.fromkeys(KINDS if kinds is None else kinds):
        try:
            bounds |= {
                Rival(name, kind): _bound(x, trials, kind, options) for name, x in models.items()
            }
        except InputError as error:
            if kinds is not None or not bounds:
                raise
            notes.append(f"{kind} was left out. {error}")
    if not bounds:
        raise InputError(f"Give at least one kind of time, such as {listing(KINDS)}.")
    return bounds, notes


@one_job()
def compare_orders(
    models: Mapping[str, Model | PathLike],
    trials: Source,
    *,
    kinds: str | Sequence[str] | None = None,
    checkpoint: PathLike | None = None,
    device: str = "auto",
    progress: bool = True,
    **options: Any,
) -> Orders:
    """Fit rival trees under several kinds of time, and say which order of processes the data show.

    If it is interrupted, the same call goes on from where it was.

    Args:
        models: Two or more, by name. Each is as in `fit`.
        trials: As in `fit`.
        kinds: Each is a kind of process time and one of motor time. By default
            "exponential-normal", "exponential-exgaussian", "wald-normal" and "diffusion-student".
        checkpoint: As in `fit`. Each fit appends its number.
        device, progress: As in `fit`.
        options: The others of `fit`, for every model. Under diffusions, a formula for a process's
            probability is one for its drift.
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise InputError(
            "Give two or more models by name, as in {'detect first': a, 'guess first': b}."
        )
    if unknown := set(options) - set(_OPTIONS):
        raise InputError(
            f"compare_orders has no option '{min(unknown)}'. It has kinds, {listing(_OPTIONS, 20)}."
        )
    settings = Settings(**{name: options.pop(name) for name in _SETTINGS if name in options})
    read = {str(name): as_model(model) for name, model in models.items()}
    bounds, notes = _posed(read, trials, [kinds] if isinstance(kinds, str) else kinds, options)
    fits = {}
    for number, (rival, bound) in enumerate(bounds.items(), 1):
        if progress:
            print(f"Fit {number} of {len(bounds)}: '{rival.order}', {rival.kind}", file=sys.stderr)
        path = checkpoint and f"{checkpoint}.{number}"
        fits[rival] = Fit.sampled(bound, settings, None, path, device, progress)
    with working("Weighing the evidence", progress):
        return Orders.of(fits, notes)
