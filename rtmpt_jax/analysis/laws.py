"""Which law links response time to a covariate? The four forms of Rouder et al. (2008)."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rtmpt_jax.analysis.comparison import compare
from rtmpt_jax.api import TABLE_OPTIONS, regress
from rtmpt_jax.data.raw import RawData
from rtmpt_jax.data.tables import Source
from rtmpt_jax.errors import InputError
from rtmpt_jax.formulas.factors import NAME
from rtmpt_jax.formulas.syntax import parse
from rtmpt_jax.journal.tables import as_html
from rtmpt_jax.models.bound import parsed
from rtmpt_jax.models.regression import DEFAULT_DISTRIBUTION, BoundRegression, rate_first
from rtmpt_jax.progress import working
from rtmpt_jax.results.fit import Fit
from rtmpt_jax.results.tables import show
from rtmpt_jax.storage.checkpoint import one_job

FORMS = {
    "exponential": "{x}",
    "power": "log({x})",
    "exponential_in_rank": "rank({sign}{x})",
    "power_in_rank": "log(rank({sign}{x}))",
}


@dataclass(frozen=True, eq=False, repr=False)
class Laws:
    fits: dict[str, Fit]
    table: pd.DataFrame
    """As from `compare`."""
    covariate: str

    def verdict(self) -> str:
        """Each fit's, with what all of them say said once."""
        verdicts = {name: fit.verdict().split("\n\n") for name, fit in self.fits.items()}
        first = next(iter(verdicts.values()))
        shared = [
            text for text in first[1:] if all(text in verdict for verdict in verdicts.values())
        ]
        separate = [
            f"{name}: " + "\n".join(text for text in verdict if text not in shared)
            for name, verdict in verdicts.items()
        ]
        return "\n\n".join([*separate, *shared])

    def __repr__(self) -> str:
        return f"{self.verdict()}\n\n{show(self.table)}"

    def _repr_html_(self) -> str:
        return as_html(self.verdict(), self.table)


def law_formulas(formula: str, covariate: str, rank_from: str) -> dict[str, str]:
    """The formula with the covariate in each of the four forms."""
    if rank_from not in ("largest", "smallest"):
        raise InputError(f"Ranks count from the 'largest' or the 'smallest', not {rank_from!r}.")
    uses = {f.text.strip("`") for f in parse(formula).factors if covariate in f.variables}
    if uses != {covariate}:
        raise InputError(
            f"Write {covariate} in the formula as it is, with no function around it, as in "
            f"'rt ~ {covariate} + (1 + {covariate} | person) + (1 | item)'."
        )
    target, _, terms = formula.partition("~")

    def written(form: str) -> Callable[[re.Match[str]], str]:
        sign = "-" if rank_from == "largest" else ""
        return lambda m: form.format(x=m[0], sign=sign) if covariate in m.groups() else m[0]

    return {name: f"{target}~{NAME.sub(written(form), terms)}" for name, form in FORMS.items()}


@one_job()
def compare_laws(
    formula: str | Sequence[str],
    trials: Source,
    covariate: str,
    *,
    rank_from: str = "largest",
    **options: Any,
) -> Laws:
    """Fit the exponential and the power law, in a covariate and in its rank, and compare them.

    Args:
        formula: With the covariate as it is: ``"rt ~ x + (1 + x | person) + (1 | item)"``. In a
            list, the formulas for the shift and the shape stay as they are.
        trials: As in `regress`.
        covariate: Its name.
        rank_from: The value that has rank 1. In the paper it is the "largest" frequency.
        options: Those of `regress`. A ``checkpoint`` gets each law's name appended.
    """
    checkpoint, distribution = (
        options.pop("checkpoint", None),
        options.get("distribution", DEFAULT_DISTRIBUTION),
    )
    raw = RawData.of(trials, **{name: options.pop(name, None) for name in TABLE_OPTIONS})
    rate, *others = (f.text for f in rate_first(parsed(formula, raw.headings), distribution))
    laws = {
        name: [text, *others] for name, text in law_formulas(rate, covariate, rank_from).items()
    }
    for formulas in laws.values():  # a covariate of 0 fails before any law is fitted
        BoundRegression.read(formulas, raw, distribution=distribution)
    fits = {
        name: regress(formulas, raw, checkpoint=checkpoint and f"{checkpoint}.{name}", **options)
        for name, formulas in laws.items()
    }
    with working("Comparing", options.get("progress", True)):
        return Laws(fits, compare(fits), covariate)
