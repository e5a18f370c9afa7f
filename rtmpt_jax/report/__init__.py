"""Results to hand on: self-contained HTML pages, and the files about laws and orders."""
