"""Frozen values: sensors, frames, poses, footprints, grids and windows."""
