"""Which pixels of a row a frame covers, and where each of them falls among its samples."""

from functools import lru_cache

import numpy as np

from tilemosaic.compiled import compiled, compiled_brief
from tilemosaic.geometry.sensor import Polar, Sensor

# Pixels worked at a time. A constant lets the compiler see that buffers do not overlap, and one
# that is no power of two keeps them out of each other's way in the cache.
RUN = 528
BEAM_DEGREE = 7
ZERO, ONE = np.float32(0), np.float32(1)


@lru_cache(maxsize=256)
def lens_of(sensor: Sensor) -> tuple[np.ndarray, np.ndarray]:
    """A sensor's `to_samples` as coefficients, and its outline.

    The first two give the row from y, or from the slant range. For a picture the next two give the
    column from x. For a sonar, the squared altitude and the polynomial of its beams follow.
    """
    if isinstance(sensor, Polar):
        rows = 1 / sensor.step, 1 - sensor.start / sensor.step
        lens = (*rows, sensor.altitude**2, *_beam_polynomial(sensor.bearings))
    else:
        (x, y), (next_x, next_y) = sensor.to_samples(np.array([[0.0, 0.0], [1.0, 1.0]]))
        lens = next_y - y, y + 1, next_x - x, x + 1
    return np.array(lens, np.float32), np.ascontiguousarray(sensor.outline)


@lru_cache(maxsize=32)
def _beam_polynomial(bearings: tuple[float, ...]) -> np.ndarray:
    """The padded column from tan(bearing / 2), which needs no arc tangent and suits wide fans."""
    tangents = np.tan(np.array(bearings) / 2)
    degree = min(BEAM_DEGREE, len(bearings) - 1)
    fit = np.polyfit(tangents, np.arange(len(bearings)) + 1, degree)
    return np.pad(fit, (BEAM_DEGREE - degree, 0))


@compiled_brief
def place_outline(outline: np.ndarray, pose: np.ndarray) -> np.ndarray:
    corners = np.empty_like(outline)
    for corner in range(len(outline)):
        x, y = outline[corner, 0], outline[corner, 1]
        depth = pose[2, 0] * x + pose[2, 1] * y + pose[2, 2]
        for axis in range(2):
            corners[corner, axis] = (pose[axis, 0] * x + pose[axis, 1] * y + pose[axis, 2]) / depth
    return corners


@compiled_brief
def bounds(corners: np.ndarray) -> tuple[float, float, float, float]:
    """The least x and y, and the greatest x and y."""
    x_low, y_low, x_high, y_high = np.inf, np.inf, -np.inf, -np.inf
    for corner in range(len(corners)):
        x, y = corners[corner, 0], corners[corner, 1]
        x_low, y_low, x_high, y_high = min(x_low, x), min(y_low, y), max(x_high, x), max(y_high, y)
    return x_low, y_low, x_high, y_high


@compiled
def inverse_from(pose: np.ndarray, x: int, y: int) -> tuple[float, ...]:
    """The entries of the inverse of a pose, for lattice positions counted from (x, y)."""
    g, h, i = pose[2, 0], pose[2, 1], pose[2, 2]
    a, b, c = pose[0, 0] - x * g, pose[0, 1] - x * h, pose[0, 2] - x * i
    d, e, f = pose[1, 0] - y * g, pose[1, 1] - y * h, pose[1, 2] - y * i
    k = 1 / (a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g))
    return (
        k * (e * i - f * h), k * (c * h - b * i), k * (b * f - c * e),
        k * (f * g - d * i), k * (a * i - c * g), k * (c * d - a * f),
        k * (d * h - e * g), k * (b * g - a * h), k * (a * e - b * d),
    )  # fmt: skip


@compiled
def span(corners: np.ndarray, y: int) -> tuple[float, float]:
    """Where a row enters and leaves a convex polygon; an empty span if it misses."""
    low, high = 2.0**40, -(2.0**40)
    x0, y0 = corners[-1, 0], corners[-1, 1]
    for corner in range(len(corners)):
        x1, y1 = corners[corner, 0], corners[corner, 1]
        if min(y0, y1) <= y <= max(y0, y1) and y0 != y1:
            x = x0 + (x1 - x0) * (y - y0) / (y1 - y0)
            low, high = min(low, x), max(high, x)
        x0, y0 = x1, y1
    return low, high


@compiled
def to_plane(inverse: tuple[float, ...], x: int, y: int, count: int, points: np.ndarray) -> None:
    """Fill `points` with the plane's x, then its y, of a run of pixels."""
    x_step, x_start = np.float32(inverse[0]), np.float32(inverse[1] * y + inverse[2])
    y_step, y_start = np.float32(inverse[3]), np.float32(inverse[4] * y + inverse[5])
    depth_step, depth_start = np.float32(inverse[6]), np.float32(inverse[7] * y + inverse[8])
    for i in range(count):
        column = np.float32(np.int32(x + i))
        nearness = ONE / (depth_step * column + depth_start)
        points[i] = (x_step * column + x_start) * nearness
        points[RUN + i] = (y_step * column + y_start) * nearness


@compiled
def to_samples(lens: np.ndarray, count: int, points: np.ndarray) -> None:
    """Turn plane positions into padded columns and rows, in place."""
    row_step, row_start = lens[0], lens[1]
    if len(lens) == 4:
        column_step, column_start = lens[2], lens[3]
        for i in range(count):
            points[i] = column_step * points[i] + column_start
            points[RUN + i] = row_step * points[RUN + i] + row_start
        return
    altitude2 = lens[2]
    c7, c6, c5, c4 = lens[3], lens[4], lens[5], lens[6]
    c3, c2, c1, c0 = lens[7], lens[8], lens[9], lens[10]
    for i in range(count):
        x, y = points[i], points[RUN + i]
        ground2 = x * x + y * y
        t = x / (np.sqrt(ground2) + y)
        column = ((((((c7 * t + c6) * t + c5) * t + c4) * t + c3) * t + c2) * t + c1) * t + c0
        # Far outside the fan the polynomial may turn back; only its rising part counts.
        points[i] = column if (column - c0) * t >= ZERO else -ONE
        points[RUN + i] = row_step * np.sqrt(ground2 + altitude2) + row_start
