"""The shifts between two views of the surface, cell by cell, as normal equations of the unknowns.

Each cell gives one Lucas-Kanade step. Only products of one view with the other are summed, because
a view's product with itself would bias the shift wherever the weights change.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from tilemosaic.compiled import compiled
from tilemosaic.registration.surface.orthoviews import CELL, HEIGHT, Orthoviews
from tilemosaic.registration.surface.trajectory import UNKNOWNS

# Sums over a cell, of the weight times: products of the mean gradient (x, y); the pull along x and
# y; products of the two views (a, b); that of their gradients; and 1.
XX, XY, YY, PULL_X, PULL_Y, AA, BB, AB, GRADIENTS, WEIGHT, SUMS = range(11)
PULL = HEIGHT + 1  # in `Equations.cells`, after a knot's own information
CHANCE, CLEAR = 0.05, 0.7  # correlations: one that noise gives, and one that relief limits
LEAST_SENSITIVITY = 0.35  # limits the step where noise makes up most of the gradient
TINY = np.float32(1e-20)
VIEWS_HELD = 80


@dataclass(frozen=True, eq=False)
class Equations:
    """What pairs of keyframes say. They add up, so tasks can share the pairs out."""

    pairs: np.ndarray  # (pairs, 2) keyframes
    blocks: np.ndarray  # (pairs, 2 UNKNOWNS, 2 UNKNOWNS + 1) of both poses; the pull is last
    overlap: np.ndarray  # (pairs, 2) the correlation, and the weight of the shared pixels
    owners: np.ndarray  # (cells, 3) a keyframe, and a knot's x and y
    cells: np.ndarray  # (cells, UNKNOWNS + 2) between pose and height; of the height; its pull

    @classmethod
    def of(cls, views: Orthoviews, pairs: np.ndarray, numbers: np.ndarray, far_off: float) -> Self:
        """`pairs` are positions in `views`, and `numbers` name those keyframes in the result.

        A cell that is shifted by `far_off` pixels has half its say: it may show a fish.
        """
        view_of = lru_cache(VIEWS_HELD)(views.__getitem__)
        blocks = np.zeros((len(pairs), 2 * UNKNOWNS, 2 * UNKNOWNS + 1))
        overlap, found = np.zeros((len(pairs), 2)), {}
        for row, pair in enumerate(pairs.tolist()):
            first, second = map(view_of, pair)
            shared = first.window.overlap(second.window)
            if not min(shared.shape):
                continue
            sides = []
            for index, view in zip(pair, (first, second), strict=True):
                if index not in found:
                    found[index] = view.window, np.zeros((*view.slopes.shape[:2], PULL + 1))
                corner = shared.top - view.window.top, shared.left - view.window.left
                sides.append(Side(view.planes, view.slopes, found[index][1], *corner))
            overlap[row] = _add_pair(sides[0], sides[1], *shared.shape, far_off, blocks[row])
        owners, cells = [np.empty((0, 3), int)], [np.empty((0, PULL + 1))]
        for index, (window, sums) in found.items():
            rows, columns = np.nonzero(sums.any(axis=2))
            knots = columns + window.left // CELL, rows + window.top // CELL
            owners.append(np.column_stack([np.full(len(rows), numbers[index]), *knots]))
            cells.append(sums[rows, columns])
        found_cells = (
            np.concatenate(owners, dtype=np.int32),
            np.concatenate(cells, dtype=np.float32),
        )
        return cls(numbers[pairs], blocks, overlap, *found_cells)

    @classmethod
    def joined(cls, parts: list["Equations"]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


class Side(NamedTuple):
    """One view of a pair, and the corner in it of what they share."""

    planes: np.ndarray
    slopes: np.ndarray
    cells: np.ndarray  # its own sums for `Equations.cells`
    top: int
    left: int


@compiled
def _add_pair(
    a: Side, b: Side, height: int, width: int, far_off: float, block: np.ndarray
) -> tuple[float, float]:
    """Add to `block` and to both sides' cells. Returns a row of `Equations.overlap`."""
    sums = _cell_sums(a.planes, a.top, a.left, b.planes, b.top, b.left, height, width)
    slopes, total = np.empty((2, 2 * UNKNOWNS + 1)), np.zeros(SUMS)
    for row in range(sums.shape[0]):
        for column in range(sums.shape[1]):
            ours = a.top // CELL + row, a.left // CELL + column
            theirs = b.top // CELL + row, b.left // CELL + column
            if not (
                sums[row, column, WEIGHT] > 0
                and _moves(a.slopes[ours])
                and _moves(b.slopes[theirs])
            ):
                continue
            for which in range(SUMS):
                total[which] += sums[row, column, which]
            xx, xy, yy, pull_x, pull_y = _weighed(sums, row, column, far_off)
            for axis in range(2):
                for i in range(UNKNOWNS):
                    slopes[axis, i] = a.slopes[ours][axis, i]
                    slopes[axis, UNKNOWNS + i] = -b.slopes[theirs][axis, i]
                slopes[axis, -1] = a.slopes[ours][axis, HEIGHT] - b.slopes[theirs][axis, HEIGHT]
            for i in range(2 * UNKNOWNS + 1):
                x, y = xx * slopes[0, i] + xy * slopes[1, i], xy * slopes[0, i] + yy * slopes[1, i]
                pull = pull_x * slopes[0, i] + pull_y * slopes[1, i]
                with_height = x * slopes[0, -1] + y * slopes[1, -1]
                if i == 2 * UNKNOWNS:
                    a.cells[ours][HEIGHT] += with_height
                    a.cells[ours][PULL] += pull
                    continue
                (a.cells[ours] if i < UNKNOWNS else b.cells[theirs])[i % UNKNOWNS] += with_height
                block[i, -1] += pull
                for j in range(2 * UNKNOWNS):
                    block[i, j] += x * slopes[0, j] + y * slopes[1, j]
    return total[AB] / np.sqrt(total[AA] * total[BB] + 1e-60), total[WEIGHT]


