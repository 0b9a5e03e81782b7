"""What is matched: a frame's detail at a few pixel sizes, free of all that is fixed to the sensor.

Illumination, stripes and the frame's edge stay in place while the scene moves, so each of them would
vote for "no motion".
"""

from functools import lru_cache

import numpy as np

from tilemosaic.compiled import compiled
from tilemosaic.fusion.kernel import Weighted
from tilemosaic.fusion.light import Light
from tilemosaic.fusion.stripes import ranges_and_beams
from tilemosaic.fusion.weighing import Blend, reduce, weigh
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.sensor import Raster, Sensor

Pyramid = tuple[Weighted, ...]  # coarse to fine

FINEST_SONAR_PIXELS = 16_000  # finer than this, a single sonar frame is mostly speckle
FINEST_CAMERA_PIXELS = 60_000
COARSEST_PIXELS = 1_200
LEVEL_RATIO = 3
DETAIL_RADIUS = 5  # in a level's pixels; anything wider counts as illumination
CLIP = 3.0  # in standard deviations; a few glints must not decide a match
FLATTEST = 0.02  # the least share of the gradients' energy in their weakest direction
NO_GROUPS = np.empty((0, 0), np.int32)


def pixel_sizes(sensor: Sensor) -> tuple[float, ...]:
    """The levels for a sensor, coarse to fine, in units of its plane."""
    area = sensor.shape[0] * sensor.shape[1] * np.prod(sensor.spacing)
    if isinstance(sensor, Raster):
        area *= sensor.valid.mean()
    pixel = np.sqrt(area / (FINEST_SONAR_PIXELS if sensor.acoustic else FINEST_CAMERA_PIXELS))
    # Whole blocks of a picture's pixels merge exactly.
    sizes = [float(max(round(pixel), 1) if isinstance(sensor, Raster) else pixel)]
    while area / (sizes[0] * LEVEL_RATIO) ** 2 > COARSEST_PIXELS / 2:
        sizes.insert(0, sizes[0] * LEVEL_RATIO)
    return tuple(sizes)


def pyramid(frame: Frame, sizes: tuple[float, ...]) -> Pyramid:
    merged, sensor = weigh(frame, Light.even(frame.sensor), Blend()), frame.sensor
    levels = []
    for size in reversed(sizes):
        rows, columns, smaller, radii, groups = _level(sensor, size)
        merged, sensor = reduce(merged, sensor, rows, columns), smaller
        levels.append(merged._replace(samples=_detail(merged.samples, *radii, *groups)))
    return tuple(reversed(levels))


@compiled
def structure_in(samples: np.ndarray) -> float:
    """The correlation of neighbouring samples: the least share of the detail that is not noise.

    NaN if the detail varies in one direction at most, as bare stripes do, and so fixes no position.
    """
    xx = xy = yy = power = 0.0
    for row in range(1, samples.shape[1] - 2):
        here, below = samples[0, row], samples[0, row + 1]
        for column in range(1 + row % 3, samples.shape[2] - 2, 3):
            weight = min(here[column, 1], here[column + 1, 1], below[column, 1])
            x, y = here[column + 1, 0] - here[column, 0], below[column, 0] - here[column, 0]
            xx, xy, yy = xx + weight * x * x, xy + weight * x * y, yy + weight * y * y
            power += weight * here[column, 0] ** 2
    return 1 - max(xx, yy) / (2 * power) if xx * yy - xy**2 > FLATTEST * (xx + yy) ** 2 else np.nan


@lru_cache(maxsize=64)
def _level(
    sensor: Sensor, size: float
) -> tuple[int, int, Sensor, tuple[int, ...], tuple[np.ndarray, np.ndarray]]:
    """The rows and columns to merge, the sensor after it, its radii, and its ranges and beams."""
    rows, columns = (
        max(min(round(size / step), count // 4), 1)
        for step, count in zip(sensor.spacing, sensor.shape, strict=True)
    )
    smaller = sensor.reduced(rows, columns)
    radii = tuple(max(round(DETAIL_RADIUS * size / step), 2) for step in smaller.spacing)
    return rows, columns, smaller, radii, ranges_and_beams(smaller) or (NO_GROUPS, NO_GROUPS)


@compiled
def _detail(
    samples: np.ndarray, down: int, across: int, ranges: np.ndarray, beams: np.ndarray
) -> np.ndarray:
    """One band: the samples less their local mean, and less the means of their range and beam."""
    bands, rows, columns, _ = samples.shape
    detail = np.zeros((1, rows, columns, 2), np.float32)
    flat = detail.reshape(-1)
    for band in range(bands):
        source = samples[band].reshape(-1)
        for i in range(len(flat)):
            flat[i] += source[i]
    if len(beams):
        _remove_group_means(detail[0], beams)
    _remove_local_mean(detail[0], down, across)
    if len(ranges):
        _remove_group_means(detail[0], ranges)
    power = weight = 1e-30
    for i in range(0, len(flat), 6):
        power += flat[i] * flat[i] * flat[i + 1]
        weight += flat[i + 1]
    softness = np.float32(weight / (power * CLIP**2))
    for i in range(len(flat) // 2):
        flat[2 * i] /= np.sqrt(np.float32(1) + softness * flat[2 * i] * flat[2 * i])
    return detail


@compiled
def _remove_local_mean(samples: np.ndarray, down: int, across: int) -> None:
    """A box mean of the valid samples, from a table of their running sums and counts."""
    rows, columns, _ = samples.shape
    table = np.zeros((rows + 1, columns + 1, 2))
    for row in range(rows):
        total = count = 0.0
        for column in range(columns):
            total += samples[row, column, 0]
            count += samples[row, column, 1] > 0
            table[row + 1, column + 1, 0] = table[row, column + 1, 0] + total
            table[row + 1, column + 1, 1] = table[row, column + 1, 1] + count
    for row in range(rows):
        above, below = table[max(row - down, 0)], table[min(row + down + 1, rows)]
        for column in range(columns):
            west = np.uint64(max(column - across, 0))
            east = np.uint64(min(column + across + 1, columns))
            if samples[row, column, 1] > 0:
                total = below[east, 0] - below[west, 0] - above[east, 0] + above[west, 0]
                count = below[east, 1] - below[west, 1] - above[east, 1] + above[west, 1]
                samples[row, column, 0] -= total / count


@compiled
def _remove_group_means(samples: np.ndarray, groups: np.ndarray) -> None:
    rows, columns = groups.shape
    sums = np.zeros((rows + columns, 2), np.float32)
    for row in range(rows):
        for column in range(columns):
            group = np.uint64(groups[row, column])
            sums[group, 0] += samples[row + 1, column + 1, 0]
            sums[group, 1] += samples[row + 1, column + 1, 1] > 0
    for row in range(rows):
        for column in range(columns):
            if samples[row + 1, column + 1, 1] > 0:
                group = np.uint64(groups[row, column])
                samples[row + 1, column + 1, 0] -= sums[group, 0] / sums[group, 1]
