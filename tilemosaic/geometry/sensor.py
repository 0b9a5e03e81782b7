"""Sensors: where each sample of a frame lies in the frame's plane."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from tilemosaic.geometry.matrices import MIRROR, project, similarity

ARC_SEGMENTS = 6


class Intrinsics(NamedTuple):
    """How a picture is formed, in its own pixels. A polar sonar needs none."""

    focal_length: float = np.nan  # of a rendered fan: its pixels for each map unit
    centre_x: float = np.nan  # the principal point
    centre_y: float = np.nan
    k1: float = 0.0  # radial distortion, by the second and the fourth power of the tangent
    k2: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Sensor(ABC):
    """The geometry of a frame. Samples are addressed as (column, row), centres on integers."""

    shape: tuple[int, int]  # rows, columns
    bands: int = 1
    acoustic: bool = False  # a sonar: speckled, and a fixed scale from frame to frame
    decibels: bool = False  # values are logarithmic, so illumination is an offset
    altitude: float = 0.0  # of the sensor above its plane; a picture is its own plane, and has 0
    focal_length: float | None = None  # of a camera, in pixels, if it is recorded

    @abstractmethod
    def to_plane(self, column: ArrayLike, row: ArrayLike) -> np.ndarray:
        """Plane positions (..., 2) of samples."""

    @abstractmethod
    def to_samples(self, points: np.ndarray) -> np.ndarray:
        """Fractional (column, row) of plane positions (..., 2)."""

    @abstractmethod
    def image_of(self, offsets: np.ndarray, intrinsics: Intrinsics) -> np.ndarray:
        """Fractional (column, row) of points (..., 3) in the sensor's `measuring_axes`."""

    def measuring_axes(self, rotation: np.ndarray) -> np.ndarray:
        """The columns starboard, ahead and up, from those (..., 3, 3) of the sensor's housing.

        A sonar measures no elevation, so its pitch is taken out: ahead is then along the surface.
        """
        if not self.acoustic:
            return rotation
        starboard, handedness = rotation[..., 0], np.linalg.det(rotation)[..., None]
        ahead = np.sign(handedness) * np.cross((0, 0, 1), starboard)
        ahead /= np.linalg.norm(ahead, axis=-1, keepdims=True)
        return np.stack([starboard, ahead, np.sign(handedness) * np.cross(starboard, ahead)], -1)

    def outlines(self, altitude: np.ndarray) -> np.ndarray:
        """`outline` at each of many altitudes, as (..., corners, 2); NaN is the sensor's own."""
        return np.broadcast_to(self.outline, (*np.shape(altitude), *self.outline.shape))

    @abstractmethod
    def mirrored(self) -> Self:
        """The sensor whose columns are this one's in the opposite order."""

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

    @property
    def reach(self) -> float:
        """The slant range of the last row, in metres; endless if it is not known."""
        return math.inf

    def skew(self, velocity: np.ndarray) -> np.ndarray | None:
        """The columns and rows (2, columns) by which motion within a frame has put each beam off.

        `velocity` is to starboard, ahead and anticlockwise. None if a frame is taken at once.
        """
        return None

    def at_altitude(self, altitude: float) -> Self:
        """The sensor so many metres from the surface, if that has a say in its plane."""
        return self

    @property
    def nadir(self) -> tuple[float, float]:
        """The point of the plane under a level sensor."""
        return 0.0, 0.0

    @property
    def forward(self) -> tuple[float, float]:
        """The unit vector of the plane along which the sensor faces."""
        return 0.0, 1.0


@dataclass(frozen=True, kw_only=True)
class Fan:
    """What is known of a sonar fan that was rendered into a picture."""

    apex: tuple[float, float]  # x, y in pixels: the point under the sonar
    direction: float = 0.0  # of the middle beam, in radians clockwise from up the picture

    def to_picture(self, zoom: float) -> np.ndarray:
        """The matrix from the sonar's starboard and ahead, at `zoom` pixels for each unit."""
        return similarity(*self.apex, self.direction, zoom) @ MIRROR


