"""How frames were lit: a part fixed to the sensor, and a smooth part of each frame's own.

Both are offsets: in the frame's own counts for a decibel sensor, and otherwise in its logarithm.
"""

from dataclasses import dataclass, field
from typing import Self

import cv2
import numpy as np

from tilemosaic.geometry.sensor import Sensor
from tilemosaic.photometry import stripes

TERMS = 4


def exposure_terms(down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The shapes (TERMS, ...) that a frame's own light can take, at positions from -1 to 1."""
    down, across = np.broadcast_arrays(down, across)
    return np.stack([np.ones_like(down), down, across, down * down - np.float32(1 / 3)])


@dataclass(frozen=True, eq=False)
class Shading:
    """The light that is fixed to the sensor."""

    smooth: np.ndarray  # (bands, rows, columns), on the cells of a thumbnail
    stripes: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))  # for each beam

    def draw(self, sensor: Sensor) -> np.ndarray:
        """For every sample (bands, rows, columns): the offset in decibel counts, or the gain."""
        smooth = np.stack([_enlarge(band, sensor.shape) for band in self.smooth])
        offset = smooth + stripes.draw(self.stripes, sensor)
        offset = np.broadcast_to(offset, (sensor.bands, *sensor.shape))
        return offset.copy() if sensor.decibels else np.exp(offset)


EVEN = Shading(np.zeros((1, 1, 1), np.float32))


@dataclass(frozen=True, eq=False)
class Light:
    """One frame's illumination, and how far it is trusted."""

    shading: Shading
    exposure: np.ndarray  # float32 (bands, TERMS)
    trust: float = 1.0  # below 1 for a frame that is blurred or fits badly

    @classmethod
    def even(cls, sensor: Sensor) -> Self:
        return cls(EVEN, np.zeros((sensor.bands, TERMS), np.float32))


@dataclass(frozen=True, eq=False)
class Lighting:
    """The `Light` of many frames."""

    shadings: tuple[Shading, ...]
    shading: np.ndarray  # (frames,) position in `shadings`
    exposure: np.ndarray  # (frames, bands, TERMS)
    trust: np.ndarray  # (frames,)

    @classmethod
    def even(cls, frames: int, bands: int) -> Self:
        exposure = np.zeros((frames, bands, TERMS), np.float32)
        return cls((EVEN,), np.zeros(frames, np.int32), exposure, np.ones(frames, np.float32))

    def __getitem__(self, position: int) -> Light:
        shading = self.shadings[self.shading[position]]
        return Light(shading, self.exposure[position], float(self.trust[position]))

    def take(self, positions: np.ndarray) -> Self:
        used, shading = np.unique(self.shading[positions], return_inverse=True)
        shadings = tuple(self.shadings[index] for index in used)
        return type(self)(shadings, shading, self.exposure[positions], self.trust[positions])


def _enlarge(cells: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Interpolate between the cells' centres, and carry the slope on to the frame's edge."""
    rows, columns = cells.shape
    padded = np.pad(cells, 2, "reflect", reflect_type="odd").astype(np.float32)
    down, across = rows / shape[0], columns / shape[1]
    to_cells = np.array([[across, 0, across / 2 + 1.5], [0, down, down / 2 + 1.5]])
    return cv2.warpAffine(
        padded, to_cells, shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )
