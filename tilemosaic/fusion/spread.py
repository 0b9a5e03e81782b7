"""How large the samples are on the lattice, place by place: what the PSF is made from."""

import numpy as np

from tilemosaic.compiled import compiled, compiled_brief
from tilemosaic.fusion.sums import CELL
from tilemosaic.warp.samples import Weighted
from tilemosaic.warp.scanline import (
    RUN,
    bounds,
    inverse_from,
    place_outline,
    span,
    to_plane,
    to_samples,
)

PATCH = 2 * CELL  # the spread changes slowly, so it is measured once for this many pixels


@compiled_brief
def add_spread(frame: Weighted, pose: np.ndarray, top: int, left: int, sums: np.ndarray) -> None:
    """Add a frame's weight, and xx, xy and yy of its J J', to patch `sums` (4, rows, columns).

    J takes a step of one sample to lattice pixels. Just those patches count that hold a pixel of
    the frame's outline, so it does not matter whether a tile is given frames that miss it.
    """
    corners = place_outline(frame.outline, pose)
    x_low, y_low, _, y_high = bounds(corners)
    x_origin, y_origin = int(x_low // PATCH) * PATCH, int(y_low // PATCH) * PATCH
    a, b, c, d, e, f, g, h, i = inverse_from(pose, x_origin + CELL, y_origin + CELL)
    points, last_row = np.empty((3, 2 * RUN), np.float32), int((y_high - top) // PATCH)
    for y in range(max((y_origin - top) // PATCH, 0), min(last_row + 1, sums.shape[1])):
        low, high = 2.0**40, -(2.0**40)
        for line in range(PATCH):
            enters, leaves = span(corners, top + y * PATCH + line)
            low, high = min(low, enters), max(high, leaves)
        last = min(int((high - left) // PATCH) + 1, sums.shape[2])
        for x in range(max(int((np.ceil(low) - left) // PATCH), 0), last, RUN):
            count, across = min(RUN, last - x), x + (left - x_origin) // PATCH
            for probe in range(3):  # the patch's centre, a pixel to its right, and one below
                right, below = probe == 1, probe == 2
                inverse = (
                    a * PATCH, b, c + a * right + b * below,
                    d * PATCH, e, f + d * right + e * below,
                    g * PATCH, h, i + g * right + h * below,
                )  # fmt: skip
                to_plane(inverse, across, y * PATCH + top - y_origin, count, points[probe])
                to_samples(frame.lens, count, points[probe])
            _add_run(frame.samples, points, count, sums, y, x)


@compiled
def _add_run(
    samples: np.ndarray, points: np.ndarray, count: int, sums: np.ndarray, y: int, x: int
) -> None:
    _, rows, columns, _ = samples.shape
    for k in range(count):
        column, row = points[0, k], points[0, RUN + k]
        column_x, row_x = points[1, k] - column, points[1, RUN + k] - row
        column_y, row_y = points[2, k] - column, points[2, RUN + k] - row
        area2 = (column_x * row_y - column_y * row_x) ** 2
        if not 1e-12 < area2 < 1e12:
            continue
        weight = 1e-12  # a patch whose centre lies outside the frame still needs a spread
        if 1 <= column <= columns - 2 and 1 <= row <= rows - 2:
            weight += samples[0, int(row + 0.5), int(column + 0.5), 1]
        sums[0, y, x + k] += weight
        sums[1, y, x + k] += weight * (row_y * row_y + column_y * column_y) / area2
        sums[2, y, x + k] -= weight * (row_x * row_y + column_x * column_y) / area2
        sums[3, y, x + k] += weight * (row_x * row_x + column_x * column_x) / area2