@dataclass(frozen=True, kw_only=True)
class Raster(Sensor):
    """A picture. Its plane is in pixels: x is the column and y the row."""

    mask: bytes | None = None  # `valid`, packed so that the sensor stays hashable
    block: tuple[int, int] = (1, 1)  # rows and columns of pixels in one sample
    fan: Fan | None = None
    metres_per_pixel: float | None = None

    def masked(self, valid: np.ndarray) -> Self:
        """The same sensor, showing the surface only where `valid`."""
        return replace(self, mask=None if valid.all() else np.packbits(valid).tobytes())

    def to_plane(self, column: ArrayLike, row: ArrayLike) -> np.ndarray:
        samples = np.stack(np.broadcast_arrays(column, row), axis=-1)
        return (samples + 0.5) * self.block[::-1] - 0.5

    def to_samples(self, points: np.ndarray) -> np.ndarray:
        return (points + 0.5) / self.block[::-1] - 0.5

    def image_of(self, offsets: np.ndarray, intrinsics: Intrinsics) -> np.ndarray:
        focal_length, *centre, k1, k2 = intrinsics
        if self.fan:
            return self.to_samples(project(self.fan.to_picture(focal_length), slanted(offsets)))
        depth = np.where(offsets[..., 1:2] > 0, offsets[..., 1:2], np.nan)
        tangents = offsets[..., ::2] * (1, -1) / depth
        radius2 = np.square(tangents).sum(axis=-1, keepdims=True)
        radius2 = np.minimum(radius2, widest_tangent2(k1, k2))
        return self.to_samples(
            focal_length * tangents * (1 + radius2 * (k1 + radius2 * k2)) + centre
        )

    def mirrored(self) -> Self:
        fan = self.fan and Fan(
            apex=(self.shape[1] - 1 - self.fan.apex[0], self.fan.apex[1]),
            direction=-self.fan.direction,
        )
        return replace(self, fan=fan).masked(self.valid[:, ::-1])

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

    @property
    def nadir(self) -> tuple[float, float]:
        x, y = self.to_plane((self.shape[1] - 1) / 2, (self.shape[0] - 1) / 2).tolist()
        return self.fan.apex if self.fan else (x, y)

    @property
    def forward(self) -> tuple[float, float]:
        direction = self.fan.direction if self.fan else 0.0
        return math.sin(direction), -math.cos(direction)


