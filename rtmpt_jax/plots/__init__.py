"""Matplotlib figures of fits. They are made without pyplot, so they touch no global state."""
