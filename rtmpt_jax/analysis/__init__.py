"""From a `Fit` to answers: checks, comparison, contrasts and predictions."""

from rtmpt_jax.devices.start import local_devices

local_devices()  # before BlackJAX is imported
