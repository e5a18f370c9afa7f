"""Each estimated parameter's formula, bound to the trials, and its place among the coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import count, islice

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.linalg import block_diag

from rtmpt_jax.data.columns import natural_order
from rtmpt_jax.data.trials import ONE_GROUP, level_codes
from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.formulas.factors import Declared
from rtmpt_jax.formulas.groupings import Grouping, groupings_of
from rtmpt_jax.formulas.predictor import Predictor
from rtmpt_jax.formulas.syntax import PERSON, Formula, parse
from rtmpt_jax.parameters.declaration import Parameter
from rtmpt_jax.parameters.people import PersonLaw
from rtmpt_jax.parameters.table import INTERCEPT, Entry, ParameterTable

_MOST_VALUES = 32  # of a covariate or a grouping factor, for each to be a cell


class Grain(Enum):
    """How finely a parameter changes."""

    PERSON = "one value for each person"
    CELL = "a few values for each person"
    TRIAL = "any number"


@dataclass(frozen=True, eq=False)
class Terms:
    """Of one parameter. Without a formula it has an intercept that varies across people."""

    entry: Entry
    predictor: Predictor
    has_formula: bool
    applies: Bool[np.ndarray, " trial"]
    coefficients: list[int]
    """Their places among all parameters' coefficients, in the order of the predictor's basis."""
    effects: dict[str, list[int]]
    """Their places among all effects of each grouping factor."""

    @property
    def coefficient_labels(self) -> list[str]:
        if not self.has_formula:
            return [self.entry.key]
        return [self.entry.coefficient(term) for term in self.predictor.fixed.names]

    def shared_place(self, column: str) -> int:
        shared = self.predictor.shared
        return self.coefficients[list(shared).index(column) - len(shared)]

    def effect_labels(self, grouping: str) -> list[str]:
        return [self.entry.effect(term) for term in self.predictor.varying[grouping].names]


class Predictors:
    """``rows`` are the trials, sorted by person and indexed by what users call them."""

    def __init__(
        self,
        table: ParameterTable,
        formulas: Mapping[str, Formula],
        applies: Mapping[str, Bool[np.ndarray, " trial"]],
        rows: pd.DataFrame,
        declared: Declared,
        groupings: list[Grouping],
        has_groups: bool,
    ) -> None:
        """``formulas`` and the trials that they apply to go by the keys of their parameters.

        Unless it ``has_groups``, each with means of its own, a column ``group`` is a covariate.
        """
        self.table, self.rows = table, rows
        self._group = rows["group"] if has_groups else pd.Series(ONE_GROUP, rows.index)
        used = [set(grouping.written) for grouping in groupings_of(list(formulas.values()))]
        self.groupings = [grouping for grouping in groupings if set(grouping.written) in used]
        labels = {grouping.name: grouping.levels(rows) for grouping in self.groupings}
        self.levels = {name: natural_order(column.unique()) for name, column in labels.items()}
        self.codes = {name: level_codes(column) for name, column in labels.items()}
        self.groups = natural_order(self._group.unique())
        self._first_trials = np.unique(self.codes[PERSON], return_index=True)[1]
        self._require_distinct_groupings()

        self.laws: dict[Entry, PersonLaw] = {}
        """The parameters that follow a law of their own across people, and have no terms."""
        self.terms: dict[str, Terms] = {}
        people = self.rows.iloc[self._first_trials]
        constant = Predictor(
            parse("any ~ 1"), self.groupings, people, {}, people_first=True, scales={}
        )
        self._shared: dict[tuple[str, str], list[Terms]] = {}
        """By the parameters' noun and the column's name."""
        coefficients, effects = count(), {name: count() for name in self.levels}
        for entry in table.estimated:
            formula, law = formulas.get(entry.key), entry.parameter.person_law
            if law and not formula:
                self.laws[entry] = law
                continue
            trials = applies.get(entry.key, np.ones(len(rows), bool))
            predictor = self._bound(entry, formula, trials, declared) if formula else constant
            places = list(islice(coefficients, len(predictor.transform) - len(predictor.shared)))
            sharers = [
                self._shared.setdefault((entry.parameter.noun, x), []) for x in predictor.shared
            ]
            for name, earlier in zip(predictor.shared, sharers, strict=True):
                places.append(earlier[0].shared_place(name) if earlier else next(coefficients))
            self.terms[entry.key] = Terms(
                entry,
                predictor,
                formula is not None,
                trials,
                places,
                {g: list(islice(effects[g], len(v.names))) for g, v in predictor.varying.items()},
            )
            for earlier in sharers:
                earlier.append(self.terms[entry.key])
        self._require_sharers()

    def _require_sharers(self) -> None:
        for (noun, name), (first, *others) in self._shared.items():
            formula = first.predictor.formula
            if not others:
                raise InputError(
                    f"In '{formula.text}' no other {noun} shares the effect of {name}. Name all "
                    "that do, as in 'do, dn ~ shared(x)'."
                )
            for other in others:
                if not first.predictor.fixed.codes_like(other.predictor.fixed, formula.shared):
                    raise InputError(
                        f"{first.entry.key} and {other.entry.key} cannot share the effect of "
                        f"{name}: their trials give it other levels, ranks or scales."
                    )

    @property
    def shared_labels(self) -> list[list[str]]:
        """For each shared effect, the coefficients that it stands for."""
        return [[x.entry.coefficient(name) for x in of] for (_, name), of in self._shared.items()]

    def _require_distinct_groupings(self) -> None:
        people = self.codes[PERSON]
        for name, written in self.groupings[1:]:
            if PERSON in written and len(self.levels[name]) == people.max() + 1:
                raise InputError(
                    f"{name} has one level for each person, so it cannot be told from the person. "
                    "Write (1 | person), or for people nested in labs (1 | lab/person)."
                )

    def _bound(
        self, entry: Entry, formula: Formula, applies: np.ndarray, declared: Declared
    ) -> Predictor:
        rows = self.rows[applies]
        if self._group[applies].nunique() < len(self.groups):
            raise InputError(
                f"The design cannot identify '{formula.text}': some group has no trials in which "
                f"{entry.key} occurs. The groups are {listing(self.groups)}."
            )
        shares_block = entry.parameter.spread.block is not None
        scales = {
            name: first.predictor.shared[name]
            for (noun, name), (first, *_) in self._shared.items()
            if noun == entry.parameter.noun
        }
        predictor = Predictor(
            formula, self.groupings, rows, declared, people_first=shares_block, scales=scales
        )
        if len(self.groups) > 1:
            predictor.require_identified_in("group")
        return predictor

    @property
    def people(self) -> int:
        return len(self.levels[PERSON])

    @property
    def coefficient_count(self) -> int:
        return len({place for terms in self.terms.values() for place in terms.coefficients})

    @cached_property
    def membership(self) -> Float[np.ndarray, "group person"]:
        return np.eye(len(self.groups))[:, level_codes(self._group)[self._first_trials]]

    @cached_property
    def between_people(self) -> dict[str, Int[np.ndarray, " person"]]:
        """The grouping factors that no person changes in, with each person's level."""
        theirs = {name: codes[self._first_trials] for name, codes in self.codes.items()}
        person = self.codes[PERSON]
        return {n: level for n, level in theirs.items() if (level[person] == self.codes[n]).all()}

    @property
    def terms_as_listed(self) -> list[Terms]:
        """With p2 before p10."""
        kinds, names = self.table.declared, natural_order(x.name for x in self.table.entries)
        return sorted(
            self.terms.values(),
            key=lambda x: (kinds.index(x.entry.parameter), names.index(x.entry.name)),
        )

    def has_formula(self, parameter: Parameter) -> bool:
        return any(t.has_formula and t.entry.parameter == parameter for t in self.terms.values())

    def _within_people(self, terms: Terms) -> tuple[list[str], list[str]]:
        """The covariates, and the columns of grouping factors, that change within some person."""
        columns = [
            column
            for grouping in self.groupings
            if terms.effects[grouping.name] and grouping.name not in self.between_people
            for column in grouping.columns
            if column != PERSON
        ]
        return terms.predictor.within_people, columns

    def grain(self, key: str) -> Grain:
        if key not in self.terms:
            return Grain.PERSON
        predictor = self.terms[key].predictor
        covariates, columns = self._within_people(self.terms[key])
        if not covariates and not columns:
            return Grain.PERSON
        values = predictor.rows[[*dict.fromkeys(covariates + columns)]].nunique()
        fits_in_cells = (values <= _MOST_VALUES) | values.index.isin(predictor.factor_variables)
        return Grain.CELL if fits_in_cells.all() else Grain.TRIAL

    def cells(self, key: str) -> Int[np.ndarray, " trial"]:
        """Each trial's cell within its person, for a parameter of that grain, and otherwise 0."""
        cell = np.zeros(len(self.rows), int)
        if self.grain(key) is Grain.CELL:
            terms = self.terms[key]
            covariates, columns = self._within_people(terms)
            by_cell = terms.predictor.rows.groupby(list(dict.fromkeys(covariates + columns)))
            cell[terms.applies] = by_cell.ngroup()
        return cell

    @property
    def coefficient_labels(self) -> list[str]:
        return [label for terms in self.terms.values() for label in terms.coefficient_labels]

    def effect_labels(self, grouping: str) -> list[str]:
        return [label for terms in self.terms.values() for label in terms.effect_labels(grouping)]

    def transform(self, grouping: str | None = None, *, reported: bool = False) -> np.ndarray:
        """From the basis of the coefficients, or of a grouping's effects, to the terms as written.

        They stay on the link scales, unless they are to be ``reported``.
        """
        blocks = []
        for terms in self.terms.values():
            columns = terms.predictor.varying[grouping] if grouping else terms.predictor
            scale = terms.entry.parameter.link.coefficient_scale if reported else 1
            blocks.append(scale * columns.transform)
        if grouping:
            return block_diag(*blocks)
        places = [place for terms in self.terms.values() for place in terms.coefficients]
        return block_diag(*blocks) @ np.eye(self.coefficient_count)[places]


def suffixes(terms: list[str]) -> list[str]:
    """What follows a parameter's name in the labels of its effects."""
    return ["" if term == INTERCEPT else f": {term}" for term in terms]