@dataclass(frozen=True, kw_only=True)
class Polar(Sensor):
    """A sonar's own samples: a row for each range, nearest first, and a column for each beam.

    Its plane is in metres on the surface, from the point under the sonar: x to starboard,
    y forward. A beam is a cone about the sonar's cross axis, so x is slant range * sin(bearing).
    """

    start: float  # slant range of the centre of row 0
    step: float  # slant range from row to row
    bearings: tuple[float, ...]  # of each column, in radians to starboard, rising
    pings: int = 1  # that make up a frame; beam b, counted from starboard, is of ping b % pings
    ping_period: float = 0.0  # seconds from one of them to the next; negative if from port
    acoustic: bool = True

    def to_plane(self, column: ArrayLike, row: ArrayLike) -> np.ndarray:
        bearing = np.interp(np.asarray(column), *_beam_table(self.bearings))
        return _on_surface(self.slant_range(row), bearing, self.altitude)

    def to_samples(self, points: np.ndarray) -> np.ndarray:
        below = np.full_like(points[..., :1], self.altitude, float)
        return self.image_of(np.concatenate([points, below], axis=-1), Intrinsics())

    def image_of(self, offsets: np.ndarray, intrinsics: Intrinsics) -> np.ndarray:
        x, y = np.moveaxis(slanted(offsets), -1, 0)
        column = np.interp(np.arctan2(x, y), *_beam_table(self.bearings)[::-1])
        return np.stack([column, (np.hypot(x, y) - self.start) / self.step], axis=-1)

    @property
    def reach(self) -> float:
        return self.start + self.step * (self.shape[0] - 1)

    def at_altitude(self, altitude: float) -> Self:
        return replace(self, altitude=altitude)

    def mirrored(self) -> Self:
        bearings = tuple(-bearing for bearing in self.bearings[::-1])
        return replace(self, bearings=bearings, ping_period=-self.ping_period)

    def skew(self, velocity: np.ndarray) -> np.ndarray | None:
        if self.pings == 1 or not self.ping_period:
            return None
        (side, ahead, spin), bearing = velocity, _beam_table(self.bearings)[1]
        late = (
            np.arange(self.shape[1])[::-1] % self.pings - (self.pings - 1) / 2
        ) * self.ping_period
        slant = self.slant_range(self.shape[0] / 2)  # the middle range stands for all
        level = self.ground_range(self.shape[0] / 2, self.altitude) / slant
        sin, cos = np.sin(bearing[1:-1]), np.cos(bearing[1:-1])
        turn = (side * cos - ahead * level * sin) / slant - spin * level
        further = side * sin + ahead * level * cos
        return late * np.array([2 * turn / (bearing[2:] - bearing[:-2]), further / self.step])

    def slant_range(self, row: ArrayLike) -> np.ndarray:
        return np.maximum(self.start + self.step * np.asarray(row), 0)

    @property
    def first_rows(self) -> np.ndarray:
        """For each beam, the fractional row at which it first reaches the surface."""
        return (self.altitude * _secants(self.bearings) - self.start) / self.step

    def ground_range(self, row: ArrayLike, altitude: ArrayLike) -> np.ndarray:
        """Distance along the surface; 0 for rows in the water column."""
        return np.sqrt(np.maximum(self.slant_range(row) ** 2 - np.square(altitude), 0))

    def reduced(self, rows: int, columns: int) -> Self:
        height, width = self.shape[0] // rows, self.shape[1] // columns
        bearings = np.reshape(self.bearings[: width * columns], (width, columns)).mean(axis=1)
        return replace(
            self,
            shape=(height, width),
            start=self.start + self.step * (rows - 1) / 2,
            step=self.step * rows,
            bearings=tuple(bearings.tolist()),
            pings=self.pings if columns == 1 else 1,
        )

    def outlines(self, altitude: ArrayLike) -> np.ndarray:
        altitude = np.where(np.greater(altitude, 0), altitude, self.altitude)[..., None]
        sides = np.interp([-0.5, self.shape[1] - 0.5], *_beam_table(self.bearings))
        near, far = self.slant_range([-0.5, self.shape[0] - 0.5])
        widest = np.where(altitude > 0, np.arccos(np.minimum(altitude / far, 1)), np.pi)
        sides = np.clip(sides, -widest, widest)  # beams beyond this never reach the surface
        nearest = np.clip(altitude / abs(np.cos(sides)), near, far)
        port, starboard = np.moveaxis(_on_surface(far, sides, altitude), -2, 0)
        first, last = (np.arctan2(end[..., 0], end[..., 1]) for end in (port, starboard))
        angles = np.linspace(first, last, ARC_SEGMENTS + 1, axis=-1)
        # The far arc is held by a chain of tangents.
        radius = self.ground_range(self.shape[0] - 0.5, altitude)
        radius = radius / np.cos((angles[..., 1:2] - angles[..., :1]) / 2)
        arc = radius[..., None] * np.stack([np.sin(angles), np.cos(angles)], axis=-1)
        return np.concatenate([arc, _on_surface(nearest, sides, altitude)[..., ::-1, :]], axis=-2)

    @cached_property
    def outline(self) -> np.ndarray:
        return self.outlines(self.altitude)

    @property
    def valid(self) -> np.ndarray:
        return np.arange(self.shape[0])[:, None] > self.first_rows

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
def _secants(bearings: tuple[float, ...]) -> np.ndarray:
    return 1 / abs(np.cos(bearings))


def _on_surface(slant: ArrayLike, bearing: np.ndarray, altitude: ArrayLike) -> np.ndarray:
    """Where beams meet a level surface; on the cross axis for those that do not reach it."""
    across, along = np.multiply(slant, np.sin(bearing)), np.multiply(slant, np.cos(bearing))
    ahead = np.copysign(np.sqrt(np.maximum(along**2 - np.square(altitude), 0)), along)
    return np.stack(np.broadcast_arrays(across, ahead), axis=-1)


def slanted(offsets: np.ndarray) -> np.ndarray:
    """Points (..., 3) turned about a sonar's cross axis into its own plane, as it sees them."""
    x, y, z = np.moveaxis(offsets, -1, 0)
    return np.stack([x, np.copysign(np.hypot(y, z), y)], axis=-1)


@lru_cache(maxsize=32)
def widest_tangent2(k1: float, k2: float) -> float:
    """The squared tangent beyond which a lens's polynomial would fold back into the picture."""
    turns = np.roots([5 * k2, 3 * k1, 1])
    return float(min(turns[np.isreal(turns) & (turns.real > 0)].real, default=1e6))
