"""Tracking, matching, loop closure and the pose graph. Pure functions on arrays."""
