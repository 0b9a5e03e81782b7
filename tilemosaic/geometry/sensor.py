"""Sensors: where each sample of a frame lies in the frame's plane."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

ARC_SEGMENTS = 6


@dataclass(frozen=True, kw_only=True)
class Sensor(ABC):
    """The geometry of a frame. Samples are addressed as (column, row), centres on integers."""

    shape: tuple[int, int]  # rows, columns
    bands: int = 1
    acoustic: bool = False  # a sonar: speckled, and a fixed scale from frame to frame
    decibels: bool = False  # values are logarithmic, so illumination is an offset

    @abstractmethod
    def to_plane(self, column: ArrayLike, row: ArrayLike) -> np.ndarray:
        """Plane positions (..., 2) of samples."""

    @abstractmethod
    def to_samples(self, points: np.ndarray) -> np.ndarray:
        """Fractional (column, row) of plane positions (..., 2)."""

    @abstractmethod
    def reduced(self, rows: int, columns: int) -> Self:
        """The sensor whose samples are blocks of this one's; a partial last block is dropped."""

    @property
    @abstractmethod
    def outline(self) -> np.ndarray:
        """A convex polygon (corners, 2) in the plane that holds every valid sample."""

    @property
    @abstractmethod
    def valid(self) -> np.ndarray:
        """Which samples can show the surface, as booleans (rows, columns)."""

    @property
    @abstractmethod
    def spacing(self) -> tuple[float, float]:
        """Typical plane distance from row to row, and from column to column."""

    @property
    @abstractmethod
    def setting(self) -> Hashable:
        """Equal for sensors that share their shading: it ignores altitude and sound speed."""

    @property
    @abstractmethod
    def metres_per_unit(self) -> float | None:
        """The scale of the plane, if it is known."""

    @property
    def y_up(self) -> bool:
        """Whether the plane's y axis points up when the scene is shown unmirrored."""
        return False


@dataclass(frozen=True, kw_only=True)
class Fan:
    """What is known of a sonar fan that was rendered into a picture."""

    apex: tuple[float, float]  # x, y in pixels: the point under the sonar
    direction: float = 0.0  # of the middle beam, in radians clockwise from up the picture


@dataclass(frozen=True, kw_only=True)
class Raster(Sensor):
    """A picture. Its plane is in pixels: x is the column and y the row."""

    mask: bytes | None = None  # `valid`, packed so that the sensor stays hashable
    block: tuple[int, int] = (1, 1)  # rows and columns of pixels in one sample
    fan: Fan | None = None
    metres_per_pixel: float | None = None
    focal_length: float | None = None  # in pixels

    def masked(self, valid: np.ndarray) -> Self:
        """The same sensor, showing the surface only where `valid`."""
        return replace(self, mask=None if valid.all() else np.packbits(valid).tobytes())

    def to_plane(self, column: ArrayLike, row: ArrayLike) -> np.ndarray:
        samples = np.stack(np.broadcast_arrays(column, row), axis=-1)
        return (samples + 0.5) * self.block[::-1] - 0.5

    def to_samples(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5) / self.block[::-1] - 0.5

    def reduced(self, rows: int, columns: int) -> Self:
        height, width = self.shape[0] // rows, self.shape[1] // columns
        block = self.block[0] * rows, self.block[1] * columns
        smaller = replace(self, shape=(height, width), block=block)
        if self.mask is None:
            return smaller
        blocks = self.valid[: height * rows, : width * columns]
        return smaller.masked(blocks.reshape(height, rows, width, columns).max(axis=(1, 3)))

    @property
    def outline(self) -> np.ndarray:
        return self.to_plane(*_hull(self.shape, self.mask).T)

    @property
    def valid(self) -> np.ndarray:
        return _unpack(self.shape, self.mask)

    @property
    def spacing(self) -> tuple[float, float]:
        return self.block

    @property
    def setting(self) -> Hashable:
        return self.shape, self.bands, self.mask

    @property
    def metres_per_unit(self) -> float | None:
        return self.metres_per_pixel


