"""A camera's poses in three dimensions, from the flat ones."""

from tilemosaic.geometry.navigation import Control
from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.settings import Settings
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.navigation.fixes import Fixes


def adjust_cameras(
    work: Work,
    frames: Frames,
    poses: Poses,
    first: int,
    fixes: Fixes | None,
    settings: Settings,
    control: Control | None = None,
) -> Poses:
    """Frames before `first` are on the map already, and stay. `fixes` are those of the others."""
    return poses
