"""An RT-MPT model bound to labelled trials and priors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from rtmpt_jax.data.categories import category_codes
from rtmpt_jax.data.columns import numbers
from rtmpt_jax.data.raw import RawData
from rtmpt_jax.data.reading import read_trials
from rtmpt_jax.data.tables import Source
from rtmpt_jax.data.trials import Trials
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.formulas.syntax import PERSON, Formula, parse
from rtmpt_jax.hierarchy.labels import Labels
from rtmpt_jax.hierarchy.prior import settings_of
from rtmpt_jax.likelihoods.contaminants import CONTAMINANTS, LOG_SD, MEDIAN
from rtmpt_jax.likelihoods.protocol import Arrangement, Untimed
from rtmpt_jax.likelihoods.tree.arrangement import arrange
from rtmpt_jax.likelihoods.tree.likelihood import TreeLikelihood
from rtmpt_jax.models import gibbs, tree_remarks
from rtmpt_jax.models.bound import BoundModel, Description, parsed, prepared, wanted_by
from rtmpt_jax.models.jumping import JumpingPosterior
from rtmpt_jax.parameters.declaration import LKJ
from rtmpt_jax.parameters.settings import PriorChoice, PriorSettings, Setting, by_name, documented
from rtmpt_jax.parameters.table import Entry, ParameterTable
from rtmpt_jax.samplers import hmc
from rtmpt_jax.samplers.chain import Sampler
from rtmpt_jax.target import Responses
from rtmpt_jax.times import PROCESS_TIMES
from rtmpt_jax.times.motor import MOTOR_SD, MOTOR_TIMES
from rtmpt_jax.times.process import exponential
from rtmpt_jax.times.process.exponential import PROBABILITY
from rtmpt_jax.trees.model import Model
from rtmpt_kernels.arrays import as_input

FAMILY = "rtmpt"
_OF_THE_TREES = "text", "restrictions", "response_map"


def settings_for(model: Model) -> dict[str, Setting]:
    parameters = PROBABILITY, *model.kind.parameters, model.motor.mean, *model.motor.others
    declared = settings_of((*parameters, CONTAMINANTS), MEDIAN, LOG_SD)
    return declared | by_name(x for x in model.kind.settings if x.name in (*declared, LKJ.name))


SETTINGS = settings_of(
    [
        *exponential.PARAMETERS,
        *(p for kind in PROCESS_TIMES.values() for p in kind.parameters),
        *(p for motor in MOTOR_TIMES.values() for p in (motor.mean, *motor.others)),
        CONTAMINANTS,
    ],
    MEDIAN,
    LOG_SD,
    LKJ,
)
"""Those of all kinds of time."""


class Priors(PriorSettings):
    __doc__ = f"""A tree model's priors, in seconds. ``priors="paper"`` gives those of ``rtmpt``.

    Settings for means, times, rates, effects and xi take one number, or a mapping such as
    ``{{"g+": 0.05}}`` in which ``"*"`` stands for all others. Motor settings are keyed by response.
    {documented(SETTINGS)}
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(SETTINGS, settings)


def _by_key(model: Model, formulas: Sequence[Formula]) -> dict[str, Formula]:
    """``motor`` stands for every motor time."""
    known = [*(entry.key for entry in model.table.estimated), CONTAMINANTS.key]
    found: dict[str, Formula] = {}
    for formula, target in ((x, target) for x in formulas for target in x.targets):
        written = target if target.startswith("motor[") else "".join(target.split())
        keys = list(dict.fromkeys(map(model.table.canonical, model.kind.spelled_out(written))))
        keys = [key for key in keys if key in known] or keys
        if target == "motor" and target not in model.processes:
            keys = list(model.table.keys(model.motor.mean))
        if keys[0] not in known:
            raise InputError(
                f"The formula '{formula.text}' is not for an estimated parameter. Use motor or one "
                f"of {listing(known, 40)}."
            )
        for key in keys:
            if found.setdefault(key, formula) is not formula:
                raise InputError(f"There are two formulas for {key}, or for what it equals.")
    return found


def _without_placeholders(model: Model, formulas: dict[str, Formula], trials: Trials) -> Trials:
    """A covariate holds numbers if its only text, such as '-', is on trials that do not use it."""
    rows = trials.rows
    for name in set(wanted_by(list(formulas.values())).covariates) - {
        "person",
        "group",
        "tree",
        "item",
    }:
        keys = [key for key, formula in formulas.items() if name in formula.variables]
        used = rows["tree"].isin([tree for key in keys for tree in model.trees_with(key)])
        values = numbers(rows[name])
        is_text = values.isna() & rows[name].notna() & (rows[name] != "")
        if is_text.any() and values[used].notna().all() and name not in trials.declared:
            rows = rows.assign(**{name: values})
    return replace(trials, rows=rows)


