"""The hierarchical shifted-Weibull regression of Rouder et al. (2008)."""
