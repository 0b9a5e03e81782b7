"""The warping kernel: every pixel gathers the four nearest samples of a frame.

Each sample is weighed by a bell of its distance in the sensor's own coordinates. So its footprint
on the map is as large as its cell (Kim et al. 2008, section IV.B), at a fixed cost for each pixel.

A row is worked in short loops (locate, fetch, gather, add). They vectorise only when the fetch is
kept out of them, and each array that one loop writes costs checks against all that it reads.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tilemosaic.compiled import compiled, prefetch
from tilemosaic.geometry.grid import ALIGNMENT
from tilemosaic.warp.samples import Weighted
from tilemosaic.warp.scanline import (
    BEAMS,
    KIND,
    ONE,
    RUN,
    TERMS,
    ZERO,
    Warp,
    bounds,
    flat_warp,
    origin_of,
    span,
    take_heights,
    to_samples,
)

# A sample at distance d weighs (1 - d) (1 + a d + b d^2 + c d^3). These are a, b and c.
TENT = (0.0, 0.0, 0.0)  # bilinear: it puts no feature out of place, as registration needs
BELL = (1.0, -1.0, -1.0)  # (1 - d^2)^2, close to a Gaussian
NARROW = (-3.0, 3.0, -1.0)  # (1 - d)^4: it keeps the finest detail, given frames enough to fill in

HALF = np.float32(0.5)
NEIGHBOURS = np.dtype([("west", "u8"), ("east", "u8")])  # two samples, which one instruction copies
WEIGHT, TOTAL = 4 * RUN, 5 * RUN  # where `_gather` puts them
CACHED = 1 << 18  # floats that stay in a core's own cache
LINE = 16  # floats in a cache line
LOOK_AHEAD = 8  # rows of pixels


@compiled
def splat(
    frame: Weighted,
    pose: np.ndarray,
    top: int,
    left: int,
    bell: tuple[float, float, float],
    sums: np.ndarray,
) -> None:
    """`draw` for a flat `pose`, which maps the frame's plane to lattice (column, row)."""
    warp = flat_warp(frame.lens, frame.outline, pose)
    draw(frame.samples, warp, top, left, bell, np.empty((0, 0), np.float32), sums)


