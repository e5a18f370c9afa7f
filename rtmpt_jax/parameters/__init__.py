"""The language in which a distribution of times declares its parameters, and a model's table."""
