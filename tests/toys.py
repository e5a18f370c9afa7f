"""A posterior that is known exactly and compiles quickly, for tests of the engine."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr

from rtmpt_jax.data.trials import Trials
from rtmpt_jax.estimands import Estimands
from rtmpt_jax.samplers import hmc
from rtmpt_jax.target import Dimensions, Pointwise


class Given(NamedTuple):
    observed: Any = None


@dataclass(frozen=True)
class TwoModes:
    """A narrow, high mode at -1.5 and a wide, low one at 1.5. The data give the first's mass."""

    dimensions = Dimensions(means=1, population=2, dense=2, diagonal=1, block=2, persons=5)
    working_bytes = 0
    careful = property(lambda self: self)

    def start(self, key, data):
        return jax.random.normal(key, (self.dimensions.size,)) + 2 * jnp.eye(13)[0] * jnp.sign(
            jax.random.normal(key)
        )

    def log_density(self, position, data):
        mass = data.observed

        def mode(centre, sd):
            scales = jnp.where(jnp.arange(13) == 0, 0.1, sd)
            return jax.scipy.stats.norm.logpdf(position, centre * jnp.eye(13)[0], scales).sum()

        return jnp.logaddexp(jnp.log(mass) + mode(-1.5, 0.4), jnp.log1p(-mass) + mode(1.5, 1.0))

    def approximate_gradient(self, position, data):
        return jax.grad(self.log_density)(position, data).astype(position.dtype)

    def interweave(self, key, position, data):
        return position, 0.0

    def parameters(self, position, data):
        return {"x": position[:2]}

    def report(self, parameters, data):
        return parameters

    def observe(self, data, responses):
        return data._replace(observed=responses)

    def without_trials(self, data):
        return data

    def draw(self, key, population, data):
        return {"x": 10 * jax.random.normal(key, (2,))}

    def pointwise(self, parameters, data):
        return Pointwise(jnp.zeros(1), jnp.zeros(1))


class Unchanged:
    def named(self, parameters):
        return xr.Dataset({"x": (("chain", "draw", "axis"), parameters["x"])})

    def values(self, parameters):
        return {"x": parameters["x"].to_numpy()}


class Toy:
    target, data, order, explained = TwoModes(), Given(), np.arange(1), ()
    schema, integrable = Unchanged(), False
    trials = Trials(pd.DataFrame({"row": ["1"], "person": ["1"], "rt": [1.0], "dropped": [False]}))

    def __init__(self, mass):
        self.responses = np.float64(mass)
        self.estimands = Estimands(group=["all"], person=["1", "2"], axis=["first", "second"])
        self.estimands.add("x", "population", ("axis",), {"first": "a", "second": "b"})

    def sampler(self, name):
        return hmc.advance

    def remarks(self):
        return []

    def findings(self, posterior, draws):
        return []

    def describe(self):
        return {"family": "toy"}

    def restore(self, description, trials):
        return self
