"""How a fit is sampled."""

from dataclasses import dataclass
from numbers import Integral, Real

from rtmpt_jax.errors import InputError, listing
from rtmpt_jax.results.diagnostics import LEAST_ESS, MOST_R_HAT

BUDGETS = {"hmc": 10_000, "gibbs": 100_000}
"""Each sampler's default number of iterations for each chain."""


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit` that decide which draws are made."""

    seed: int = 1
    sampler: str = "hmc"
    ess: float = LEAST_ESS
    r_hat: float = MOST_R_HAT
    max_iterations: int | None = None

    @property
    def budget(self) -> int:
        return BUDGETS[self.sampler] if self.max_iterations is None else self.max_iterations

    def __post_init__(self) -> None:
        if self.sampler not in BUDGETS:
            raise InputError(
                f"There is no sampler '{self.sampler}'. Choose from {listing(BUDGETS)}."
            )
        object.__setattr__(self, "max_iterations", self.budget)
        for name, least in (("seed", 0), ("max_iterations", 1)):
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < least:
                raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
            object.__setattr__(self, name, int(value))
        for name in ("ess", "r_hat"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not float(value) > 1:
                raise InputError(f"{name} must be a number above 1, not {value!r}.")
            object.__setattr__(self, name, float(value))
