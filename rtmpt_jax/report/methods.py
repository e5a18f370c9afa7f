"""The methods of a paper: all that a reader needs to repeat a fit."""

from rtmpt_jax.results.fit import Fit
from rtmpt_jax.samplers.chain import CHAINS
from rtmpt_jax.samplers.search import STEPS
from rtmpt_jax.samplers.warmup import LEAST_ITERATIONS, STARTS

_SAMPLERS = {"hmc": "Hamiltonian Monte Carlo", "gibbs": "blocked Gibbs sampling"}


def _data(fit: Fit) -> str:
    trials = fit.bound.trials.table
    text = f"We analysed {len(trials):,} trials of {trials['person'].nunique():,} people"
    if len(fit.bound.predictors.groups) > 1:
        sizes = zip(
            fit.bound.predictors.groups, fit.bound.predictors.membership.sum(1), strict=True
        )
        text += f" ({', '.join(f'{size:.0f} in group {group}' for group, size in sizes)})"
    return " ".join([f"{text}.", *fit.bound.deadline_words(), *fit.bound.trials.notes])


def _sampling(fit: Fit) -> str:
    settings, draws, summary, versions = fit.settings, fit.draws, fit.summary(), fit.versions
    modes = f" in each of {len(draws.modes)} credible modes" if len(draws.modes) > 1 else ""
    thinned = f", one in {draws.outcome.thin}" if draws.outcome.thin > 1 else ""
    return (
        f"The warm-up searched for modes by {STEPS} steps of variational ascent from each of "
        f"{STARTS} starts, and then tuned the sampler for at least {LEAST_ITERATIONS} iterations, "
        f"which were discarded. We ran {CHAINS} chains of {_SAMPLERS[settings.sampler]}{modes} "
        f"(seed {settings.seed}), to stop when all population means and SDs had a bulk effective "
        f"sample size of {settings.ess:g} and an R-hat of at most {settings.r_hat:g}, or after "
        f"{settings.budget:,} iterations. Each chain made {draws.outcome.iterations:,} iterations "
        f"and kept {draws.length:,} draws{thinned}. The fit "
        f"{'converged' if fit.converged else 'DID NOT CONVERGE'}: R-hat was at most "
        f"{summary['r_hat'].max():.3f} and the effective sample size at least "
        f"{int(summary['ess_bulk'].min())}, and {draws.divergent_share:.1%} of the trajectories "
        "diverged. We report posterior medians and 95% highest-density intervals (HDIs). The "
        f"software was rtmpt_jax {versions['rtmpt-jax']}, with JAX {versions['jax']} and BlackJAX "
        f"{versions['blackjax']}."
    )


def methods(fit: Fit) -> list[str]:
    """Paragraphs on the data, the model, the priors and the sampling."""
    return [_data(fit), fit.bound.model_words(), fit.bound.prior_words(), _sampling(fit)]
