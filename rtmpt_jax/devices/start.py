"""Start JAX without its habit of taking three quarters of each GPU's memory.

Importing BlackJAX starts JAX, so the packages that import it call this first.
"""

import os

import jax

_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


def local_devices() -> list[jax.Device]:
    """JAX's default devices. If this starts JAX, a GPU's memory is taken only as it is needed."""
    if _PREALLOCATE in os.environ:
        return jax.local_devices()
    os.environ[_PREALLOCATE] = "false"
    try:
        return jax.local_devices()
    finally:
        os.environ.pop(_PREALLOCATE, None)