@dataclass(frozen=True, kw_only=True)
class Polar(Sensor):
    """A sonar's own samples: a row for each range, nearest first, and a column for each beam.

    Its plane is in metres on the surface, from the point under the sonar: x to starboard,
    y forward.
    """

    start: float  # slant range of the centre of row 0
    step: float  # slant range from row to row
    bearings: tuple[float, ...]  # of each column, in radians to starboard, rising
    altitude: float = 0.0  # distance from the surface
    acoustic: bool = True

    def to_plane(self, column: ArrayLike, row: ArrayLike) -> np.ndarray:
        ground = self.ground_range(row, self.altitude)
        bearing = np.interp(np.asarray(column), *_beam_table(self.bearings))
        return np.stack([ground * np.sin(bearing), ground * np.cos(bearing)], axis=-1)

    def to_samples(self, points: np.ndarray) -> np.ndarray:
        x, y = points[..., 0], points[..., 1]
        column = np.interp(np.arctan2(x, y), *_beam_table(self.bearings)[::-1])
        row = (np.sqrt(x**2 + y**2 + self.altitude**2) - self.start) / self.step
        return np.stack([column, row], axis=-1)

    def ground_range(self, row: ArrayLike, altitude: ArrayLike) -> np.ndarray:
        """Distance along the surface; 0 for rows in the water column."""
        slant = np.maximum(self.start + self.step * np.asarray(row), 0)
        return np.sqrt(np.maximum(slant**2 - np.square(altitude), 0))

    def reduced(self, rows: int, columns: int) -> Self:
        height, width = self.shape[0] // rows, self.shape[1] // columns
        bearings = np.reshape(self.bearings[: width * columns], (width, columns)).mean(axis=1)
        return replace(
            self,
            shape=(height, width),
            start=self.start + self.step * (rows - 1) / 2,
            step=self.step * rows,
            bearings=tuple(bearings.tolist()),
        )

    def outlines(self, altitude: ArrayLike) -> np.ndarray:
        """`outline` at each of many altitudes, as (..., corners, 2)."""
        near_corners, far_arc = _unit_fan(self.bearings)
        near, far = (self.ground_range(row, altitude) for row in (-0.5, self.shape[0] - 0.5))
        parts = np.multiply.outer(far, far_arc), np.multiply.outer(near, near_corners)
        return np.concatenate(parts, axis=-2)

    @property
    def outline(self) -> np.ndarray:
        return self.outlines(self.altitude)

    @property
    def valid(self) -> np.ndarray:
        on_surface = self.ground_range(np.arange(self.shape[0]), self.altitude) > 0
        return np.broadcast_to(on_surface[:, None], self.shape)

    @property
    def spacing(self) -> tuple[float, float]:
        middle = self.start + self.step * self.shape[0] / 2
        return self.step, middle * (self.bearings[-1] - self.bearings[0]) / (self.shape[1] - 1)

    @property
    def setting(self) -> Hashable:
        start_in_rows = round(self.start / self.step)
        return self.shape, self.bearings, start_in_rows, round(8 * float(np.log(self.step)))

    @property
    def metres_per_unit(self) -> float:
        return 1.0

    @property
    def y_up(self) -> bool:
        return True


@lru_cache(maxsize=32)
def _unpack(shape: tuple[int, int], mask: bytes | None) -> np.ndarray:
    if mask is None:
        return np.broadcast_to(True, shape)
    bits = np.unpackbits(np.frombuffer(mask, np.uint8), count=shape[0] * shape[1])
    return np.broadcast_to(bits.reshape(shape).view(bool), shape)


@lru_cache(maxsize=32)
def _hull(shape: tuple[int, int], mask: bytes | None) -> np.ndarray:
    """The corners, as (column, row), of a convex polygon of 4 or 12 sides around the mask."""
    if mask is None or not any(mask):
        return np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * shape[::-1] - 0.5
    points = cv2.convexHull(cv2.findNonZero(_unpack(shape, mask).astype(np.uint8))).reshape(-1, 2)
    angles = np.arange(12) * np.pi / 6
    normals = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    reach = (points @ normals.T).max(axis=0) + abs(normals).sum(axis=1) / 2
    sides = np.stack([normals, np.roll(normals, -1, axis=0)], axis=1)
    reaches = np.stack([reach, np.roll(reach, -1)], axis=1)
    return np.linalg.solve(sides, reaches[..., None])[..., 0]


@lru_cache(maxsize=32)
def _beam_table(bearings: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Columns and their bearings, carried on by one beam at each side."""
    return np.arange(-1, len(bearings) + 1), np.pad(bearings, 1, "reflect", reflect_type="odd")


@lru_cache(maxsize=32)
def _unit_fan(bearings: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The near corners of a fan of radius 1, and a chain of tangents around its far arc."""
    sides = np.interp([-0.5, len(bearings) - 0.5], *_beam_table(bearings))
    angles = np.linspace(sides[0], sides[1], ARC_SEGMENTS + 1)
    arc = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    return arc[[-1, 0]], arc / np.cos((angles[1] - angles[0]) / 2)
