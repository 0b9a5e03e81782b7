"""How frames were lit: a part fixed to the sensor, and a smooth part of each frame's own.

Both are offsets: in the frame's own counts for a decibel sensor, and otherwise in its logarithm.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tilemosaic.geometry.grid import Window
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

    def draw(self, sensor: Sensor, part: Window | None = None) -> np.ndarray:
        """For each sample (bands, rows, columns) of a part of the frame: the offset or the gain."""
        whole = Window(0, 0, *sensor.shape)
        rows, columns = (part or whole).within(whole)
        lines = _stretched(self.smooth.swapaxes(1, 2), sensor.shape[1], columns).swapaxes(1, 2)
        offset = _stretched(np.ascontiguousarray(lines), sensor.shape[0], rows)
        if self.stripes.size:
            offset += np.broadcast_to(stripes.draw(self.stripes, sensor), sensor.shape)[
                rows, columns
            ]
        light = offset if sensor.decibels else np.exp(offset, out=offset)
        return light if len(light) == sensor.bands else light.repeat(sensor.bands, axis=0)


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


def _stretched(cells: np.ndarray, count: int, part: slice) -> np.ndarray:
    """Some of `count` rows, linear between the centres of (bands, rows, columns) and past them."""
    known = cells.shape[1]
    at = (np.arange(count)[part] + 0.5) * known / count - 0.5
    above = np.clip(np.floor(at).astype(int), 0, max(known - 2, 0))
    cells = cells.astype(np.float32)
    values = np.diff(cells, axis=1, append=cells[:, -1:]).take(above, axis=1)
    values *= (at - above).astype(np.float32)[:, None]
    for row in np.unique(above):
        values[:, slice(*np.searchsorted(above, [row, row + 1]))] += cells[:, row, None]
    return values
