"""From a `Fit` to answers: checks, comparison, contrasts and predictions."""
