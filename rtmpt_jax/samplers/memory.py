"""How much memory a fit needs, by a generous count."""

import jax

from rtmpt_jax.devices.choice import device_bytes, host_bytes
from rtmpt_jax.errors import InputError
from rtmpt_jax.samplers.chain import CHAINS, CHUNK
from rtmpt_jax.samplers.metric import METRIC_DRAWS
from rtmpt_jax.samplers.run import MOST_DRAWS
from rtmpt_jax.samplers.warmup import STARTS
from rtmpt_jax.target import Target

_BASE = 700e6  # Python, JAX and the compiler


def sampling_bytes(target: Target) -> int:
    """The chains' draws, the metrics of the warm-up, and the kernels' own work."""
    sizes = target.dimensions
    draws = 3 * 4 * CHAINS * MOST_DRAWS * sizes.size
    rows = sizes.dense + sizes.block
    metrics = STARTS * 4 * rows * (sizes.size - sizes.diagonal)
    estimating = 8 * sizes.size * (4 * rows + 3 * METRIC_DRAWS)
    return draws + metrics + CHAINS * (estimating + target.working_bytes)


def resident_bytes(target: Target, draws: int) -> int:
    """What a fit of this many draws a chain keeps on a GPU between steps, besides its data."""
    sizes = target.dimensions
    positions = 4 * sizes.size * (STARTS * CHUNK + CHAINS * (3 * CHUNK + draws))
    return positions + 3 * 4 * (sizes.dense + sizes.block) * (sizes.size - sizes.diagonal)


def require_memory(target: Target, reported: int, device: jax.Device) -> None:
    """``reported`` is the number of values that the posterior keeps for each draw."""
    sampling, kept = sampling_bytes(target), 3 * 8 * CHAINS * MOST_DRAWS * reported
    for needed, there, where in [
        (_BASE + sampling + kept, host_bytes(), "machine or job"),
        (sampling, device_bytes(device), "device"),
    ]:
        if needed > there:
            sizes = target.dimensions
            raise InputError(
                f"This fit may need {needed / 1e9:.1f} GB of memory, and this {where} has "
                f"{there / 1e9:.1f} GB. It has {sizes.size:,} parameters, {sizes.block} for each "
                f"of {sizes.persons:,} people. Equate or fix parameters, drop random slopes or "
                "item effects, turn covariates into factors, or fit groups of people apart."
            )