@compiled
def draw(
    samples: np.ndarray,
    warp: Warp,
    top: int,
    left: int,
    bell: tuple[float, float, float],
    heights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add `Weighted.samples` to float32 `sums` of the window whose first pixel is (`top`, `left`).

    The planes of `sums` are the weight and each band's weighted sum. `heights` are those of the
    window's pixels, or `NO_HEIGHTS`. The window's width is a multiple of `ALIGNMENT`. A pixel gets
    the same bits whatever window it is in.
    """
    zero = len(samples) * 0  # a literal would be compiled as a type of its own
    draw_part(samples, (zero, zero), warp, top, left, bell, heights, sums)


@compiled
def draw_part(
    samples: np.ndarray,
    corner: tuple[int, int],
    warp: Warp,
    top: int,
    left: int,
    bell: tuple[float, float, float],
    heights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`draw`, given only the samples that the window needs, from the row and column `corner`."""
    bands, rows, columns, _ = samples.shape
    corners, matrix, lens = warp
    (x_origin, y_origin), y_high = origin_of(corners), bounds(corners)[3]
    flat, cell_count = samples.reshape(-1), rows * columns
    pairs = as_strided(flat[:4].view(NEIGHBOURS), (bands * cell_count - 1,), (8,))
    buffer = np.empty(15 * RUN + LINE, np.float32)
    buffer = buffer[LINE - np.int64(buffer.ctypes.data) // 4 % LINE :]
    shares, taps = buffer[: 6 * RUN], buffer[6 * RUN : 14 * RUN]
    cells, fetched = buffer[14 * RUN :].view(np.uint32), taps.view(NEIGHBOURS)
    ahead = _cells_ahead(samples, warp)
    for y in range(max(y_origin - top, 0), min(int(y_high) - top + 1, sums.shape[1])):
        low, high = span(corners, y + top)
        first = max(int(low) - left, 0) // ALIGNMENT * ALIGNMENT
        last = min((int(high) - left) // ALIGNMENT * ALIGNMENT + ALIGNMENT, sums.shape[2])
        for x in range(first, last, RUN):
            count = min(RUN, last - x)
            for plane in range(len(sums) if sums.size > CACHED else 0):
                for i in range(x, x + count, LINE):
                    prefetch(sums, (plane * sums.shape[1] + y) * sums.shape[2] + i)
            take_heights(heights, y, x, 1, count, shares)
            to_samples(matrix, lens, x + left - x_origin, y + top - y_origin, 1, count, shares)
            _locate(corner, rows, columns, bell, count, cells, shares)
            for band in range(bands):
                for i in range(0, count if ahead else 0, LINE):
                    prefetch(flat, 2 * (band * cell_count + cells[i] + ahead))
                _fetch(pairs, band * cell_count, columns, count, cells, fetched)
                _gather(taps, count, shares)
                _add(shares, count, band, sums, y, x)


@compiled
def _cells_ahead(samples: np.ndarray, warp: Warp) -> int:
    """From a cell of a large picture to the one that is needed a few rows later; otherwise 0."""
    _, matrix, lens = warp
    if samples.size <= CACHED or lens[KIND] == BEAMS or not abs(matrix[3, 3]) > 1e-9:
        return 0
    rows, columns = matrix[1, 1] * lens[TERMS + 4], matrix[0, 1] * lens[TERMS]
    ahead = LOOK_AHEAD / matrix[3, 3]
    return int(ahead * rows) * samples.shape[2] + int(ahead * columns)


@compiled
def _locate(
    corner: tuple[int, int],
    rows: int,
    columns: int,
    bell: tuple[float, float, float],
    count: int,
    cells: np.ndarray,
    shares: np.ndarray,
) -> None:
    """From the positions in `shares`, find each pixel's cell and the shares of its four samples."""
    a, b, c = np.float32(bell[0]), np.float32(bell[1]), np.float32(bell[2])
    top, left = np.float32(corner[0]), np.float32(corner[1])  # taking these off rounds nothing
    right, bottom, stride = np.float32(columns - 1.5), np.float32(rows - 1.5), np.int32(columns)
    for i in range(count):
        x, y = shares[i] - left, shares[RUN + i] - top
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
    pairs: np.ndarray, first: int, columns: int, count: int, cells: np.ndarray, fetched: np.ndarray
) -> None:
    """Copy each cell's northern and southern pair of samples."""
    for i in range(count):
        cell = np.uint64(first + cells[i])
        fetched[i], fetched[RUN + i] = pairs[cell], pairs[cell + np.uint64(columns)]


@compiled
def _gather(taps: np.ndarray, count: int, shares: np.ndarray) -> None:
    """Put the weight and the weighted sum of each pixel's samples behind their four shares."""
    for i in range(count):
        weight = total = ZERO
        for tap in range(4):
            at = 4 * (tap // 2 * RUN + i) + 2 * (tap % 2)
            share = shares[tap * RUN + i] * taps[at + 1]
            weight, total = weight + share, total + share * taps[at]
        shares[WEIGHT + i], shares[TOTAL + i] = weight, total


@compiled
def _add(gathered: np.ndarray, count: int, band: int, sums: np.ndarray, y: int, x: int) -> None:
    """The bands share their weights. Unsigned indices need no check for a negative one."""
    row = np.uint64(y)
    for i in range(count if band == 0 else 0):
        sums[0, row, np.uint64(x + i)] += gathered[WEIGHT + i]
    for i in range(count):
        sums[np.uint64(1 + band), row, np.uint64(x + i)] += gathered[TOTAL + i]
