"""Weights and sums. Pure functions on arrays."""
