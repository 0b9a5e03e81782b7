"""The sonar's pose at each keyframe. All is on a map with y up, and with heights towards the sonar.

A sonar measures range and the angle to its cross axis, so pitch moves nothing: a pose has five
unknowns.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tilemosaic.geometry.footprints import enlarged
from tilemosaic.geometry.matrices import project, similarity

X, Y, Z, YAW, ROLL, UNKNOWNS = range(6)  # yaw is anticlockwise; roll is positive starboard down
MARGIN = 0.08  # by which relief may carry a footprint past its outline on level ground


@dataclass(frozen=True, eq=False)
class Trajectory:
    """One row for each keyframe."""

    pose: np.ndarray  # (keyframes, UNKNOWNS)
    altitude: np.ndarray  # above the mean surface at half its range
    zoom: np.ndarray  # map units for each unit of its own plane
    drawn_at: np.ndarray  # the altitude at which its picture was levelled, in its own units
    hull: np.ndarray  # (keyframes, corners, 2) around that picture, in its own units

    def __len__(self) -> int:
        return len(self.pose)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @property
    def floor(self) -> np.ndarray:
        """The height from which each keyframe's altitude counts."""
        return self.pose[:, Z] - self.altitude

    @property
    def level_poses(self) -> np.ndarray:
        """The matrices (keyframes, 3, 3) from starboard and ahead, in map units, without roll."""
        x, y, _, yaw, roll = self.pose.T
        return similarity(x, y, yaw) @ similarity(-self.altitude * np.tan(roll))

    @property
    def footprints(self) -> np.ndarray:
        """The hulls on level ground, at each keyframe's altitude."""
        x, y = np.moveaxis(self.hull * self.zoom[:, None, None], -1, 0)
        lift = np.square(self.drawn_at * self.zoom) - np.square(self.altitude)
        level = np.stack([x, np.sqrt(np.maximum(y**2 + lift[:, None], 0))], axis=-1)
        return project(self.level_poses, level)

    @property
    def outlines(self) -> np.ndarray:
        return enlarged(self.footprints, MARGIN)

    @property
    def middles(self) -> np.ndarray:
        """Of the footprints: halfway between their nearest and furthest points."""
        own = (self.hull.min(axis=1) + self.hull.max(axis=1)) / 2 * self.zoom[:, None]
        return project(self.level_poses, own[:, None])[:, 0]

    @property
    def size(self) -> float:
        """Of a typical footprint."""
        return float(np.median(np.ptp(self.hull, axis=1).max(axis=1) * self.zoom))

    def moved(self, matrices: np.ndarray) -> Self:
        """Each keyframe by a similarity (keyframes, 3, 3) of the map."""
        factor = matrices[:, 0, 0] + 1j * matrices[:, 1, 0]
        pose, zoom = self.pose.copy(), abs(factor)
        pose[:, :2] = project(matrices, pose[:, None, :2])[:, 0]
        pose[:, Z] *= zoom
        pose[:, YAW] += np.angle(factor)
        return replace(self, pose=pose, altitude=self.altitude * zoom, zoom=self.zoom * zoom)


def axes_of(pose: np.ndarray) -> np.ndarray:
    """Starboard, ahead and up as the columns (..., 3, 3), for poses (..., UNKNOWNS)."""
    (cos, sin), (level, dip) = ((np.cos(a), np.sin(a)) for a in (pose[..., YAW], pose[..., ROLL]))
    rows = cos * level, -sin, cos * dip, sin * level, cos, sin * dip, -dip, 0 * dip, level
    return np.stack(rows, axis=-1).reshape(*pose.shape[:-1], 3, 3)
