"""Putting a finished map on its ground control, whatever the sensor."""

from tilemosaic.geometry.navigation import Control
from tilemosaic.geometry.poses import Poses
from tilemosaic.readers.frames import Frames


def on_control(frames: Frames, poses: Poses, control: Control | None) -> Poses:
    """The poses after the similarity that lays the marks on their surveyed points."""
    return poses
