"""From a target and its data to draws. Steps are pure functions; `run` decides what comes next."""

from rtmpt_jax.devices.start import local_devices

local_devices()  # before BlackJAX is imported
