"""From the table of a comparison of orders to its answer, in words."""

import numpy as np
import pandas as pd

from rtmpt_jax.analysis.evidence import factor_in_words, is_clear
from rtmpt_jax.errors import listing

FITTING = 10.0  # a kind of time whose log evidence is further behind does not fit


class _Kind:
    """The rival orders under one kind of time."""

    def __init__(self, name: str, rows: pd.DataFrame) -> None:
        self.name, self._rows = name, rows
        self.is_weighed = bool(rows["log_evidence"].notna().all())
        self.best, self._next = (
            row for _, row in rows.sort_values("log_evidence", ascending=False)[:2].iterrows()
        )
        self.lead = self.best["log_evidence"] - self._next["log_evidence"]
        error = np.hypot(self.best["log_evidence_error"], self._next["log_evidence_error"])
        self.leader = self.best["order"] if is_clear(self.lead, error) else None

    def _by_evidence(self) -> str:
        if not self.is_weighed:
            row = self._rows[self._rows["log_evidence"].isna()].iloc[0]
            return f"'{row['order']}' has no evidence. {row['problem']}"
        factor = f"a Bayes factor of {factor_in_words(self.lead)}"
        if self.leader is None:
            return f"no clear lead, with {factor} for '{self.best['order']}'."
        text = f"'{self.leader}' leads '{self._next['order']}' by {factor}."
        if rare := self.best["rare"]:
            text += (
                f" But in it {rare}, so that process only adds a stage to the times. That can "
                "stand in for a skewed motor time, and says nothing about order."
            )
        return text

    def _by_people(self) -> str:
        if self._rows["loo_person_difference"].isna().any():
            return " Leaving people out is not reliable here."
        (_, first), (_, second) = self._rows.sort_values("loo_person_difference")[:2].iterrows()
        difference, error = second["loo_person_difference"], second["loo_person_se"]
        size = f"{difference:.1f} +- {error:.1f}"
        if difference > 2 * error:
            return f" '{first['order']}' predicts new people better, by {size}."
        return f" New people are predicted about equally well ({size} for '{first['order']}')."

    def __str__(self) -> str:
        return f"{self.name}: {self._by_evidence()}{self._by_people()}"


class Verdict:
    def __init__(self, table: pd.DataFrame) -> None:
        self._table = table
        self._kinds = [_Kind(str(name), rows) for name, rows in table.groupby("kind", sort=False)]
        top = (table["log_evidence"] - table["log_evidence_error"]).max()
        self._behind = {
            kind.name: top - kind.best["log_evidence"] - kind.best["log_evidence_error"]
            for kind in self._kinds
        }
        self._fitting = [kind for kind in self._kinds if self._behind[kind.name] < FITTING]

    @property
    def winner(self) -> str | None:
        """The order that clearly leads under every kind that fits, and by no idle process."""
        leaders = {None if kind.best["rare"] else kind.leader for kind in self._fitting}
        is_whole = all(kind.is_weighed for kind in self._kinds)
        return leaders.pop() if is_whole and len(leaders) == 1 else None

    def _answer(self) -> str:
        fitting, winner = listing(kind.name for kind in self._fitting), self.winner
        if lacking := [kind.name for kind in self._kinds if not kind.is_weighed]:
            return f"No order can be named, since the evidence is lacking under {listing(lacking)}."
        if winner is None:
            leaders = {kind.leader for kind in self._fitting}
            reason = "No order has a clear lead under every kind of time that fits"
            if None not in leaders and len(leaders) == 1:
                reason = "The leader owes its lead to a process that hardly ever varies in outcome"
            return f"The data do not decide the order. {reason} ({fitting})."
        least = factor_in_words(min(kind.lead for kind in self._fitting))
        text = (
            f"The order is '{winner}'. It wins by a Bayes factor of at least {least} under every "
            f"kind of time that fits ({fitting})."
        )
        if others := [kind.name for kind in self._kinds if kind.leader != winner]:
            return f"{text} It does not win under {listing(others)}, which the data reject."
        if len(self._kinds) == 1:
            return f"{text} No other kind was tried."
        return text if self._kinds == self._fitting else f"{text} It wins under the others too."

    def paragraphs(self) -> list[str]:
        found = [self._answer()]
        if not self._table["converged"].all():
            late = self._table[~self._table["converged"]]
            names = listing(
                f"'{order}' under {kind}" for order, kind in late[["order", "kind"]].to_numpy()
            )
            found.append(f"NOT CONVERGED: {names}. Extend these fits before you report this.")
        for kind in self._kinds:
            behind = self._behind[kind.name]
            worse = (
                f" This kind is behind the best by at least {factor_in_words(behind)}."
                if behind >= FITTING and kind.is_weighed
                else ""
            )
            found.append(f"{kind}{worse}")
        return found
