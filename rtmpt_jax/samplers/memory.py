"""How much memory a fit needs, by a generous count."""

import jax
import psutil

from rtmpt_jax.errors import InputError
from rtmpt_jax.family import Family
from rtmpt_jax.samplers.metric import METRIC_DRAWS
from rtmpt_jax.samplers.modes import CHAINS, STARTS
from rtmpt_jax.samplers.run import MOST_DRAWS

_BASE = 700e6  # Python, JAX and the compiler


def sampling_bytes(family: Family) -> int:
    """The chains' draws, the metrics of the warm-up, and the kernels' own work."""
    sizes = family.dimensions
    draws = 3 * 4 * CHAINS * MOST_DRAWS * sizes.size
    rows = sizes.joint + sizes.block
    metrics = STARTS * 4 * rows * (sizes.size - sizes.loose)
    estimating = 8 * sizes.size * (4 * rows + 3 * METRIC_DRAWS)
    return draws + metrics + CHAINS * (estimating + family.working_bytes)


def device_bytes(device: jax.Device) -> int:
    stats = device.memory_stats()
    return stats["bytes_limit"] if stats else psutil.virtual_memory().total


def require_memory(family: Family, reported: int) -> None:
    """``reported`` is the number of values that the posterior keeps for each draw."""
    sampling, kept = sampling_bytes(family), 2 * 8 * CHAINS * MOST_DRAWS * reported
    for needed, there, where in [
        (_BASE + sampling + kept, psutil.virtual_memory().total, "machine"),
        (sampling, device_bytes(jax.local_devices()[0]), "device"),
    ]:
        if needed > there:
            sizes = family.dimensions
            raise InputError(
                f"This fit may need {needed / 1e9:.1f} GB of memory, and this {where} has "
                f"{there / 1e9:.1f} GB. It has {sizes.size:,} parameters, {sizes.block} for each "
                f"of {sizes.persons:,} people. Equate or fix parameters, drop random slopes or "
                "item effects, turn covariates into factors, or fit groups of people apart."
            )
