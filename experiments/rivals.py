"""The example's tree model as a Python user would write it, under NumPyro's NUTS and under nutpie.

    python experiments/rivals.py [rtmpt_jax] [numpyro] [nutpie]

The measure is the worst bulk ESS of a population mean or SD for each CPU-second, with warm-up and
without compilation. nutpie has to be installed for its row.
"""

import sys
import time

import arviz_stats
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from common import AS_IN_THE_PAPER, EXAMPLE, hardware
from jax.flatten_util import ravel_pytree
from jax.scipy.special import log_ndtr, ndtr
from numpyro.infer import NUTS, init_to_median
from numpyro.infer.util import initialize_model

import rtmpt_jax as rtmpt

CHAINS, WARM_UP, DRAWS = 2, 500, 500
POPULATION = ["probit", "rate", "motor", "sd", "motor_sd", "omega"]


def plain(person, is_lure, said_old, rt):
    """Non-centred, with Equation 3 of Klauer & Kellen (2018) and LKJ for their inverse Wishart."""
    people = int(person.max()) + 1
    probit = numpyro.sample("probit", dist.Normal().expand([3]))  # do, dn, g
    rate = numpyro.sample("rate", dist.Gamma(1, 0.1).expand([6]))  # their minus and plus outcomes
    sd = numpyro.sample("sd", dist.HalfNormal().expand([9]))
    root = numpyro.sample("root", dist.LKJCholesky(9))
    effects = sd * (numpyro.sample("z", dist.Normal().expand([people, 9])) @ root.T)
    motor = numpyro.sample("motor", dist.Normal(0.5, 1).expand([2]))
    motor_sd = numpyro.sample("motor_sd", dist.HalfNormal(0.3).expand([2]))
    motor_root = numpyro.sample("motor_root", dist.LKJCholesky(2))
    motor_z = numpyro.sample("motor_z", dist.Normal().expand([people, 2]))
    omega = numpyro.sample("omega", dist.HalfNormal(0.3))
    sigma = omega * numpyro.sample("spread", dist.InverseGamma(1, 1).expand([people])) ** 0.5

    chances, rates = ndtr(probit + effects[:, :3]), rate * jnp.exp(effects[:, 3:])
    mu = (motor + motor_sd * (motor_z @ motor_root.T))[person, 1 - said_old]
    sigma = sigma[person]

    def after_one(rate):
        """The density of the motor time, which is left untruncated, plus one exponential."""
        z = (rt - mu) / sigma
        exponent = rate * (mu - rt) + (rate * sigma) ** 2 / 2 + log_ndtr(z - rate * sigma)
        return rate * jnp.exp(exponent)

    detect, old = chances[person, is_lure], chances[person, 2]
    missed, detected = rates[person, is_lure], rates[person, 3 + is_lure]
    guessed = rates[person, 2 + 3 * said_old]
    after_two = (guessed * after_one(missed) - missed * after_one(guessed)) / (guessed - missed)
    density = (1 - detect) * jnp.where(said_old, old, 1 - old) * after_two
    density += (said_old != is_lure) * detect * after_one(detected)
    numpyro.factor("rt", jnp.log(density).sum())


def trials() -> tuple[np.ndarray, ...]:
    table = pd.read_csv(EXAMPLE[1], sep=" ")
    columns = table["subj"], table["tree"], 1 - table["cat"] % 2, table["rt"] / 1000
    return tuple(column.to_numpy() for column in columns)


def figures(chains: list[dict], seconds: float) -> dict:
    """Of draws on the unconstrained scales, which have the same ranks."""
    draws = np.stack([np.column_stack([chain[name] for name in POPULATION]) for chain in chains])
    return {
        "ess": arviz_stats.ess(draws, method="bulk").min(),
        "cpu_seconds": seconds,
        "do": float(ndtr(np.median(draws[..., 0]))),
        "do+": 1000 / np.exp(np.median(draws[..., 6])),
    }


def by_numpyro() -> dict:
    kernel, data = NUTS(plain, init_strategy=init_to_median), trials()
    first = kernel.init(jax.random.key(0), WARM_UP, None, data, {})

    def advance(state, _):
        state = kernel.sample(state, data, {})
        return state, {name: state.z[name] for name in POPULATION}

    chain = jax.jit(lambda state: jax.lax.scan(advance, state, length=WARM_UP + DRAWS)[1])
    chain, began = chain.lower(first).compile(), time.process_time()
    keys = jax.random.split(jax.random.key(1), CHAINS)
    chains = [jax.device_get(chain(first._replace(rng_key=key))) for key in keys]
    return figures(jax.tree.map(lambda x: x[WARM_UP:], chains), time.process_time() - began)


def by_nutpie() -> dict:
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    found = initialize_model(
        jax.random.key(0), plain, model_args=trials(), init_strategy=init_to_median
    )
    start, unravel = ravel_pytree(found.param_info.z)
    both = jax.jit(jax.value_and_grad(lambda x: -found.potential_fn(unravel(x))))
    both = both.lower(start).compile()

    def log_density(position):
        value, gradient = both(position)
        return float(value), np.asarray(gradient)

    model = from_pyfunc(
        len(start),
        lambda: log_density,
        lambda *_: lambda position: {"position": position},
        [np.dtype(float)],
        [start.shape],
        ["position"],
        make_initial_point_fn=lambda _: np.array(start),
    )
    began = time.process_time()
    trace = nutpie.sample(
        model, draws=DRAWS, tune=WARM_UP, chains=CHAINS, cores=1, seed=1, progress_bar=False
    )
    seconds = time.process_time() - began
    return figures(list(map(jax.vmap(unravel), trace.posterior["position"].to_numpy())), seconds)


def by_rtmpt_jax() -> dict:
    """The median of three seeds, after a fit that compiles."""
    rows = []
    for seed in (0, 1, 2, 3):
        fit = rtmpt.fit(*EXAMPLE, seed=seed, progress=False, **AS_IN_THE_PAPER)
        summary = fit.summary()
        medians = summary.set_index(["quantity", "name"])["median"]
        rows.append(
            {
                "ess": summary["ess_bulk"].min(),
                "cpu_seconds": fit.log[-1]["cpu_seconds"],
                "do": medians["probability", "do"],
                "do+": medians["time_plus", "do"],
            }
        )
    return sorted(rows[1:], key=lambda row: row["ess"] / row["cpu_seconds"])[1]


if __name__ == "__main__":
    numpyro.enable_x64()
    programs = {"rtmpt_jax": by_rtmpt_jax, "numpyro": by_numpyro, "nutpie": by_nutpie}
    table = pd.DataFrame({name: programs[name]() for name in sys.argv[1:] or programs}).T
    table["ess_per_second"] = table["ess"] / table["cpu_seconds"]
    print(f"{hardware()}\n{table.to_string(float_format='%.3g')}")
