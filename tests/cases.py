"""Models, priors and truths that several tests use."""

import tomllib
from pathlib import Path

from rtmpt_jax import Model, Priors, Truth

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
INFORMATIVE = Priors(**tomllib.loads((EXPERIMENTS / "calibration_hmc.toml").read_text())["priors"])

# A constant, a path with no time, a repeated process, a tie across processes, unequal trees.
AWKWARD = (
    Model.from_text(
        """
    pair ; x ; d*0.3 + (1-d)*g*g
    pair ; y ; d*0.7 + (1-d)*g*(1-g) + (1-d)*(1-g)
    single ; x ; g
    single ; y ; (1-g)
    """
    )
    .restrict("d+ = 0", "d- = g-")
    .with_responses({"x": "left", "y": "right"})
)

SMALL = Model.from_text("t ; yes ; d\nt ; no ; (1-d)")
SMALL_TRUTH = Truth(
    {"d": {"a": 0.7, "b": 0.4}, "d+": 80, "d-": 200, "motor[all]": 450},
    {"*": 0.2, "motor[all]": 40},
    max_motor_sd=80,
)
