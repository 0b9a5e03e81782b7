"""Which pixels of a row a frame covers, and where each of them falls among its samples."""

from functools import lru_cache, singledispatch
from typing import NamedTuple

import numpy as np

from tilemosaic.compiled import compiled, compiled_brief
from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.geometry.projection import Projection
from tilemosaic.geometry.sensor import Intrinsics, Polar, Raster, Sensor, widest_tangent2

# Pixels worked at a time. A constant lets the compiler see that buffers do not overlap, and one
# that is no power of two keeps them out of each other's way in the cache.
RUN = 528
BEAM_DEGREE = 7
ZERO, ONE = np.float32(0), np.float32(1)
NO_HEIGHTS = np.empty((0, 0), np.float32)

# A lens is float32: its kind, the altitude of its flat form, and then the kind's coefficients.
PLANE, PINHOLE, FAN, BEAMS = range(4)
KIND, ALTITUDE, TERMS = range(3)
PICTURE_AXES = np.array([(1, 0, 0), (0, 0, -1), (0, 0, 0), (0, 1, 0)])  # divided by the depth


class Warp(NamedTuple):
    """A `Projection` from the lattice, in the form that compiled code takes."""

    corners: np.ndarray  # its outline
    # From (column, row, height, 1) to (x w, y w, z, w). Columns and rows count from `origin_of`
    # the corners, which keeps float32 exact enough, and the window out of the result.
    matrix: np.ndarray
    lens: np.ndarray  # from (x, y, z) to the frame's samples, inside their rim


def warp_of(projection: Projection) -> Warp:
    """`projection` is from the lattice."""
    sensor, viewpoint = projection.sensor, projection.viewpoint
    if viewpoint is None:
        return flat_warp(*lens_of(sensor), projection.pose)
    corners, to_axes = projection.outline, projection.to_axes
    matrix = np.vstack([to_axes, (0, 0, 0, 1)]) if sensor.acoustic else PICTURE_AXES @ to_axes
    matrix[:, 3] += matrix[:, :2] @ origin_of(corners)
    return Warp(corners, matrix, np.array(_lens(sensor, viewpoint.intrinsics), np.float32))


@compiled_brief
def flat_warp(lens: np.ndarray, outline: np.ndarray, pose: np.ndarray) -> Warp:
    """For a pose from a frame's plane to the lattice; `lens_of` gives the rest."""
    corners = place_outline(outline, pose)
    x, y = origin_of(corners)
    g, h, i = pose[2, 0], pose[2, 1], pose[2, 2]
    a, b, c = pose[0, 0] - x * g, pose[0, 1] - x * h, pose[0, 2] - x * i
    d, e, f = pose[1, 0] - y * g, pose[1, 1] - y * h, pose[1, 2] - y * i
    k, m = 1 / (a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)), np.zeros((4, 4))
    m[0, 0], m[0, 1], m[0, 3] = k * (e * i - f * h), k * (c * h - b * i), k * (b * f - c * e)
    m[1, 0], m[1, 1], m[1, 3] = k * (f * g - d * i), k * (a * i - c * g), k * (c * d - a * f)
    m[3, 0], m[3, 1], m[3, 3] = k * (d * h - e * g), k * (b * g - a * h), k * (a * e - b * d)
    m[2, 3] = lens[ALTITUDE]
    return Warp(corners, m, lens)


@lru_cache(maxsize=256)
def lens_of(sensor: Sensor) -> tuple[np.ndarray, np.ndarray]:
    """A sensor's `to_samples` as coefficients, and its outline."""
    return np.array(_lens(sensor, None), np.float32), np.ascontiguousarray(sensor.outline)


@singledispatch
def _lens(sensor: Sensor, intrinsics: Intrinsics | None) -> tuple[float, ...]:
    """The coefficients of `image_of`; or without intrinsics, of `to_samples`."""
    raise TypeError(f"{type(sensor).__name__} has no compiled form. Give it one in {__name__}.")


@_lens.register
def _polar_lens(sensor: Polar, intrinsics: Intrinsics | None) -> tuple[float, ...]:
    rows = 1 / sensor.step, 1 - sensor.start / sensor.step
    return BEAMS, sensor.altitude, *rows, *_beam_polynomial(sensor.bearings)


@_lens.register
def _raster_lens(sensor: Raster, intrinsics: Intrinsics | None) -> tuple[float, ...]:
    kind, to_picture, distortion = PLANE, np.eye(3), (0.0, 0.0, 0.0)
    if intrinsics and sensor.fan:
        kind, to_picture = FAN, sensor.fan.to_picture(intrinsics.focal_length)
    elif intrinsics:
        focal_length, x, y, k1, k2 = intrinsics
        kind, to_picture = PINHOLE, similarity(x, y, zoom=focal_length)
        distortion = k1, k2, widest_tangent2(k1, k2)
    origin, *ends = sensor.to_samples(project(to_picture, np.array([(0.0, 0), (1, 0), (0, 1)])))
    return kind, 0.0, *np.column_stack([*(ends - origin), origin + 1]).ravel(), *distortion


def plane_lens(x: float, y: float, pixel: float) -> np.ndarray:
    """For square samples of side `pixel`, the first of which lies at (x, y) in the plane."""
    terms = 1 / pixel, 0, 1 - x / pixel, 0, 1 / pixel, 1 - y / pixel
    return np.array([PLANE, 0, *terms], np.float32)