@compiled
def _moves(slopes: np.ndarray) -> bool:
    """False for a cell that lies too steeply under the sonar to have slopes."""
    return slopes[0, 0] != 0 or slopes[1, 1] != 0


@compiled
def _weighed(
    sums: np.ndarray, row: int, column: int, far_off: float
) -> tuple[float, float, float, float, float]:
    """A cell's information (xx, xy, yy) and pull, by the signal-to-noise ratio around it."""
    aa = bb = ab = both = mean = weight = 1e-30
    for y in range(max(row - 1, 0), min(row + 2, sums.shape[0])):
        for x in range(max(column - 1, 0), min(column + 2, sums.shape[1])):
            aa, bb, ab = aa + sums[y, x, AA], bb + sums[y, x, BB], ab + sums[y, x, AB]
            both, mean = both + sums[y, x, GRADIENTS], mean + sums[y, x, XX] + sums[y, x, YY]
            weight += sums[y, x, WEIGHT]
    correlation = min(max(ab / np.sqrt(aa * bb) - CHANCE, 0), CLEAR)
    say = correlation / (1 - correlation**2) * weight / np.sqrt(aa * bb)
    cell, sensitivity = sums[row, column], max(both / mean, LEAST_SENSITIVITY)
    detail = sensitivity * (cell[XX] + cell[YY]) / 2 + 1e-30
    say /= 1 + (cell[PULL_X] ** 2 + cell[PULL_Y] ** 2) / (far_off * detail) ** 2
    known = say * sensitivity
    return (
        known * cell[XX],
        known * cell[XY],
        known * cell[YY],
        say * cell[PULL_X],
        say * cell[PULL_Y],
    )


@compiled
def _cell_sums(
    a: np.ndarray,
    a_top: int,
    a_left: int,
    b: np.ndarray,
    b_top: int,
    b_left: int,
    height: int,
    width: int,
) -> np.ndarray:
    sums, half = np.zeros((height // CELL, width // CELL, SUMS)), np.float32(0.5)
    run = 64  # columns are summed in a buffer of fixed size first, as only that loop vectorises
    lanes = np.empty(SUMS * run, np.float32)
    for row in range(height // CELL):
        for x in range(0, width, run):
            count = min(run, width - x)
            for i in range(SUMS * run):
                lanes[i] = 0
            for y in range(row * CELL, (row + 1) * CELL):
                ay, ax, by, bx = a_top + y, a_left + x, b_top + y, b_left + x
                a_value, a_dx, a_dy, a_weight = (
                    a[0, ay, ax:],
                    a[1, ay, ax:],
                    a[2, ay, ax:],
                    a[3, ay, ax:],
                )
                b_value, b_dx, b_dy, b_weight = (
                    b[0, by, bx:],
                    b[1, by, bx:],
                    b[2, by, bx:],
                    b[3, by, bx:],
                )
                for i in range(count):
                    w = a_weight[i] * b_weight[i] / max(a_weight[i] + b_weight[i], TINY)
                    u, v = a_value[i], b_value[i]
                    dx, dy = half * (a_dx[i] + b_dx[i]), half * (a_dy[i] + b_dy[i])
                    lanes[XX * run + i] += w * dx * dx
                    lanes[XY * run + i] += w * dx * dy
                    lanes[YY * run + i] += w * dy * dy
                    lanes[PULL_X * run + i] += w * half * (a_dx[i] * v - b_dx[i] * u)
                    lanes[PULL_Y * run + i] += w * half * (a_dy[i] * v - b_dy[i] * u)
                    lanes[AA * run + i] += w * u * u
                    lanes[BB * run + i] += w * v * v
                    lanes[AB * run + i] += w * u * v
                    lanes[GRADIENTS * run + i] += w * (a_dx[i] * b_dx[i] + a_dy[i] * b_dy[i])
                    lanes[WEIGHT * run + i] += w
            for cell in range(count // CELL):
                for which in range(SUMS):
                    pooled = np.float32(0)
                    for i in range(CELL):
                        pooled += lanes[np.uint64(which * run + cell * CELL + i)]
                    sums[row, x // CELL + cell, which] = pooled
    return sums
