"""Illumination, weights and the kernel that adds frames up. Pure functions on arrays."""
