"""The shifted distributions of a regression, one to a file."""
