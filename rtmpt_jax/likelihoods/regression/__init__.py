"""The likelihood of a regression: a time from any shifted distribution (Rouder et al. 2008)."""
