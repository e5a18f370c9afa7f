"""One hierarchy for every model: from a parameter table and formulas to link values and labels."""
