"""Files and DataFrames -> checked trials."""
