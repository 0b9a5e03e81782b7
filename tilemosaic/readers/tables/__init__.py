"""Pose tables, navigation logs and ground control, as people save them."""

from tilemosaic.readers.tables.control import read_control
from tilemosaic.readers.tables.navigation import read_navigation
from tilemosaic.readers.tables.poses import read_poses

__all__ = ["read_control", "read_navigation", "read_poses"]
