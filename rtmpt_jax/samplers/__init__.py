"""From a family and its data to draws. Steps are pure functions; `run` decides what comes next."""
