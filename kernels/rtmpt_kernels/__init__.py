"""Array-only numerics of RT-MPT models: arrays in, arrays out, with no labels.

``layout``             which exponential terms make up each category's density
``terms``              those terms and their weights (the fast closed form)
``stable``             one path by a method that never cancels
``likelihood``         exact density and survival: the closed form, repaired by ``stable``
``approximate``        the approximate gradient that steers HMC
``approximate_tiles``  the same from the trials themselves, for trial-level parameters
``times``              the laws of process times and of motor times
``inversion``          densities under any of those, from their Laplace transforms
``repair``             do a few trials again by a slower method
``complex_pairs``      complex numbers that vectorise
``harmonics``          the points of a damped Fourier series
``packing``            trials into tiles, and tiles into quadrature nodes
``latent``             the Gibbs sampler's per-trial draws
``paths``              the public functions of a single path
``mills``              the normal distribution's tails
``fusion``             operations that are spelled differently for a CPU and a GPU
``rows``               gathers and sums by fixed index arrays
``lockstep``           loops whose length differs within a batch
``variates``           random variates that need no loop
"""
