"""Results to hand on: one self-contained HTML page about a fit, and the files about laws."""
