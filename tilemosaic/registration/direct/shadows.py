"""Shadows, which move with the sonar and so would hold its motion back."""

import cv2
import numpy as np

from tilemosaic.compiled import compiled

BLOCK, AROUND = 8, 3  # samples in a block; blocks to each side that set the level of lit ground
LIT = 0.75  # the quantile of those blocks that is taken for that level
DEPTH = 5.0  # standard deviations of lit ground by which a shadow is darker
FRINGE = np.ones((5, 5), np.uint8)


def lit_part(samples: np.ndarray) -> np.ndarray:
    """Which of a frame's `Weighted.samples` lie clear of any shadow, as float32 0 and 1."""
    return (cv2.dilate(in_shadow(excess_light(samples)).view(np.uint8), FRINGE) == 0).astype("f4")


def in_shadow(excess: np.ndarray) -> np.ndarray:
    return excess < -DEPTH


def excess_light(samples: np.ndarray) -> np.ndarray:
    """By how many of its standard deviations each place is brighter than lit ground near it."""
    values, seen = np.ascontiguousarray(samples[0, ..., 0]), (samples[0, ..., 1] > 0).astype("f4")
    blocks = max(values.shape[1] // BLOCK, 1), max(values.shape[0] // BLOCK, 1)
    total, share = (
        cv2.resize(each, blocks, interpolation=cv2.INTER_AREA) for each in (values, seen)
    )
    level = cv2.resize(_local_quantile(total, share), values.shape[::-1])
    excess = cv2.blur((values - level) * seen, (3, 3))
    brighter = excess[::3, ::3][excess[::3, ::3] > 0]  # shadows have no say in these
    deviation = 1.5 * np.median(brighter) if brighter.size else np.inf
    return excess / np.float32(deviation)


@compiled
def _local_quantile(total: np.ndarray, share: np.ndarray) -> np.ndarray:
    rows, columns = total.shape
    level, near = np.zeros_like(total), np.empty((2 * AROUND + 1) ** 2, np.float32)
    for row in range(rows):
        for column in range(columns):
            count = 0
            for y in range(max(row - AROUND, 0), min(row + AROUND + 1, rows)):
                for x in range(column - AROUND + y % 2, min(column + AROUND + 1, columns), 2):
                    if x >= 0 and share[y, x] > 0.5:  # an insertion sort, which compiles in no time
                        value, place = total[y, x] / share[y, x], count
                        while place and near[place - 1] > value:
                            near[place], place = near[place - 1], place - 1
                        near[place], count = value, count + 1
            level[row, column] = near[int(LIT * (count - 1))] if count else 0
    return level
