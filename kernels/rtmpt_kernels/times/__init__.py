"""Laws of process times and of motor times, in seconds and with a diffusion constant of 1."""
