"""The accumulation kernel: every pixel gathers the four nearest samples of a frame.

Each sample is weighed by a bell of its distance in the sensor's own coordinates. So its footprint
on the map is as large as its cell (Kim et al. 2008, section IV.B), at a fixed cost for each pixel.

A row is worked in three loops (locate, fetch, add), because the first and the last vectorise only
when the fetch is kept out of them.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tilemosaic.compiled import compiled, compiled_brief
from tilemosaic.geometry.grid import ALIGNMENT
from tilemosaic.geometry.sensor import Polar, Sensor

# A sample at distance d weighs (1 - d) (1 + a d + b d^2 + c d^3). These are a, b and c.
TENT = (0.0, 0.0, 0.0)  # bilinear: it puts no feature out of place, as registration needs
BELL = (1.0, -1.0, -1.0)  # (1 - d^2)^2, close to a Gaussian
NARROW = (-3.0, 3.0, -1.0)  # (1 - d)^4: it keeps the finest detail, given frames enough to fill in

# Pixels worked at a time. A constant lets the compiler see that buffers do not overlap, and one
# that is no power of two keeps them out of each other's way in the cache.
RUN = 528
BEAM_DEGREE = 7
ZERO, TINY, HALF, ONE = np.array([0, 1e-30, 0.5, 1], np.float32)


class Weighted(NamedTuple):
    """A frame as the kernel reads it."""

    samples: np.ndarray  # float32 (bands, rows + 2, columns + 2, 2): value and weight; rim of 0
    lens: np.ndarray  # from the plane to the padded samples; see `lens_of`
    outline: np.ndarray  # convex, in the plane


def weighted(values: np.ndarray, weights: np.ndarray, sensor: Sensor) -> Weighted:
    """Pair finite values (bands, rows, columns) with weights (rows, columns)."""
    bands, rows, columns = values.shape
    samples = np.zeros((bands, rows + 2, columns + 2, 2), np.float32)
    samples[:, 1:-1, 1:-1, 0], samples[:, 1:-1, 1:-1, 1] = values, weights
    return Weighted(samples, *lens_of(sensor))


def noise_kept(bell: tuple[float, float, float]) -> float:
    """The share of a sample's noise variance that is left in a typical pixel of its frame."""
    distance = np.linspace(0, 1, 65)
    near = (1 - distance) * np.polyval([*bell[::-1], 1], distance)
    return float((2 * np.square(near).sum() / np.square(near + near[::-1]).sum()) ** 2)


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


