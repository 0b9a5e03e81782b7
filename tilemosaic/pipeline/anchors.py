"""Anchors: a few frames of a finished mosaic, held in place while new ones are registered."""

import numpy as np

from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.scene import footprints_of
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.links import Nodes

SPACING = 0.4  # between anchors, in sizes of a frame
FRAMES = 8  # fused into one anchor, if they lie close together
CLOSE = 0.2  # of a frame's size


def choose_anchors(frames: Frames, poses: Poses, *, single: bool) -> list[np.ndarray]:
    """Rising runs of frames that cover the mosaic; the last run is where the survey left off."""
    placed = np.flatnonzero(poses.placed)
    boxes = footprints_of(frames, poses).boxes()[placed]
    centres, size = (boxes[:, :2] + boxes[:, 2:]) / 2, np.median(boxes[:, 2:] - boxes[:, :2])
    squares = np.unique(centres[::-1] // (SPACING * size), axis=0, return_index=True)[1]
    groups, start = [], 0
    for last in np.sort(len(placed) - 1 - squares):
        run = np.arange(last if single else max(last - FRAMES + 1, start), last + 1)
        close = np.hypot(*(centres[run] - centres[last]).T) < CLOSE * size
        groups.append(
            placed[run[close & (poses.segment[placed[run]] == poses.segment[placed[last]])]]
        )
        start = last + 1
    return groups


def fixed_nodes(nodes: Nodes, known: Poses) -> Poses:
    """A row for each node: where it lies if it holds one of the first frames, which are `known`."""
    frames = np.flatnonzero(nodes.of_frame[: len(known)] >= 0)
    node = nodes.of_frame[frames]
    transform = np.full((len(nodes), 3, 3), np.nan)
    transform[node] = known.transform[frames] @ np.linalg.inv(nodes.local[frames])
    segment, georeferenced = np.full(len(nodes), -1), np.zeros(len(nodes), bool)
    segment[node], georeferenced[node] = known.segment[frames], known.georeferenced[frames]
    return Poses.of(
        transform, metric=known.metric, crs=known.crs, segment=segment, georeferenced=georeferenced
    )
