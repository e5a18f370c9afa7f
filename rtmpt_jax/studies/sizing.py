"""How many data sets a GPU takes at once."""

from typing import NamedTuple

import jax

from rtmpt_jax.devices.batches import Batches
from rtmpt_jax.devices.programs import Programs
from rtmpt_jax.samplers.memory import resident_bytes
from rtmpt_jax.samplers.run import MOST_DRAWS, first_check
from rtmpt_jax.studies.spec import Spec

_WIDEST = 256  # data sets, or 1,024 chains
_BATCHES_UNDER_WAY = 8  # the more there are, the more alike are the data sets that share a batch
_POOL_SHARE = 0.4  # of the memory; pools grow by doubling, so they may take half as much again
_PROGRAM_SHARE = 0.25
_BYTES_PER_TRIAL = 100  # of its responses, tiles and nodes


class Sizes(NamedTuple):
    """The arguments of `Batches`."""

    width: int
    capacity: int
    memory: float

    def halved(self) -> "Sizes":
        width = max(1, self.width // 2)
        return Sizes(width, max(width, self.capacity // 2), self.memory / 2)

    def on(self, device: jax.Device) -> Batches:
        return Batches(Programs(device), *self)


def sizes_for(spec: Spec, tasks: int, memory: int, batch: int | None) -> Sizes:
    """For this many tasks on a device with ``memory`` bytes. ``batch`` is the user's width.

    Only what stays between steps is estimated. `Batches` measures what each program needs.
    """
    draws = min(MOST_DRAWS, 2 * first_check(spec.settings.ess))
    per_data_set = max(
        resident_bytes(bound.target, draws) + _BYTES_PER_TRIAL * len(bound.order)
        for condition in spec.conditions
        for bound in condition.fitted.values()
    )
    room = max(1, int(_POOL_SHARE * memory / per_data_set))
    width = batch or min(_WIDEST, 1 << max(0, (room // 2).bit_length() - 1))
    width = min(width, tasks)
    batches = min(_BATCHES_UNDER_WAY, max(1, room // width), -(-tasks // width))
    return Sizes(width, batches * width, _PROGRAM_SHARE * memory)
