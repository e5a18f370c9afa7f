"""Convergence and modes, in plain words."""

import numpy as np
import pandas as pd

from rtmpt_jax.errors import listing
from rtmpt_jax.estimands import Estimands
from rtmpt_jax.results.diagnostics import LEAST_ESS, MOST_R_HAT
from rtmpt_jax.results.draws import Draws
from rtmpt_jax.results.tables import show
from rtmpt_jax.samplers.chain import CHAINS
from rtmpt_jax.samplers.convergence import MOST_R_HAT_ELSEWHERE
from rtmpt_jax.samplers.modes import LEAST_MASS
from rtmpt_jax.samplers.run import MOST_DIVERGENT

_DOMINANT = 2.0  # in the variance of one log-likelihood; an ordinary trial has under 0.5


def _worst(table: pd.DataFrame, column: str) -> tuple[float, str]:
    row = table.loc[table[column].idxmax() if column == "r_hat" else table[column].idxmin()]
    return row[column], " ".join(row[: table.columns.get_loc("median")])


def shortfalls(tables: dict[str, pd.DataFrame], draws: Draws) -> list[str]:
    """Each way in which the fit has not converged."""
    found, outcome = [], draws.outcome
    if outcome.stuck:
        found.append("a chain hardly moves")
    if outcome.hopeless:
        found.append("the chains sit in different places, so sampling was given up early")
    if outcome.crossed:
        found.append("chains have crossed between modes, so the modes' weights do not hold")
    if (share := draws.divergent_share) > MOST_DIVERGENT:
        found.append(f"{share:.1%} of the trajectories diverged (at most {MOST_DIVERGENT:.0%})")
    if outcome.unsettled_people:
        people = draws.modes[0].posterior.indexes["person"][outcome.unsettled_people]
        found.append(f"the weights of two explanations of person {listing(people)} are not settled")
    ess, name = _worst(tables["population"], "ess_bulk")
    if ess < LEAST_ESS:
        found.append(f"bulk ESS is {int(ess)} for {name} (it must reach {LEAST_ESS})")
    for level, table in tables.items():
        limit = MOST_R_HAT if level == "population" else MOST_R_HAT_ELSEWHERE
        if (table["r_hat"] > limit).any():
            r_hat, name = _worst(table, "r_hat")
            found.append(f"R-hat is {r_hat:.4f} for {level} {name} (at most {limit})")
    return found


def convergence(tables: dict[str, pd.DataFrame], draws: Draws, device: str | None) -> str:
    outcome, where = draws.outcome, {None: "", "cpu": " on the CPU"}.get(device, f" on {device}")
    if problems := shortfalls(tables, draws):
        advice = (
            "More iterations are unlikely to help: look for extreme times, or simplify the model."
            if outcome.hopeless
            else "Continue with `rtmpt extend DIR` or `fit.extend()`."
        )
        return (
            f"NOT CONVERGED after {outcome.iterations:,} iterations{where}: {'; '.join(problems)}. "
            f"Do not report these estimates. {advice}"
        )
    population = tables["population"]
    return (
        f"Converged: R-hat at most {population['r_hat'].max():.3f} and bulk ESS at least "
        f"{int(population['ess_bulk'].min())} for population means and SDs, "
        f"from {CHAINS} chains of {draws.length:,} draws{where}."
    )


def _side_by_side(modes: pd.DataFrame, estimands: Estimands) -> str:
    means = modes[~modes["quantity"].isin(estimands.sds)]
    table = means.pivot_table("median", ["quantity", "name", "group"], "mode", sort=False)
    return show(table.add_prefix("mode ").reset_index().rename_axis(columns=None))


def about_modes(modes: pd.DataFrame, estimands: Estimands) -> list[str]:
    each = modes.drop_duplicates("mode")
    credible, light = each[each["sampled"]], each[~each["sampled"]]
    doubtful = light[light["mass"] * np.exp(light["log_mass_error"].clip(upper=50)) > LEAST_MASS]
    lines = []
    if len(credible) > 1:
        shares = ", ".join(f"{mass:.0%}" for mass in credible["mass"])
        lines.append(
            f"The data allow {len(credible)} different explanations (separate modes), with about "
            f"{shares} of the posterior; each weight is uncertain by a factor of up to "
            f"{np.exp(credible['log_mass_error'].max()):.2g}. The summary mixes them in those "
            "shares, so its intervals may span values that none supports. Report each."
        )
    lines += [
        f"A further explanation (mode {row.mode}) has about {row.mass:.2%} of the posterior and is "
        f"left out of the summary. That weight is uncertain by a factor of "
        f"{np.exp(min(row.log_mass_error, 50)):.2g}, so it cannot be ruled out."
        for row in doubtful.itertuples()
    ]
    if lines:
        lines.append(
            _side_by_side(
                modes[modes["mode"].isin([*credible["mode"], *doubtful["mode"]])], estimands
            )
        )
    if count := len(light) - len(doubtful):
        lines.append(
            f"The search also found {count} {'modes' if count > 1 else 'mode'} with under "
            f"{LEAST_MASS:.0%} of the posterior; see modes.csv or `fit.modes()`."
        )
    return lines


def about_divergences(draws: Draws) -> list[str]:
    count, share = draws.divergences, draws.divergent_share
    return (
        [f"{count} of the trajectories ({share:.2%}) diverged and were rejected."] if count else []
    )


def about_priors(population: pd.DataFrame, estimands: Estimands) -> list[str]:
    """The contaminants' own parameters are marked, but nobody fits a model to learn those."""
    marked = population["mostly_prior"] & ~population["quantity"].isin(estimands.nuisances)
    keys = estimands.rows("population")["key"][marked]
    mostly = (
        f"The data say little about {listing(keys, 20)}. These estimates are mostly their prior "
        "(mostly_prior in the summary), and would change with it."
    )
    return [mostly] if len(keys) else []


def about_trials(stats: pd.DataFrame) -> list[str]:
    if stats["contaminant"].any():
        return [
            f"About {stats['contaminant'].mean():.1%} of the trials are contaminants, and "
            f"{(stats['contaminant'] > 0.5).sum():,} are more likely so than not; see "
            "trial_stats.csv or `fit.trial_stats`."
        ]
    strong = stats[stats["influence"] > _DOMINANT].sort_values("influence", ascending=False)
    if strong.empty or "rt" not in strong:
        return []
    named = [
        f"row {row} (person {person}, {rt:.0f} ms)"
        for row, person, rt in strong[["row", "person", "rt"]].to_numpy()
    ]
    return [
        f"{len(strong):,} of the trials dominate their person's estimates: {listing(named)}. If "
        "they are lapses or anticipations, fit with contaminants (--contaminants)."
    ]
