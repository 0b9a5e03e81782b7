"""The say that a group of frames has in each patch, given the consensus."""

import numpy as np

from tilemosaic.compiled import compiled
from tilemosaic.fusion.consensus import LEAST_SAY, Consensus, fading

OUTLIER = 3.5  # the mean squared distance over 3 x 3 patches, over the usual, that halves a say


@compiled
def judge(
    planes: np.ndarray,
    spans: np.ndarray,
    corner: tuple[int, int],
    patch: int,
    middle: tuple[float, float, float],
    consensus: Consensus,
    say: np.ndarray,
) -> None:
    """Fill in `say` wherever the group was drawn, and one patch around that.

    `planes` are the group's weight and weighted values, `spans` the first and the last column
    drawn in each of their rows, and `corner` their top and left on the lattice. `say` has a value
    for each of their patches.
    """
    rows, columns = say.shape
    top, left = corner[0] // patch, corner[1] // patch
    reach = np.empty((rows + 4, 2), np.int64)  # of each row of patches, with two more at each end
    reach[:, 0], reach[:, 1] = columns + 2, -2
    misfit = np.zeros((rows + 2, columns + 2), np.float32)
    pooled = np.empty((len(planes), planes.shape[2]), np.float32)
    for row in range(rows):
        lines = spans[row * patch : (row + 1) * patch]
        first, last = lines[:, 0].min(), lines[:, 1].max()
        if first < last:
            reach[row + 2, 0], reach[row + 2, 1] = first // patch, last // patch
            _pool_rows(planes, row * patch, patch, first, last, pooled)
            at = top + row - consensus.top, left - consensus.left
            _misfits(pooled, patch, first, last, consensus, at, misfit[row + 1, 1:])
    for row in range(rows):
        first, last = reach[row + 1 : row + 4, 0].min() - 1, reach[row + 1 : row + 4, 1].max() + 1
        first, last, y = max(first, 0), min(last, columns), top + row - consensus.top
        _inliers(
            misfit[row, first:],
            misfit[row + 1, first:],
            misfit[row + 2, first:],
            say[row, first : max(first, last)],
        )
        for column in range(first, last):
            x = left + column - consensus.left
            steepness = consensus.steepness[y, x]
            if steepness:
                across = (left + column + 0.5) * patch + consensus.shift[0, y, x] - middle[0]
                down = (top + row + 0.5) * patch + consensus.shift[1, y, x] - middle[1]
                further = max(across**2 + down**2 + middle[2] ** 2 - consensus.nearest[y, x], 0)
                say[row, column] *= fading(steepness * further)


@compiled
def _inliers(above: np.ndarray, level: np.ndarray, below: np.ndarray, say: np.ndarray) -> None:
    two, one = np.float32(2), np.float32(1)
    for x in range(len(say)):
        middle = level[x] + two * level[x + 1] + level[x + 2]
        beside = above[x] + below[x] + two * (above[x + 1] + below[x + 1])
        excess = (two * middle + beside + above[x + 2] + below[x + 2]) * np.float32(
            1 / 16 / OUTLIER
        )
        say[x] = max(one / (one + (excess * excess) * (excess * excess)), np.float32(LEAST_SAY))


@compiled
def _pool_rows(
    planes: np.ndarray, top: int, count: int, first: int, last: int, pooled: np.ndarray
) -> None:
    for plane in range(len(planes)):
        total = pooled[plane, first:last]
        for x in range(len(total)):
            total[x] = 0
        for y in range(top, top + count):
            line = planes[plane, y, first:last]
            for x in range(len(total)):
                total[x] += line[x]


@compiled
def _misfits(
    pooled: np.ndarray,
    patch: int,
    first: int,
    last: int,
    consensus: Consensus,
    at: tuple[int, int],
    misfit: np.ndarray,
) -> None:
    """Along a row of patches: the squared distance from the consensus, over the usual."""
    y, offset = at
    values, strictness = consensus.value, consensus.strictness
    for column in range(first // patch, last // patch):
        x, weight, worst = np.uint64(offset + column), np.float32(0), np.float32(0)
        for i in range(patch):
            weight += pooled[0, np.uint64(column * patch + i)]
        for band in range(len(values) if weight > 0 else 0):
            total = np.float32(0)
            for i in range(patch):
                total += pooled[1 + band, np.uint64(column * patch + i)]
            distance = total / weight - values[band, y, x]
            if distance * distance > worst:  # never where no witness saw the patch
                worst = distance * distance
        misfit[np.uint64(column)] = min(worst * strictness[y, x], np.float32(1e4))