@dataclass(frozen=True, eq=False)
class BoundTree(BoundModel):
    model: Model
    times: bool

    posterior_type = JumpingPosterior
    has_groups = True

    def __post_init__(self) -> None:
        if not self.model.processes or not (self.times or self.model.free_probabilities):
            raise InputError("The model has no process to estimate.")
        if not self.times and (self.contaminants or self.timeouts):
            raise InputError("Contaminants and deadlines need the times.")
        if self.model.stated_times and not self.times:
            raise InputError("A fit of the counts alone has no kind of process or motor time.")
        edges = [edge for path in self.model.paths for edge in path.edges]
        if self.model.process_times != "exponential" and not any(map(self.model.is_timed, edges)):
            raise InputError("No process takes time, so leave out the kind of process time.")
        keys = [entry.key for entry in self.table.entries]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise InputError(f"A process cannot be called '{twice[0]}'. Rename it.")
        super().__post_init__()

    @classmethod
    def read(
        cls,
        model: Model,
        source: Source,
        *,
        formulas: str | Sequence[str] = (),
        contaminants: bool | None = None,
        times: bool = True,
        process_times: str = Model.process_times,
        motor_times: str | None = None,
        priors: PriorChoice = None,
        planned: bool = False,
        **options: Any,
    ) -> Self:
        """The arguments are those of `fit`, and ``options`` those of `RawData`."""
        model = model.with_times(process_times, motor_times)
        raw = RawData.of(source, **options)
        read = parsed(formulas, raw.headings)
        _by_key(model, read)  # a wrong name fails before a long file is read
        trials = read_trials(model, raw, wanted_by(read), with_times=times, planned=planned)
        trials = _without_placeholders(model, _by_key(model, read), trials)
        chosen = contaminants if times else bool(contaminants)
        settings = PriorSettings.of(settings_for(model), priors)
        return cls(
            *prepared(trials, settings, read, chosen, raw, planned=planned), model, bool(times)
        )

    @cached_property
    def table(self) -> ParameterTable:
        if not self.times:
            return self.model.table.only(PROBABILITY)
        return self.model.table.plus([Entry.of(CONTAMINANTS, "rate")] if self.contaminants else [])

    @property
    def explained(self) -> list[str]:
        return ["tree", "category", "rt"] if self.times else ["tree", "category"]

    def formulas_by_key(self) -> dict[str, Formula]:
        by_key, estimated = (
            _by_key(self.model, self.formulas),
            self.table.keys(*self.table.declared),
        )
        if CONTAMINANTS.key in by_key and CONTAMINANTS.key not in estimated:
            raise InputError("There is a formula for contaminants, but the model is to have none.")
        return {key: formula for key, formula in by_key.items() if key in estimated}

    def applies(self, key: str, rows: pd.DataFrame) -> Bool[np.ndarray, " trial"]:
        return rows["tree"].isin(self.model.trees_with(key)).to_numpy()

    @cached_property
    def categories(self) -> Int[np.ndarray, " trial"]:
        """A time-out gets the first category of its tree."""
        table, trees = self.trials.table, [category.tree for category in self.model.categories]
        codes = category_codes(self.model, table)
        return np.where(codes < 0, table["tree"].map(trees.index), codes)

    @property
    def inequalities(self) -> list[str]:
        return self.model.inequalities

    @cached_property
    def untimed(self) -> Untimed | None:
        whole = np.array([category in self.trials.untimed for category in self.model.categories])
        lacking = np.isnan(self.responses.rt)
        if not (whole.any() or lacking.any()):
            return None
        return Untimed(as_input(whole), as_input(lacking & ~whole[self.responses.category]))

    def _arrange(self) -> Arrangement:
        return arrange(self.model, self.predictors, self.responses, self.planned)

    @property
    def likelihood(self) -> TreeLikelihood:
        likelihood = self.target.observation.likelihood
        assert isinstance(likelihood, TreeLikelihood)
        return likelihood

    def _label(self, labels: Labels) -> None:
        with_laws = [entry.parameter for entry in self.predictors.laws]
        normal = [parameter for parameter in self.table.declared if parameter not in with_laws]
        derived = [derivation.reported_as for derivation in self.table.derivations]
        first = [parameter for parameter in exponential.PARAMETERS if parameter in normal + derived]
        reported = list(dict.fromkeys(first + normal))
        for parameter in reported:
            labels.add_cells(parameter)
        labels.add_coefficients(("term", "group"))
        for parameter in reported:
            if parameter in normal:
                labels.add_sds(parameter)
            labels.add_people(parameter)
        if MOTOR_SD in with_laws:
            add = labels.estimands.add
            add("motor_sd", "population", (), {"omega": "motor_sd"}, of=MOTOR_SD)
            add("person_motor_sd", "person", (PERSON,), {"sigma": "sigma"}, of=MOTOR_SD)
        labels.add_layers("item_parameter")

    def sampler(self, name: str) -> Sampler:
        if name == "hmc":
            return hmc.advance
        beyond = {
            "other times than exponential processes and a normal motor": self.model.stated_times,
            "item effects or other grouping factors": len(self.predictors.groupings) > 1,
            "covariates that change from trial to trial": self.likelihood.per_trial,
            "a formula for the motor SD or for contaminants": any(
                map(self.predictors.has_formula, (MOTOR_SD, CONTAMINANTS))
            ),
            "shared effects": self.predictors.shared_labels,
            "deadlines": self.timeouts,
            "untimed trials": self.untimed is not None,
            "counts without times": not self.times,
        }
        if found := [what for what, present in beyond.items() if present]:
            raise InputError(f"The Gibbs sampler cannot fit {found[0]}. Use the sampler hmc.")
        return gibbs.Gibbs.of(self.target.structure, self.data.design)

    def labelled(self, responses: Responses) -> pd.DataFrame:
        table = super().labelled(responses)
        as_given = np.argsort(self.order)
        category = np.asarray(responses.category)[as_given]
        names = np.array([c.name for c in self.model.categories], object)[category]
        table["category"] = np.where(np.isinf(responses.rt)[as_given], None, names)
        return table if self.times else table.drop(columns="rt")

    def remarks(self) -> list[str]:
        remarks = tree_remarks.about_design(self.model, self.predictors, self.times)
        if self.times:
            remarks += tree_remarks.about_motor_times(self.model, self.trials.untimed)
            remarks += tree_remarks.about_sums(self.model, self.trials.untimed)
            remarks += tree_remarks.about_untimed(self.model, self.trials.untimed)
        if self.times and not self.contaminants:
            remarks += tree_remarks.about_extreme_times(self.trials.table)
        return remarks

    def _family_words(self) -> str:
        return tree_remarks.in_a_paper(self.model, self.times)

    def summary_words(self) -> str:
        text = "Values are those of the median person, and SDs are across people."
        if self.times:
            scale = "of logs" if self.model.motor.is_exponential else "in ms"
            text += (
                f" SDs of motor times are {scale}. A process has its plus outcome with the "
                "probability shown, and otherwise its minus outcome."
            )
        if self.formulas:
            text += " Coefficients are on probits, log times, or motor times in ms."
        if any(isinstance(x.meaning, str) and x.meaning != x.key for x in self.table.entries):
            text += " Parameters that were set equal are listed under each name."
        if self.predictors.shared_labels:
            text += " A shared effect is listed for each of its parameters."
        return text

    def describe(self) -> Description:
        return {
            "family": FAMILY,
            "model": {name: vars(self.model)[name] for name in _OF_THE_TREES},
            "priors": dict(self.priors.values),
            "formulas": [[formula.text, formula.person_column] for formula in self.formulas],
            "options": {
                "times": self.times,
                "contaminants": self.contaminants,
                "timeouts": self.timeouts,
                **self.model.stated_times,
                **({"untimed": self.trials.untimed} if self.trials.untimed else {}),
            },
        }

    @classmethod
    def restore(cls, description: Description, trials: Trials) -> Self:
        (text, restrictions, responses), options = (
            map(description["model"].get, _OF_THE_TREES),
            dict(description["options"]),
        )
        kinds = {
            name: options.pop(name) for name in ("process_times", "motor_times") if name in options
        }
        options.pop("untimed", None)  # the trials say so too
        model = Model(text, tuple(restrictions), tuple(map(tuple, responses)), **kinds)
        return cls(
            trials=trials,
            priors=PriorSettings(settings_for(model), description["priors"]),
            formulas=tuple(parse(*entry) for entry in description["formulas"]),
            planned=False,
            model=model,
            **options,
        )
