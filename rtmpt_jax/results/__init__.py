"""A finished fit: its summaries, its verdict on convergence and modes, and its files."""
