"""Priors and the population layer: means by group, and correlated person effects."""
