"""How large the samples are on the lattice, place by place: what the PSF is made from."""

import numpy as np

from tilemosaic.compiled import compiled, compiled_brief
from tilemosaic.fusion.sums import CELL
from tilemosaic.warp.scanline import RUN, Warp, bounds, origin_of, span, take_heights, to_samples

SPREAD_SIDE = 2 * CELL  # the spread changes slowly, so it is measured once for this many pixels


@compiled_brief
def add_spread(
    samples: np.ndarray,
    corner: tuple[int, int],
    warp: Warp,
    grain: tuple[float, float],
    top: int,
    left: int,
    heights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add a frame's weight, and xx, xy and yy of its J J', to `sums` (4, rows, columns).

    J takes a step of one resolution cell, which is `grain` rows or columns, to lattice pixels.
    Just those squares count that hold a pixel of the frame's outline,
    so it does not matter whether a tile is given frames that miss it.
    """
    corners, matrix, lens = warp
    (x_origin, y_origin), y_high = origin_of(corners), bounds(corners)[3]
    points, last_row = np.empty((3, 3 * RUN), np.float32), int((y_high - top) // SPREAD_SIDE)
    for y in range(max((y_origin - top) // SPREAD_SIDE, 0), min(last_row + 1, sums.shape[1])):
        low, high = 2.0**40, -(2.0**40)
        for line in range(SPREAD_SIDE):
            enters, leaves = span(corners, top + y * SPREAD_SIDE + line)
            low, high = min(low, enters), max(high, leaves)
        last = min(int((high - left) // SPREAD_SIDE) + 1, sums.shape[2])
        for x in range(max(int((np.ceil(low) - left) // SPREAD_SIDE), 0), last, RUN):
            count, row, column = min(RUN, last - x), y * SPREAD_SIDE + CELL, x * SPREAD_SIDE + CELL
            for probe in range(3):  # the square's centre, a pixel to its right, and one below
                across, down = left + column + (probe == 1), top + row + (probe == 2)
                run = points[probe]
                take_heights(heights, row, column, SPREAD_SIDE, count, run)
                to_samples(
                    matrix, lens, across - x_origin, down - y_origin, SPREAD_SIDE, count, run
                )
            _add_run(samples, corner, points, grain, count, sums, y, x)


@compiled
def _add_run(
    samples: np.ndarray,
    corner: tuple[int, int],
    points: np.ndarray,
    grain: tuple[float, float],
    count: int,
    sums: np.ndarray,
    y: int,
    x: int,
) -> None:
    _, rows, columns, _ = samples.shape
    for k in range(count):
        column, row = points[0, k], points[0, RUN + k]
        column_x, row_x = points[1, k] - column, points[1, RUN + k] - row
        column_y, row_y = points[2, k] - column, points[2, RUN + k] - row
        column_x, column_y = column_x / grain[1], column_y / grain[1]
        row_x, row_y = row_x / grain[0], row_y / grain[0]
        area2 = (column_x * row_y - column_y * row_x) ** 2
        if not 1e-12 < area2 < 1e12:
            continue
        weight = 1e-12  # a square whose centre lies outside the frame still needs a spread
        column, row = column - np.float32(corner[1]), row - np.float32(corner[0])
        if 1 <= column <= columns - 2 and 1 <= row <= rows - 2:
            weight += samples[0, int(row + 0.5), int(column + 0.5), 1]
        sums[0, y, x + k] += weight
        sums[1, y, x + k] += weight * (row_y * row_y + column_y * column_y) / area2
        sums[2, y, x + k] -= weight * (row_x * row_y + column_x * column_y) / area2
        sums[3, y, x + k] += weight * (row_x * row_x + column_x * column_x) / area2
