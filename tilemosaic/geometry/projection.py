"""The one projection: where a point of the map lies among a frame's samples."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from tilemosaic.geometry.footprints import enlarged
from tilemosaic.geometry.matrices import project
from tilemosaic.geometry.sensor import Intrinsics, Sensor
from tilemosaic.geometry.surface import Surface

NEWTON_STEPS = 8


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """A sensor's pose in three dimensions."""

    position: np.ndarray  # x, y and height, in map units
    rotation: np.ndarray  # from the sensor's axes (starboard, ahead, up) to the map's
    intrinsics: Intrinsics


@dataclass(frozen=True, eq=False)
class Projection:
    """A frame's sensor, its pose and the surface.

    Without a viewpoint, `pose` is exact and the surface is the frame's plane: the fast, flat case.
    Points are those of the map, or of whatever plane the projection has been `moved` to.
    """

    sensor: Sensor
    pose: np.ndarray  # from the frame's plane; with a viewpoint, the flat form that fits best
    viewpoint: Viewpoint | None = None
    surface: Surface | None = None  # None is the plane of height 0
    overhang: float = 0.0  # the share by which the footprint may exceed that of the flat form
    to_map: np.ndarray = field(default_factory=lambda: np.eye(3))

    def moved(self, matrix: np.ndarray) -> Self:
        """For points in another plane, such as a lattice, to which an affine `matrix` leads."""
        return replace(self, pose=matrix @ self.pose, to_map=self.to_map @ np.linalg.inv(matrix))

    def reduced(self, rows: int, columns: int) -> Self:
        """For samples that are blocks of the frame's own."""
        if rows == columns == 1:
            return self
        return replace(self, sensor=self.sensor.reduced(rows, columns))

    @property
    def outline(self) -> np.ndarray:
        """A convex polygon (corners, 2) that holds all that the frame shows."""
        return enlarged(project(self.pose, self.sensor.outline), self.overhang)

    @property
    def to_axes(self) -> np.ndarray:
        """The matrix (3, 4) from (x, y, height, 1) to the axes in which the sensor measures."""
        assert self.viewpoint is not None
        axes = self.sensor.measuring_axes(self.viewpoint.rotation).T
        to_map = np.eye(4)[:3]
        to_map[:2, [0, 1, 3]] = self.to_map[:2]
        to_map[:, 3] -= self.viewpoint.position
        return axes @ to_map

    def heights(self, points: np.ndarray) -> np.ndarray:
        """Of the surface at points (..., 2), in map units."""
        if self.surface is None or self.viewpoint is None:
            return np.zeros(points.shape[:-1])
        return self.surface.at(points @ self.to_map[:2, :2].T + self.to_map[:2, 2])

    def to_samples(self, points: np.ndarray) -> np.ndarray:
        """The fractional (column, row) that shows each of the points (..., n, 2)."""
        if self.viewpoint is None:
            return self.sensor.to_samples(project(np.linalg.inv(self.pose), points))
        matrix = self.to_axes
        offsets = points @ matrix[:, :2].T + self.heights(points)[..., None] * matrix[:, 2]
        return self.sensor.image_of(offsets + matrix[:, 3], self.viewpoint.intrinsics)

    def from_samples(self, samples: np.ndarray) -> np.ndarray:
        """The points that samples (..., n, 2), given as column and row, show."""
        points = project(self.pose, self.sensor.to_plane(samples[..., 0], samples[..., 1]))
        if self.viewpoint is None:
            return points
        size = np.ptp(self.outline, axis=0).max()
        # Slopes over a good part of the footprint carry the steps past bumps in the surface.
        for step in size * np.geomspace(0.05, 0.001, NEWTON_STEPS):
            here, *beside = (
                self.to_samples(points + offset) for offset in ((0, 0), (step, 0), (0, step))
            )
            (a, c), (b, d) = (np.moveaxis(each - here, -1, 0) / step for each in beside)
            u, v = np.moveaxis(samples - here, -1, 0)
            with np.errstate(all="ignore"):
                move = np.stack([d * u - b * v, a * v - c * u], -1) / (a * d - b * c)[..., None]
            points = points + np.nan_to_num(move).clip(-0.1 * size, 0.1 * size)
        return points
