"""The regression on public data, beside NumPyro, and at its largest.

python experiments/weibull_speed.py numpyro    worst ESS per CPU-second on lexdec.csv
python experiments/weibull_speed.py distance   the digit comparisons of Rouder et al. (2005)
python experiments/weibull_speed.py large      100,000 trials with 10,000 items
"""

import resource
import sys
import time

import arviz_stats
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from common import SHARED, hardware
from numpyro.infer import NUTS, init_to_median

import rtmpt_jax as rtmpt

FORMULA = "rt ~ log(frequency) + (1 + log(frequency) | person) + (1 | item)"
PLAIN = {"contaminants": False, "progress": False}
POPULATION = ["mean", "sd", "log_shape", "shape_sd", "item_sd"]


def plain(rt, x, person, item, fastest):
    """As one would write it: non-centred, with a standardised covariate and like priors."""
    people = len(fastest)
    mean = numpyro.sample("mean", dist.Normal(0, jnp.array([5.0, 3.0])))
    sd = numpyro.sample("sd", dist.HalfNormal(jnp.array([1.0, 0.3])))
    root = numpyro.sample("root", dist.LKJCholesky(2))
    own = mean + sd * (numpyro.sample("z", dist.Normal().expand([people, 2])) @ root.T)
    item_sd = numpyro.sample("item_sd", dist.HalfNormal(0.5))
    effect = item_sd * numpyro.sample("item_z", dist.Normal().expand([int(item.max()) + 1]))
    log_shape = numpyro.sample("log_shape", dist.Normal(0.5, 0.7))
    shape_sd = numpyro.sample("shape_sd", dist.HalfNormal(0.3))
    shape = jnp.exp(
        log_shape + shape_sd * numpyro.sample("shape_z", dist.Normal().expand([people]))
    )
    shift = numpyro.sample("shift", dist.Uniform(0, fastest))
    log_rate = own[person, 0] + own[person, 1] * x + effect[item]
    law = dist.Weibull(jnp.exp(-log_rate / shape[person]), shape[person], validate_args=False)
    numpyro.factor("rt", law.log_prob(rt - shift[person]).sum())


def against_numpyro() -> None:
    """Compilation is left out for both: each runs once before it is timed."""
    table, rows = pd.read_csv(SHARED / "data/lexdec.csv"), []
    (person, _), (item, _) = pd.factorize(table["person"]), pd.factorize(table["item"])
    rt, x = table["rt"].to_numpy() / 1000, np.log(table["frequency"].to_numpy())
    data = (
        rt,
        (x - x.mean()) / x.std(),
        person,
        item,
        pd.Series(rt).groupby(person).min().to_numpy(),
    )
    kernel = NUTS(plain, init_strategy=init_to_median)
    first = kernel.init(jax.random.key(0), 1000, None, data, {})
    steps = jax.jit(
        lambda state: jax.lax.scan(
            lambda s, _: (new := kernel.sample(s, data, {}), new.z), state, length=1000
        )
    )
    jax.block_until_ready(steps(first))
    rtmpt.regress(FORMULA, table, **PLAIN)
    for seed in (1, 2):
        began, chains, sampling = time.process_time(), [], 0.0
        for key in jax.random.split(jax.random.key(seed), 4):
            warm, _ = jax.block_until_ready(steps(first._replace(rng_key=key)))
            sampling -= time.process_time()
            chains.append(jax.block_until_ready(steps(warm))[1])
            sampling += time.process_time()
        whole = time.process_time() - began
        draws = np.stack([np.column_stack([chain[n] for n in POPULATION]) for chain in chains])
        ess = arviz_stats.ess(draws, method="bulk").min()
        exponent = np.median(-draws[..., 1] / x.std() / np.exp(draws[..., 4]))
        rows.append(("NumPyro", seed, ess, ess / sampling, ess / whole, exponent))

        fit = rtmpt.regress(FORMULA, table, seed=seed, ess=rows[-1][2].clip(400), **PLAIN)
        ess, (warm, *_, last) = fit.summary()["ess_bulk"].min(), (e["cpu_seconds"] for e in fit.log)
        exponent = float(fit.posterior["exponent"].median())
        rows.append(("rtmpt_jax", seed, ess, ess / (last - warm), ess / last, exponent))
    names = ["program", "seed", "worst_ess", "per_sampling_second", "with_warm_up", "exponent"]
    print(pd.DataFrame(rows, columns=names).to_string(index=False, float_format="%.4g"))


def distance() -> None:
    raw = pd.read_csv(SHARED / "data/rouder2005_distance.csv")
    practice = (raw["block"] == 0) & (raw["trial"] < 20)
    kept = raw[~practice & (raw["trial"] > 0) & ~raw["sub"].isin([34, 43]) & (raw["err"] == 0)]
    trials = kept[kept["rt"].between(200, 2000)]
    trials = trials.assign(distance=np.abs(np.array([2, 3, 4, 6, 7, 8])[trials["stim"]] - 5))
    fit = rtmpt.regress(
        "rt ~ distance + (1 + distance | sub)", trials, columns={"person": "sub"}, **PLAIN
    )
    print(f"{len(trials):,} trials, {fit.log[-1]['seconds']:.0f} s\n{fit}")


def large() -> None:
    rng = np.random.default_rng(0)
    item = np.concatenate([rng.permutation(10_000) for _ in range(10)])
    plan = pd.DataFrame(
        {"person": np.arange(100_000) // 1000, "item": item, "frequency": item % 200 + 1}
    )
    means = {"shift": 400, "shape": 1.75, "Intercept": 1.5, "log(frequency)": 0.3}
    sds = {"shift": 55, "shape": 0.1, "Intercept": 0.45, "log(frequency)": 0.05}
    truth = rtmpt.Truth(means, sds, item_sds=0.35)
    fit = rtmpt.regress(FORMULA, rtmpt.simulate(FORMULA, truth, plan=plan))
    print(f"{fit}\n{fit.log[-1]['seconds']:.0f} s, {fit.log[-1]['cpu_seconds']:.0f} CPU-s")
    print(f"Peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    print(hardware())
    {"numpyro": against_numpyro, "distance": distance, "large": large}[sys.argv[1]]()
