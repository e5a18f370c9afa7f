"""The result of a fit."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from rtmpt_jax import folders
from rtmpt_jax.data.trials import in_ms
from rtmpt_jax.errors import InputError
from rtmpt_jax.estimands import LEVELS, draws_of
from rtmpt_jax.files import PathLike, prepare_folder, write_text
from rtmpt_jax.journal.tables import as_html
from rtmpt_jax.models.bound import BoundModel
from rtmpt_jax.results import diagnostics, prior, verdict
from rtmpt_jax.results.arviz import Groups
from rtmpt_jax.results.draws import Draws
from rtmpt_jax.results.sampling import sample
from rtmpt_jax.results.settings import Settings
from rtmpt_jax.results.tables import show, write_csv
from rtmpt_jax.samplers.modes import masses
from rtmpt_jax.samplers.run import Run
from rtmpt_jax.storage import fits, netcdf, sampler_state, version1
from rtmpt_jax.storage.checkpoint import Log


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """Posterior draws with the model, trials, priors and settings that gave them.

    Print it to see the verdict on convergence and modes, and then the summary.
    """

    bound: BoundModel
    settings: Settings
    draws: Draws
    _trial_stats: pd.DataFrame
    log: Log
    device: str | None
    """Where the chains last ran: "cpu", or a GPU's name. Files of version 1 do not say."""
    run: Run | None
    """The sampler's state. Without it, `extend` warms up again."""
    versions: dict[str, str]

    @classmethod
    def sampled(
        cls,
        bound: BoundModel,
        settings: Settings,
        start: tuple[Run | None, Log] | None = None,
        checkpoint: PathLike | None = None,
        device: str = "auto",
        progress: bool = True,
    ) -> "Fit":
        versions = {name: version(name) for name in ("rtmpt-jax", "jax", "blackjax")}
        sampled = sample(bound, settings, start, checkpoint, device, progress)
        return cls(bound, settings, *sampled, versions)

    @property
    def mode_posteriors(self) -> list[xr.Dataset]:
        """The draws in each credible mode, heaviest first."""
        return [mode.posterior for mode in self.draws.modes]

    @property
    def trials(self) -> pd.DataFrame:
        """The fitted trials in the input's order, with times in ms and the user's other columns."""
        return in_ms(self.bound.trials.with_others())

    @property
    def dropped(self) -> pd.DataFrame:
        """The trials that the outlier rule left out."""
        return in_ms(self.bound.trials.with_others(dropped=True))

    @property
    def dropped_counts(self) -> pd.DataFrame:
        """How many those are, for each person and category."""
        return self.bound.trials.dropped_counts()

    @property
    def trial_stats(self) -> pd.DataFrame:
        """The trials, each with its influence and its probability of being a contaminant.

        Influence is the posterior variance of the trial's log-likelihood.
        """
        return self.trials.merge(
            self._trial_stats, left_index=True, right_index=True, suffixes=("_given", "")
        )

    @cached_property
    def _masses(self) -> np.ndarray:
        return masses([mode.evidence for mode in self.draws.modes])

    def _mixed(self, by_mode: list[xr.Dataset]) -> xr.Dataset:
        """Take each draw from one of the modes, in proportion to their masses."""
        shape = by_mode[0].sizes["chain"], by_mode[0].sizes["draw"]
        rank = np.random.default_rng(self.settings.seed).permutation(np.prod(shape)).reshape(shape)
        mode = np.searchsorted(np.cumsum(self._masses), (rank + 0.5) / rank.size)
        mixed = by_mode[0]
        for index, other in enumerate(by_mode[1:], 1):
            mixed = mixed.where(xr.DataArray(mode != index, dims=("chain", "draw")), other)
        return mixed

    @cached_property
    def posterior(self) -> xr.Dataset:
        """All draws, as probabilities and in ms, with named coordinates."""
        return self._mixed(self.mode_posteriors)

    @cached_property
    def parameters(self) -> xr.Dataset:
        """The same draws on the link scales, as docs/files.md lists them."""
        return self._mixed([mode.parameters for mode in self.draws.modes])

    @cached_property
    def idata(self) -> xr.DataTree:
        """The fit as ArviZ takes it. Its log-likelihood, log prior and posterior predictive draws
        are computed when they are first read."""
        return Groups(self.bound, self.draws, self.settings.seed).tree()

    @cached_property
    def _tables(self) -> dict[str, pd.DataFrame]:
        return {level: self._table(level) for level in diagnostics.JUDGED}

    def _table(self, level: str) -> pd.DataFrame:
        estimates = self.bound.estimands.estimates
        by_mode = [estimates(posterior, level).draws for posterior in self.mode_posteriors]
        table = diagnostics.intervals(estimates(self.posterior, level))
        return table.assign(**diagnostics.mixing(by_mode)._asdict())

    @cached_property
    def _population(self) -> pd.DataFrame:
        """In the heaviest mode, since the distance between modes is no doing of the prior."""
        rows, shape = self.bound.estimands.rows("population"), (prior.CONTRACTION_DRAWS, 2)
        keys = np.random.default_rng(self.settings.seed).integers(
            2**32, size=shape, dtype=np.uint32
        )
        after = draws_of(self.mode_posteriors[0], rows).reshape(-1, len(rows))
        narrowed = prior.contraction(after, prior.prior_draws(self.bound, rows, keys))
        return self._tables["population"].assign(
            contraction=narrowed, mostly_prior=narrowed < prior.LEAST_CONTRACTION
        )

    def summary(self, level: str = "population") -> pd.DataFrame:
        """Medians, 95% HDIs, bulk ESS and R-hat.

        A population value is ``mostly_prior`` if its ``contraction``, the share of the prior's
        variance that the data have removed, is under a half.

        Args:
            level: "population" has the back-transformed means, which are the median person's
                values, and "mean" has the means over people. "item" has the effects of items and
                of other grouping factors. The others are "person" and "correlation".
        """
        if level not in LEVELS:
            raise InputError(f"The level must be one of {', '.join(LEVELS)}, not {level!r}.")
        if level == "population":
            return self._population.copy()
        return self._tables[level].copy() if level in diagnostics.JUDGED else self._table(level)

    def modes(self) -> pd.DataFrame:
        """Population estimates in each mode that was found, with its share of the posterior.

        Modes too light to sample have a rough centre and no interval.
        """
        return self._modes.copy()

    @cached_property
    def _modes(self) -> pd.DataFrame:
        modes, light = self.draws.modes, self.draws.light_modes
        heaviest = modes[0].evidence.estimate
        relative = [(m.evidence.estimate - heaviest, m.evidence.error) for m in modes]
        relative += [mode.evidence for mode in light]
        tables = []
        for index, posterior in enumerate([*self.mode_posteriors, *(m.centre for m in light)]):
            estimates = self.bound.estimands.estimates(posterior, "population")
            sampled = index < len(self.mode_posteriors)
            table = (
                diagnostics.intervals(estimates)
                if sampled
                else estimates.labels.assign(median=estimates.draws[0, 0])
            )
            log_ratio, error = map(float, relative[index])
            mass = self._masses[0] * np.exp(log_ratio)
            tables.append(
                table.assign(mode=index + 1, mass=mass, log_mass_error=error, sampled=sampled)
            )
        return pd.concat(tables, ignore_index=True)

    @property
    def divergences(self) -> int:
        """Trajectories that blew up, and were rejected, among those behind the draws."""
        return self.draws.divergences

    @property
    def converged(self) -> bool:
        """R-hat <= 1.01 and bulk ESS >= 400 for the population, R-hat <= 1.05 for the rest, at most
        1% of divergences, and no doubt about the weights of modes."""
        return not verdict.shortfalls(self._tables, self.draws)

    @cached_property
    def _remarks(self) -> list[str]:
        return [
            verdict.convergence(self._tables, self.draws, self.device),
            *verdict.about_modes(self.modes(), self.bound.estimands),
            *verdict.about_divergences(self.draws),
            *verdict.about_priors(self._population, self.bound.estimands),
            *self.bound.remarks(),
            *self.bound.findings(self.posterior, self.parameters),
            *verdict.about_trials(self.trial_stats),
            *self.bound.trials.notes,
        ]

    def verdict(self) -> str:
        """In plain words: convergence first, then modes, then anything else to keep in mind."""
        return "\n\n".join(self._remarks)

    def __repr__(self) -> str:
        return f"{self.verdict()}\n\n{show(self.summary())}"

    def _repr_html_(self) -> str:
        return as_html(self.verdict(), self.summary())

    def extend(
        self,
        *,
        ess: float | None = None,
        iterations: int | None = None,
        checkpoint: PathLike | None = None,
        device: str = "auto",
        progress: bool = True,
    ) -> "Fit":
        """Continue the chains, and return the longer fit.

        Args:
            ess: It stops once it has converged with this many effective draws. By default that is
                400, or twice as many as now if this fit has converged already.
            iterations: The most further iterations of each chain, rounded up to the next check.
            checkpoint, device, progress: As in `fit`.
        """
        outcome = self.draws.outcome
        if ess is None:
            ess = 2 * outcome.least_ess if self.converged else diagnostics.LEAST_ESS
        more = Settings(sampler=self.settings.sampler, max_iterations=iterations)
        settings = replace(
            self.settings,
            ess=ess,
            r_hat=min(self.settings.r_hat, more.r_hat),
            max_iterations=outcome.iterations + more.budget,
        )
        start = self.run, self.log
        return Fit.sampled(self.bound, settings, start, checkpoint, device, progress)

    def save(self, path: PathLike) -> None:
        """Write a netCDF file that `load` and ArviZ can open.

        Args:
            path: The file. One that is there is replaced.
        """
        prepare_folder(Path(path).parent)
        groups, about = fits.encode_draws(self.draws)
        groups |= Groups(self.bound, self.draws, self.settings.seed).stored()
        groups["trials"] = netcdf.encode_trials(self.bound.trials)
        groups["trial_stats"] = self._trial_stats.rename_axis("trial").to_xarray()
        if self.run is not None:
            groups["sampler"] = sampler_state.encode(self.run)
        about |= {"problem": self.bound.describe(), "settings": asdict(self.settings)}
        about |= {"log": self.log, "device": self.device, "versions": self.versions}
        netcdf.write(path, "fit", {name: netcdf.compressed(x) for name, x in groups.items()}, about)

    @classmethod
    def restore(cls, bound: BoundModel, contents: netcdf.Contents) -> "Fit":
        """The inverse of `save`."""
        groups, about = contents.groups, contents.about
        run: Run | None
        if contents.version == 1:
            migrated = version1.run(groups["run"], bound)
            draws, device = version1.draws(groups, bound, migrated), None
            run = version1.resumable(migrated, bound)
        else:
            run = sampler_state.decode(groups.get("sampler"))
            draws, device = fits.decode_draws(groups, about), about["device"]
        stats = groups["trial_stats"].to_dataframe().reset_index(drop=True)
        settings = Settings(**about["settings"])
        return cls(bound, settings, draws, stats, about["log"], device, run, about["versions"])

    def write(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write ``fit.nc``, the verdict and the tables into a folder, as ``rtmpt fit`` does.

        Args:
            folder: It is made if it is not there.
            overwrite: Whether earlier results in it may be replaced.
        """
        summaries = map(self.summary, ("population", "mean", "person", "item", "correlation"))
        tables = *summaries, self.modes(), self.trial_stats, self.dropped, self.dropped_counts
        with folders.claimed(folder, overwrite) as path:
            self.save(path / "fit.nc")
            folders.remove(path, folders.ABOUT_A_FIT)  # the one that is now replaced
            folders.remove_comparison(path)
            for name, table in zip(folders.TABLES, tables, strict=True):
                write_csv(table, path / f"{name}.csv")
            write_text(path / folders.VERDICT, self.verdict() + "\n")
