"""What is matched: a frame's detail at a few pixel sizes, free of all that is fixed to the sensor.

Illumination, stripes and the frame's edge stay in place while the scene moves, so each of them
would vote for "no motion".
"""

from functools import lru_cache

import numpy as np

from tilemosaic.compiled import compiled_brief
from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.weighing import weigh
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.sensor import Raster, Sensor
from tilemosaic.photometry.light import Light
from tilemosaic.photometry.stripes import ranges_and_beams
from tilemosaic.registration.direct.high_pass import high_passed
from tilemosaic.registration.direct.shadows import lit_part
from tilemosaic.warp.samples import Weighted, reduce
from tilemosaic.warp.skew import deskewed

Pyramid = tuple[Weighted, ...]  # coarse to fine

FINEST_SONAR_PIXELS = 16_000  # finer than this, a single sonar frame is mostly speckle
FINEST_CAMERA_PIXELS = 60_000
COARSEST_PIXELS = 1_200
LEVEL_RATIO = 3
DETAIL_RADIUS = 5  # in a level's pixels; anything wider counts as illumination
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


def is_small(sensor: Sensor) -> bool:
    """Whether a camera's frames can afford to be matched on pixels half the size of their own."""
    return not sensor.acoustic and 3 * sensor.shape[0] * sensor.shape[1] < FINEST_CAMERA_PIXELS


def pyramid(frame: Frame, sizes: tuple[float, ...]) -> Pyramid:
    """With weights that fade towards the frame's edge."""
    return _levels(weigh(frame, Light.even(frame.sensor), Blend()), frame.sensor, sizes)


def lit_pyramid(frame: Frame, sizes: tuple[float, ...], velocity: np.ndarray) -> Pyramid:
    """Without shadows and skew, and with even weights, under which no detail is displaced."""
    merged, sensor = merged_samples(frame, sizes[-1], velocity)
    merged.samples[0] *= lit_part(merged.samples)[..., None]
    return _levels(merged, sensor, sizes)


def merged_samples(frame: Frame, size: float, velocity: np.ndarray) -> tuple[Weighted, Sensor]:
    """A frame without skew, in samples of about that size; and the sensor that describes them."""
    whole = weigh(frame, Light.even(frame.sensor), Blend("mean"))
    whole = whole._replace(samples=deskewed(whole.samples, frame.sensor, velocity))
    rows, columns, smaller, *_ = level_of(frame.sensor, size)
    return reduce(whole, frame.sensor, rows, columns), smaller


def _levels(merged: Weighted, sensor: Sensor, sizes: tuple[float, ...]) -> Pyramid:
    levels = []
    for size in reversed(sizes):
        rows, columns, smaller, radii, groups = level_of(sensor, size)
        merged, sensor = reduce(merged, sensor, rows, columns), smaller
        levels.append(
            merged._replace(samples=high_passed(merged.samples, radii[0], radii[1], *groups))
        )
    return tuple(reversed(levels))


@compiled_brief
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
def level_of(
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
