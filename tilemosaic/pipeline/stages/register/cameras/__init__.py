"""A camera's poses in three dimensions, from the flat ones."""

from dataclasses import replace

import numpy as np

from tilemosaic.geometry.navigation import Control
from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.settings import Settings
from tilemosaic.pipeline.stages.register.cameras.keyframes import LEAST_KEYFRAMES, Keyframes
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
    asked = settings.surface == "relief"
    if settings.surface == "flat" or not (asked or settings.model == "auto"):
        return poses
    note = "--surface relief had no effect: heights need a camera that moves and sees the ground."
    unsolved = replace(poses, notes=poses.notes + (note,) * asked)
    if first and np.isnan(poses.position[:first]).all():
        return unsolved
    marked = np.isin(frames.table["number"], control.mark_frame if control and not first else [])
    keyframes = Keyframes.of(frames, poses, first, marked)
    if len(keyframes.keys) < LEAST_KEYFRAMES or not len(keyframes.pairs[0]):
        return unsolved
    if not (asked or first or keyframes.show_depth(work)):
        return poses
    from tilemosaic.pipeline.stages.register.cameras.pieces import Survey
    from tilemosaic.registration.bundle.mapping import mapped

    survey = Survey(keyframes, fixes, None if first else control)
    pieces = list(survey.pieces(work, always=asked))
    if not pieces:
        return unsolved
    return mapped(pieces, poses, frames.sensors, frames.table["sensor"], first, relief=asked)
