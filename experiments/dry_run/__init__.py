"""What a study would cost on an H100, counted on a machine without one. None of it is a timing."""
