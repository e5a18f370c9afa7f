"""Integrals over a posterior's parameters: first each person's, and then the population's."""
