"""Anchors: a few frames of a finished mosaic, held in place while new ones are registered."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.scene import footprints_of
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.reopening import in_one
from tilemosaic.registration.links import Nodes
from tilemosaic.registration.navigation.fixes import Fixes

SPACING = 0.4  # between anchors, in sizes of a frame
FRAMES = 8  # fused into one anchor, if they lie close together
CLOSE = 0.2  # of a frame's size


@dataclass(frozen=True, eq=False)
class Anchors:
    """They go before the new frames. Without an earlier mosaic there are none."""

    earlier: tuple[Frames, Poses] | None
    positions: np.ndarray  # of the anchors' frames among the earlier ones
    known: Poses  # of those frames
    groups: list[np.ndarray]  # positions in `known` that form one anchor

    @classmethod
    def of(cls, earlier: tuple[Frames, Poses] | None, *, single: bool) -> Self:
        """Runs of frames, or single ones, that cover the mosaic; the last is where it left off."""
        if earlier is None:
            return cls(None, np.empty(0, int), Poses.of(np.empty((0, 3, 3)), metric=False), [])
        placed = np.flatnonzero(earlier[1].placed)
        boxes, segment = footprints_of(*earlier).boxes()[placed], earlier[1].segment[placed]
        centres, size = (boxes[:, :2] + boxes[:, 2:]) / 2, np.median(boxes[:, 2:] - boxes[:, :2])
        squares = np.unique(centres[::-1] // (SPACING * size), axis=0, return_index=True)[1]
        runs, start = [], 0
        for last in np.sort(len(placed) - 1 - squares):
            run = np.arange(last if single else max(last - FRAMES + 1, start), last + 1)
            close = np.hypot(*(centres[run] - centres[last]).T) < CLOSE * size
            runs.append(placed[run[close & (segment[run] == segment[last])]])
            start = last + 1
        positions = np.concatenate(runs)
        groups = [np.searchsorted(positions, run) for run in runs]
        return cls(earlier, positions, earlier[1].take(positions), groups)

    def before(self, frames: Frames) -> Frames:
        return in_one([self.earlier[0].take(self.positions), frames]) if self.earlier else frames

    def before_fixes(self, fixes: Fixes) -> Fixes:
        """Navigation says nothing of the anchors."""
        blank = {"time": fixes.time.min() - 3600, "swing": 1}
        rows: dict[str, Any] = {
            name: np.pad(values, (len(self.known), 0), constant_values=blank.get(name, np.nan))
            for name, values in vars(fixes).items()
            if isinstance(values, np.ndarray)
        }
        return replace(fixes, **rows)

    def after_fixes(self, fixes: Fixes) -> Fixes:
        """The inverse of `before_fixes`."""
        rows: dict[str, Any] = {
            name: values[len(self.known) :]
            for name, values in vars(fixes).items()
            if isinstance(values, np.ndarray)
        }
        return replace(fixes, **rows)

    def fixed(self, nodes: Nodes) -> Poses:
        """A row for each node: where it lies if it is an anchor."""
        known, frames = self.known, np.flatnonzero(nodes.of_frame[: len(self.known)] >= 0)
        node, transform = nodes.of_frame[frames], np.full((len(nodes), 3, 3), np.nan)
        transform[node] = known.transform[frames] @ np.linalg.inv(nodes.local[frames])
        fixed = Poses.of(transform, metric=known.metric, crs=known.crs)
        fixed.segment[node] = known.segment[frames]
        fixed.georeferenced[node] = known.georeferenced[frames]
        return fixed

    def merged(self, poses: Poses) -> Poses:
        """From the poses of anchors and new frames to those of all earlier and new frames."""
        if self.earlier is None:
            return poses
        old = self.earlier[1]
        new = poses.take(np.arange(len(self.known), len(poses)))
        both = old.followed_by(replace(new, links=new.links[:0], outvoted=new.outvoted[:0]))
        position = np.concatenate([self.positions, np.arange(len(old), len(both))])
        return both.linked_as(poses, position)
