"""How large the samples are on the lattice, place by place: what the PSF is made from."""

import numpy as np

from tilemosaic.compiled import compiled
from tilemosaic.fusion.kernel import (
    RUN,
    Weighted,
    bounds,
    inverse_from,
    place_outline,
    to_plane,
    to_samples,
)
from tilemosaic.fusion.sums import CELL

PATCH = 2 * CELL  # the spread changes slowly, so it is measured once for this many pixels


@compiled
def add_spread(frame: Weighted, pose: np.ndarray, top: int, left: int, sums: np.ndarray) -> None:
    """Add a frame's weight, and xx, xy and yy of its J J', to patch `sums` (4, rows, columns).

    J takes a step of one sample to lattice pixels. Patches just outside the frame get a trace of
    weight, so that every patch that holds a seen pixel has a spread.
    """
    _, rows, columns, _ = frame.samples.shape
    x_low, y_low, x_high, y_high = bounds(place_outline(frame.outline, pose))
    x_origin, y_origin = int(x_low // PATCH) * PATCH, int(y_low // PATCH) * PATCH
    a, b, c, d, e, f, g, h, i = inverse_from(pose, x_origin + CELL, y_origin + CELL)
    first, last = (x_origin - left) // PATCH, int((x_high - left) // PATCH) + 1
    points = np.empty((3, 2 * RUN), np.float32)
    for y in range(max((y_origin - top) // PATCH, 0), int((y_high - top) // PATCH) + 1):
        for x in range(max(first, 0), min(last, sums.shape[2]) if y < sums.shape[1] else 0, RUN):
            count = min(RUN, min(last, sums.shape[2]) - x)
            for probe in range(3):  # the patch's centre, a pixel to its right, and one below
                right, below = probe == 1, probe == 2
                inverse = (
                    a * PATCH, b, c + a * right + b * below,
                    d * PATCH, e, f + d * right + e * below,
                    g * PATCH, h, i + g * right + h * below,
                )  # fmt: skip
                to_plane(inverse, x - first, y * PATCH + top - y_origin, count, points[probe])
                to_samples(frame.lens, count, points[probe])
            for k in range(count):
                column, row = points[0, k], points[0, RUN + k]
                column_x, row_x = points[1, k] - column, points[1, RUN + k] - row
                column_y, row_y = points[2, k] - column, points[2, RUN + k] - row
                area2 = (column_x * row_y - column_y * row_x) ** 2
                if not 1e-12 < area2 < 1e12:
                    continue
                near_column, near_row = min(max(column, 1), columns - 2), min(max(row, 1), rows - 2)
                weight = 1e-12 / (1 + (column - near_column) ** 2 + (row - near_row) ** 2) ** 2
                if column == near_column and row == near_row:
                    weight += frame.samples[0, int(row + 0.5), int(column + 0.5), 1]
                sums[0, y, x + k] += weight
                sums[1, y, x + k] += weight * (row_y * row_y + column_y * column_y) / area2
                sums[2, y, x + k] -= weight * (row_x * row_y + column_x * column_y) / area2
                sums[3, y, x + k] += weight * (row_x * row_x + column_x * column_x) / area2
