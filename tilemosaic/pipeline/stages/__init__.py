"""The stages, as tasks around the pure algorithms."""
