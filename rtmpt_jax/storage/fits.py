"""A fit's draws as the groups of a file, from version 2 on. Every name here is the format's."""

from typing import Any

import xarray as xr

from rtmpt_jax.results.draws import Draws, LightMode, ModeDraws, Outcome
from rtmpt_jax.samplers.evidence import Evidence

Groups = dict[str, xr.Dataset]


def _mass(evidence: Evidence) -> dict[str, float]:
    return {"log_mass": float(evidence.estimate), "log_mass_error": float(evidence.error)}


def _evidence(mass: dict[str, float]) -> Evidence:
    return Evidence(mass["log_mass"], mass["log_mass_error"])


def encode_draws(draws: Draws) -> tuple[Groups, dict[str, Any]]:
    """Groups and JSON. A lone mode's posterior is the file's ``posterior``, so it is left out."""
    groups = {}
    for number, mode in enumerate(draws.modes, 1):
        groups[f"mode_{number}_parameters"] = mode.parameters
        groups[f"mode_{number}_statistics"] = mode.statistics
        if len(draws.modes) > 1:
            groups[f"mode_{number}_posterior"] = mode.posterior
    for number, light in enumerate(draws.light_modes, 1):
        groups[f"light_mode_{number}"] = light.centre
    outcome = draws.outcome
    return groups, {
        "modes": [_mass(mode.evidence) for mode in draws.modes],
        "light_modes": [_mass(light.evidence) for light in draws.light_modes],
        "outcome": {
            "iterations": outcome.iterations,
            "iterations_per_draw": outcome.thin,
            "least_ess": outcome.least_ess,
            "stuck": outcome.stuck,
            "given_up": outcome.hopeless,
            "modes_crossed": outcome.crossed,
            "unsettled_people": outcome.unsettled_people,
        },
    }


def decode_draws(groups: Groups, about: dict[str, Any]) -> Draws:
    modes = [
        ModeDraws(
            groups["posterior" if len(about["modes"]) == 1 else f"mode_{number}_posterior"],
            groups[f"mode_{number}_parameters"],
            groups[f"mode_{number}_statistics"],
            _evidence(mass),
        )
        for number, mass in enumerate(about["modes"], 1)
    ]
    light_modes = [
        LightMode(groups[f"light_mode_{number}"], _evidence(mass))
        for number, mass in enumerate(about["light_modes"], 1)
    ]
    stored = about["outcome"]
    outcome = Outcome(
        iterations=stored["iterations"],
        thin=stored["iterations_per_draw"],
        least_ess=stored["least_ess"],
        stuck=stored["stuck"],
        hopeless=stored["given_up"],
        crossed=stored["modes_crossed"],
        unsettled_people=stored.get("unsettled_people", []),
    )
    return Draws(modes, light_modes, outcome)