@compiled
def splat(
    frame: Weighted,
    pose: np.ndarray,
    top: int,
    left: int,
    bell: tuple[float, float, float],
    sums: np.ndarray,
) -> None:
    """Add a frame to the float32 `sums` of the window whose first pixel is (`top`, `left`).

    `pose` maps the frame's plane to lattice (column, row). The planes of `sums` are the weight and
    each band's weighted sum; if there are twice as many, the frame's squared weight and each band's
    weighted square follow. The window's width is a multiple of `ALIGNMENT`. A pixel gets the same
    bits whatever window it is in.
    """
    bands, rows, columns, _ = frame.samples.shape
    corners = place_outline(frame.outline, pose)
    x_low, y_low, _, y_high = bounds(corners)
    # Counting from the frame's own corner keeps float32 exact enough, and the window out of it.
    x_origin, y_origin = int(x_low), int(y_low)
    inverse = inverse_from(pose, x_origin, y_origin)
    pairs = frame.samples.reshape(bands, rows * columns * 2).view(np.uint64)
    buffer = np.empty(13 * RUN + 16, np.float32)
    buffer = buffer[16 - np.int64(buffer.ctypes.data) // 4 % 16 :]  # from the start of a cache line
    shares, taps = buffer[: 4 * RUN], buffer[4 * RUN : 12 * RUN]
    cells, fetched = buffer[12 * RUN :].view(np.uint32), taps.view(np.uint64)
    for y in range(max(y_origin - top, 0), min(int(y_high) - top + 1, sums.shape[1])):
        low, high = span(corners, y + top)
        first = max(int(low) - left, 0) // ALIGNMENT * ALIGNMENT
        last = min((int(high) - left) // ALIGNMENT * ALIGNMENT + ALIGNMENT, sums.shape[2])
        for x in range(first, last, RUN):
            count = min(RUN, last - x)
            across, down = x + left - x_origin, y + top - y_origin
            to_plane(inverse, across, down, count, shares)
            to_samples(frame.lens, count, shares)
            _locate(rows, columns, bell, count, cells, shares)
            for band in range(bands):
                _fetch(pairs[band], columns, count, cells, fetched)
                _add(taps, shares, count, band, bands, sums, y, x)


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


@compiled
def _locate(
    rows: int,
    columns: int,
    bell: tuple[float, float, float],
    count: int,
    cells: np.ndarray,
    shares: np.ndarray,
) -> None:
    """From the positions in `shares`, find each pixel's cell and the shares of its four samples."""
    a, b, c = np.float32(bell[0]), np.float32(bell[1]), np.float32(bell[2])
    right, bottom, stride = np.float32(columns - 1.5), np.float32(rows - 1.5), np.int32(columns)
    for i in range(count):
        x, y = shares[i], shares[RUN + i]
        inside = (x >= HALF) & (x <= right) & (y >= HALF) & (y <= bottom)
        x, y = (x if inside else ZERO), (y if inside else ZERO)  # the rim there weighs nothing
        column, row = np.int32(x), np.int32(y)
        cells[i] = row * stride + column
        x, y = x - np.float32(column), y - np.float32(row)
        u, v = ONE - x, ONE - y
        west, east = u * (ONE + x * (a + x * (b + x * c))), x * (ONE + u * (a + u * (b + u * c)))
        north, south = v * (ONE + y * (a + y * (b + y * c))), y * (ONE + v * (a + v * (b + v * c)))
        shares[i], shares[RUN + i] = north * west, north * east
        shares[2 * RUN + i], shares[3 * RUN + i] = south * west, south * east


@compiled
def _fetch(
    pairs: np.ndarray, columns: int, count: int, cells: np.ndarray, fetched: np.ndarray
) -> None:
    """Copy each cell's four samples; one 64-bit word holds a value and its weight."""
    east, south = np.uint64(1), np.uint64(columns)
    for i in range(count):
        cell = np.uint64(cells[i])
        fetched[i], fetched[RUN + i] = pairs[cell], pairs[cell + east]
        fetched[2 * RUN + i] = pairs[cell + south]
        fetched[3 * RUN + i] = pairs[cell + south + east]


@compiled
def _add(
    taps: np.ndarray,
    shares: np.ndarray,
    count: int,
    band: int,
    bands: int,
    sums: np.ndarray,
    y: int,
    x: int,
) -> None:
    once = ONE if band == 0 else ZERO  # the bands share their weights
    weight, total = sums[0, y, x:], sums[1 + band, y, x:]
    if len(sums) == 1 + bands:
        for i in range(count):
            w, wv = _gathered(taps, shares, i)
            weight[i] += once * w
            total[i] += wv
        return
    weight2, square = sums[1 + bands, y, x:], sums[2 + bands + band, y, x:]
    for i in range(count):
        w, wv = _gathered(taps, shares, i)
        weight[i] += once * w
        total[i] += wv
        weight2[i] += once * w * w
        square[i] += wv / max(w, TINY) * wv


@compiled
def _gathered(taps: np.ndarray, shares: np.ndarray, i: int) -> tuple[np.float32, np.float32]:
    """The weight and the weighted sum of one pixel's four samples."""
    weight = total = ZERO
    for tap in range(4):
        share = shares[tap * RUN + i] * taps[2 * (tap * RUN + i) + 1]
        weight, total = weight + share, total + share * taps[2 * (tap * RUN + i)]
    return weight, total
