"""A sonar's stripes: each beam has a gain of its own, which would be drawn across the map."""

from functools import lru_cache

import cv2
import numpy as np

from tilemosaic.geometry.sensor import Polar, Raster, Sensor

FAN_BEAMS = 256  # the most wedges that a rendered fan is cut into
RANGE_BANDS = 8
STRIPE_WIDTH = 1 / 24  # of the fan; wider patterns are shading


def ranges_and_beams(sensor: Sensor) -> tuple[np.ndarray, np.ndarray] | None:
    """Each sample's range and beam, numbered from 0; None for a sensor that has no beams."""
    if isinstance(sensor, Polar):
        return _polar_groups(sensor.shape)
    return _fan_groups(sensor) if isinstance(sensor, Raster) and sensor.fan else None


def beam_sums(values: np.ndarray, valid: np.ndarray, sensor: Sensor) -> np.ndarray:
    """The sum and the count (2, range bands, beams) of a frame's valid values."""
    groups = ranges_and_beams(sensor)
    assert groups is not None
    ranges, beams = groups
    count = beams.max() + 1
    cells = (ranges * RANGE_BANDS // (ranges.max() + 1) * count + beams).ravel()
    sums = [np.bincount(cells, each.ravel(), RANGE_BANDS * count) for each in (values, valid)]
    return np.reshape(sums, (2, RANGE_BANDS, count))


def stripes_in(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Each beam's offset from its neighbours, given the `beam_sums` of some frames added up.

    The median over the range keeps the scene out of it, even if the sonar stands still.
    """
    seen, width = (count > 0).astype(float), max(STRIPE_WIDTH * total.shape[1], 1)
    means = total / np.maximum(count, 1e-9)
    kernel = cv2.getGaussianKernel(2 * int(3 * width) + 1, width).T
    smooth, weight = (cv2.filter2D(image, -1, kernel) for image in (means, seen))
    offsets = np.ma.masked_where(count == 0, means - smooth / np.maximum(weight, 1e-9))
    return np.ma.median(offsets, axis=0).filled(0).astype(np.float32)


def draw(stripes: np.ndarray, sensor: Sensor) -> np.ndarray:
    """Stripes as a picture that broadcasts to the sensor's shape."""
    groups = ranges_and_beams(sensor)
    return stripes[groups[1]] if groups and stripes.size else np.zeros((1, 1), np.float32)


@lru_cache(maxsize=16)
def _polar_groups(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    ranges, beams = np.indices(shape, np.int32)
    return ranges, beams


@lru_cache(maxsize=16)
def _fan_groups(sensor: Raster) -> tuple[np.ndarray, np.ndarray]:
    assert sensor.fan is not None
    rows, columns = np.indices(sensor.shape)
    east, south = np.moveaxis(sensor.to_plane(columns, rows) - sensor.fan.apex, -1, 0)
    ray = (1j * east - south) * np.exp(-1j * sensor.fan.direction)

    def binned(measure: np.ndarray, bins: int) -> np.ndarray:
        low, high = measure[sensor.valid].min(), measure[sensor.valid].max()
        return np.clip((measure - low) / (high - low) * bins, 0, bins - 1).astype(np.int32)

    ranges = binned(abs(ray), sensor.shape[0] // 2)
    return ranges, binned(np.angle(ray), min(sensor.shape[1] // 2, FAN_BEAMS))
