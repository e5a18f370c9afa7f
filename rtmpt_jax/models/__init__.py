"""A hierarchy and a likelihood make a posterior. With trials and priors that is a bound model."""
