"""A sonar's stripes: each beam has a gain of its own, which would be drawn across the map."""

from collections.abc import Iterable
from functools import lru_cache

import cv2
import numpy as np

from tilemosaic.geometry.sensor import Polar, Raster, Sensor

FAN_BEAMS = 256  # wedges that a rendered fan is cut into
RANGE_BANDS = 8
STRIPE_WIDTH = 1 / 24  # of the fan; wider patterns are shading


def beam_means(values: np.ndarray, valid: np.ndarray, sensor: Sensor) -> np.ndarray | None:
    """The sum and the count (2, range bands, beams) of valid values, or None if it has no beams."""
    cells = _cells(sensor)
    if cells is None:
        return None
    beams = FAN_BEAMS if isinstance(sensor, Raster) else sensor.shape[1]
    sums = [np.bincount(cells.ravel(), v.ravel(), RANGE_BANDS * beams) for v in (values, valid)]
    return np.reshape(sums, (2, RANGE_BANDS, beams))


def stripes_in(sums: Iterable[np.ndarray]) -> np.ndarray:
    """Each beam's offset from its neighbours, given `beam_means` of some frames.

    The median over the range keeps the scene out of it, even if the sonar stands still.
    """
    total, count = sum(sums, np.zeros((2, 1, 1)))
    seen, width = (count > 0).astype(float), max(STRIPE_WIDTH * total.shape[1], 1)
    means = total / np.maximum(count, 1e-9)
    kernel = cv2.getGaussianKernel(2 * int(3 * width) + 1, width).T
    smooth, weight = (cv2.filter2D(image, -1, kernel) for image in (means, seen))
    offsets = np.ma.masked_where(count == 0, means - smooth / np.maximum(weight, 1e-9))
    return np.ma.median(offsets, axis=0).filled(0).astype(np.float32)


def draw(stripes: np.ndarray, sensor: Sensor) -> np.ndarray:
    """Stripes as a picture that broadcasts to the sensor's shape."""
    cells = _cells(sensor)
    if cells is None or not stripes.size:
        return np.zeros((1, 1), np.float32)
    return stripes[cells % len(stripes)]


def _cells(sensor: Sensor) -> np.ndarray | None:
    """For each sample, its range band times the number of beams plus its beam."""
    if isinstance(sensor, Polar):
        return _polar_cells(sensor.shape)
    return _fan_cells(sensor) if isinstance(sensor, Raster) and sensor.fan else None


@lru_cache(maxsize=8)
def _polar_cells(shape: tuple[int, int]) -> np.ndarray:
    rows, beams = shape
    return np.add.outer(np.arange(rows) * RANGE_BANDS // rows * beams, np.arange(beams))


@lru_cache(maxsize=8)
def _fan_cells(sensor: Raster) -> np.ndarray:
    assert sensor.fan is not None
    rows, columns = np.indices(sensor.shape)
    east, south = np.moveaxis(sensor.to_plane(columns, rows) - sensor.fan.apex, -1, 0)
    ray = (1j * east - south) * np.exp(-1j * sensor.fan.direction)

    def binned(measure: np.ndarray, bins: int) -> np.ndarray:
        low, high = measure[sensor.valid].min(), measure[sensor.valid].max()
        return np.clip((measure - low) / (high - low) * bins, 0, bins - 1).astype(int)

    return binned(abs(ray), RANGE_BANDS) * FAN_BEAMS + binned(np.angle(ray), FAN_BEAMS)
