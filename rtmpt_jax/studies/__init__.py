"""Simulation, and studies that simulate and fit many data sets."""
