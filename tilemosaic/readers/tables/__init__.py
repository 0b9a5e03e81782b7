"""Pose tables and navigation logs, as people save them."""

from tilemosaic.readers.tables.navigation import read_navigation
from tilemosaic.readers.tables.poses import read_poses

__all__ = ["read_navigation", "read_poses"]