def fan_lens(x: float, y: float, pixel: float, altitude: float) -> np.ndarray:
    """For such samples of what a sonar saw, as it was drawn on a level plane at an altitude."""
    return np.array([FAN, *plane_lens(x, y, pixel)[1:], altitude], np.float32)


@lru_cache(maxsize=32)
def _beam_polynomial(bearings: tuple[float, ...]) -> np.ndarray:
    """The padded column from tan(bearing / 2), which needs no arc tangent and suits wide fans.

    The least and the greatest tangent at which it holds follow its coefficients.
    """
    tangents = np.tan(np.array(bearings) / 2)
    degree = min(BEAM_DEGREE, len(bearings) - 1)
    fit = np.polyfit(tangents, np.arange(len(bearings)) + 1, degree)
    ends = np.pad(tangents, 1, "reflect", reflect_type="odd")[[0, -1]]
    return np.concatenate([np.zeros(BEAM_DEGREE - degree), fit, ends])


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


@compiled_brief
def origin_of(corners: np.ndarray) -> tuple[int, int]:
    x_low, y_low, _, _ = bounds(corners)
    return int(x_low), int(y_low)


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
def take_heights(
    heights: np.ndarray, row: int, column: int, stride: int, count: int, points: np.ndarray
) -> None:
    """Put the heights of a run of a window's pixels where `to_samples` finds them."""
    for i in range(count if heights.size else 0):
        points[2 * RUN + i] = heights[np.uint64(row), np.uint64(column + i * stride)]
    for i in range(0 if heights.size else count):
        points[2 * RUN + i] = ZERO


@compiled
def to_samples(
    matrix: np.ndarray,
    lens: np.ndarray,
    x: int,
    y: int,
    stride: int,
    count: int,
    points: np.ndarray,
) -> None:
    """Fill `points` with the padded columns, then the rows, of a run of pixels `stride` apart.

    `matrix` and `lens` are a warp's, and (x, y) counts from its origin. `points` has room for three
    runs, and the third holds the heights. A pixel that the frame cannot see gets no column in it.
    """
    x_step, x_rise, x_start = _along_row(matrix, 0, y)
    y_step, y_rise, y_start = _along_row(matrix, 1, y)
    z_step, z_rise, z_start = _along_row(matrix, 2, y)
    w_step, w_rise, w_start = _along_row(matrix, 3, y)
    least = ZERO if lens[KIND] == PINHOLE else np.float32(-np.inf)  # a camera sees only ahead
    for i in range(count):
        column, height = np.float32(np.int32(x + i * stride)), points[2 * RUN + i]
        depth = w_rise * height + (w_step * column + w_start)
        nearness = ONE / depth if depth > least else np.float32(np.nan)
        points[i] = (x_rise * height + (x_step * column + x_start)) * nearness
        points[RUN + i] = (y_rise * height + (y_step * column + y_start)) * nearness
        points[2 * RUN + i] = z_rise * height + (z_step * column + z_start)
    if lens[KIND] == BEAMS:
        _to_beams(lens, count, points)
    else:
        _to_picture(lens, count, points)


@compiled
def _along_row(matrix: np.ndarray, axis: int, y: int) -> tuple[np.float32, np.float32, np.float32]:
    start = matrix[axis, 1] * y + matrix[axis, 3]
    return np.float32(matrix[axis, 0]), np.float32(matrix[axis, 2]), np.float32(start)


@compiled
def _to_picture(lens: np.ndarray, count: int, points: np.ndarray) -> None:
    if lens[KIND] == PINHOLE:
        k1, k2, widest = lens[TERMS + 6], lens[TERMS + 7], lens[TERMS + 8]
        for i in range(count):
            x, y = points[i], points[RUN + i]
            radius2 = min(x * x + y * y, widest)
            zoom = ONE + radius2 * (k1 + radius2 * k2)
            points[i], points[RUN + i] = x * zoom, y * zoom
    level2 = lens[TERMS + 6] ** 2 if lens[KIND] == FAN else ZERO
    for i in range(count if lens[KIND] == FAN else 0):
        y, z = points[RUN + i], points[2 * RUN + i]
        points[RUN + i] = np.copysign(np.sqrt(y * y + z * z - level2), y)
    a, b, c = lens[TERMS], lens[TERMS + 1], lens[TERMS + 2]
    d, e, f = lens[TERMS + 3], lens[TERMS + 4], lens[TERMS + 5]
    for i in range(count):
        x, y = points[i], points[RUN + i]
        points[i], points[RUN + i] = b * y + (a * x + c), d * x + (e * y + f)


@compiled
def _to_beams(lens: np.ndarray, count: int, points: np.ndarray) -> None:
    row_step, row_start = lens[TERMS], lens[TERMS + 1]
    c7, c6, c5, c4 = lens[TERMS + 2], lens[TERMS + 3], lens[TERMS + 4], lens[TERMS + 5]
    c3, c2, c1, c0 = lens[TERMS + 6], lens[TERMS + 7], lens[TERMS + 8], lens[TERMS + 9]
    port, starboard = lens[TERMS + 10], lens[TERMS + 11]
    for i in range(count):
        x, y, z = points[i], points[RUN + i], points[2 * RUN + i]
        along2 = y * y + z * z
        slant = np.sqrt(along2 + x * x)
        t = x / (slant + np.copysign(np.sqrt(along2), y))
        column = ((((((c7 * t + c6) * t + c5) * t + c4) * t + c3) * t + c2) * t + c1) * t + c0
        # Outside the fan the polynomial may turn back.
        points[i] = column if (t >= port) & (t <= starboard) else -ONE
        points[RUN + i] = row_step * slant + row_start
