"""Densities of sums of any process times and a motor time, from their Laplace transforms.

``stages``       the laws and the parameters of a tree's stages, and each category's transform
``series``       a damped Fourier series for all trials at once, with an estimate of its error
``contour``      the processes of one path at any time, along a contour through a saddle point
``convolution``  those and the motor time, by adaptive quadrature
``exact``        the series, repaired by ``convolution`` wherever its error is too large
``approximate``  a short series, whose gradient steers HMC
``path``         ``exact`` for a single path, with derivatives
"""
