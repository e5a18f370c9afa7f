"""From link values to the probability of trials: trees, regressions, and what wraps both."""
