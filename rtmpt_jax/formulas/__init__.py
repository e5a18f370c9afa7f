"""lme4-style formulas -> checked design matrices, for both families."""
