"""Register two mosaics as PIV does a pair of pictures: patch by patch, from coarse to fine.

Westerweel and Scarano (2005), Universal outlier detection for PIV data, Experiments in Fluids 39.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import cv2
import numpy as np

from tilemosaic.geometry.grid import Window
from tilemosaic.output.comparison.alignment import Aligned, Alignment
from tilemosaic.output.comparison.fields import Field, blurred, running_median
from tilemosaic.output.cutout import Cutout

Mapper = Callable[[Callable, Iterable], Iterator]  # such as `map`, or a thread pool's

# In pixels of the level at hand.
PATCH, STRIDE = 32, 16
WIDE, NARROW = 40, 6  # how far a patch is sought, before and after the first level that agrees
BAND = 0.8, 4.0  # the sigmas of the band-pass: under it is speckle, and over it lighting
AGREEMENT = 1.5  # by which a tie may differ from the median of its neighbours
FINEST = 2  # the last level's pixels, in the mosaic's: the fit of a peak gives the rest
LEAST_SEEN = PATCH**2 // 3
LEAST_CORRELATION = 0.3
LEAST_TIES, LEAST_SHARE = 4, 0.25  # of the patches in both, for a level to count


@dataclass(frozen=True, eq=False)
class Registration:
    alignment: Alignment
    ties: np.ndarray  # (n, 2): where on the first map the finest level that agreed found a match
    residual: float  # the RMS of those ties from the alignment, in the first map's units
    share: float  # of the patches in both mosaics that matched, at the best level


def register(
    before: Cutout, after: Cutout, start: Alignment, frame: float, mapper: Mapper
) -> Registration:
    """Both cutouts have one band. A `frame`'s size in pixels sets the first level."""
    best = Registration(start, np.empty((0, 2)), math.nan, 0.0)
    finest = max(round(math.log2(FINEST / min(start.zoom(before, after), 1))), 0)
    coarsest = max(math.floor(math.log2(frame / PATCH)), finest)
    for halvings in [coarsest, *range(coarsest, finest - 1, -1)]:  # a wide search, then narrow ones
        level, first = before.coarser(2**halvings), not len(best.ties)
        aligned = Aligned.of(after, level, best.alignment)
        found = mapper(partial(_ties_in, level, aligned, WIDE if first else NARROW), level.occupied)
        places, shifts = np.hsplit(np.concatenate([np.empty((0, 4)), *found]), 2)
        good = _consistent(places, shifts)
        if good.sum() < max(LEAST_TIES, LEAST_SHARE * len(good)):
            continue
        points, moves = level.to_map(places[good]), shifts[good] * level.step
        alignment = best.alignment
        if (
            first
            and (matrix := fit_similarity(points, points + moves, 3 * level.step[0])) is not None
        ):
            alignment = replace(alignment, matrix=alignment.matrix @ matrix)
            moves = (points + moves - matrix[:2, 2]) @ np.linalg.inv(matrix[:2, :2]).T - points
        field = Field(points, moves, STRIDE * level.step[0])
        residual = float(np.sqrt(np.square(moves - field(points)).sum(axis=1).mean()))
        best = Registration(
            alignment.shifted(field), points, residual, max(best.share, good.mean())
        )
    return best


def fit_similarity(source: np.ndarray, target: np.ndarray, slack: float) -> np.ndarray | None:
    """The matrix that takes most of the points to within `slack` of their targets."""
    here, there = source.mean(axis=0), target.mean(axis=0)  # OpenCV fits in float32
    fit, inliers = cv2.estimateAffinePartial2D(
        source - here, target - there, ransacReprojThreshold=slack, maxIters=20_000
    )
    if fit is None or inliers.sum() < LEAST_TIES:
        return None
    fit[:, 2] += there - fit[:, :2] @ here
    return np.vstack([fit, (0, 0, 1)])


def band_passed(values: np.ndarray) -> np.ndarray:
    return blurred(values, BAND[0]) - blurred(values, BAND[1])


def _ties_in(before: Cutout, after: Aligned, reach: int, block: Window) -> np.ndarray:
    """Rows of a patch's column and row, and its shift; that is NaN if it does not match."""
    window = block.padded(PATCH + reach)
    pictures = [band_passed(each.read(window)[0]) for each in (before, after)]
    ties = []
    rows, columns = range(block.top, block.bottom, STRIDE), range(block.left, block.right, STRIDE)
    for row, column in product(rows, columns):
        patch = Window(row, column, STRIDE, STRIDE).padded((PATCH - STRIDE) // 2)
        template, scene = (
            pictures[0][patch.within(window)],
            pictures[1][patch.padded(reach).within(window)],
        )
        seen = np.isfinite(template)
        if min(seen.sum(), np.isfinite(scene).sum()) < LEAST_SEEN:
            continue
        shift, shared = (
            _best_shift(template, scene),
            seen & np.isfinite(pictures[1][patch.within(window)]),
        )
        if shared.sum() >= LEAST_SEEN or np.isfinite(shift[0]):
            y, x = np.argwhere(shared if shared.sum() >= LEAST_SEEN else seen).mean(axis=0) + 0.5
            ties.append((patch.left + x, patch.top + y, *shift))
    return np.reshape(ties, (-1, 4))


def _best_shift(template: np.ndarray, scene: np.ndarray) -> tuple[float, float]:
    """From the middle of the scene, by normalised correlation over what both saw."""
    (a, in_a), (b, in_b) = (
        (np.nan_to_num(v), np.isfinite(v).astype("f4")) for v in (template, scene)
    )

    def summed(small: np.ndarray, large: np.ndarray) -> np.ndarray:
        return cv2.matchTemplate(large, small, cv2.TM_CCORR)

    if in_a.all() and in_b.all():
        score = cv2.matchTemplate(b, a, cv2.TM_CCORR_NORMED)
    else:  # a smaller overlap reaches a high correlation by chance more easily, so it counts less
        power = (summed(a * a, in_b) * summed(in_a, b * b)).clip(0)
        overlap = summed(in_a, in_b) / in_a.sum()
        score = (
            summed(a, b)
            * overlap.clip(0) ** 0.5
            / np.where(overlap > 0.3, power**0.5 + 1e-20, np.inf)
        )
    _, peak, _, (x, y) = cv2.minMaxLoc(score)
    if peak < LEAST_CORRELATION or not 0 < min(x, y) <= max(x, y) < len(score) - 1:
        return math.nan, math.nan
    middle = len(score) // 2
    return x - middle + _vertex(*score[y, x - 1 : x + 2]), y - middle + _vertex(
        *score[y - 1 : y + 2, x]
    )


def _vertex(left: float, peak: float, right: float) -> float:
    return float((right - left) / (2 * (2 * peak - left - right) + 1e-9))


def _consistent(places: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Which ties matched, and agree with their neighbours once a common trend is taken out."""
    good = np.isfinite(shifts[:, 0])
    if good.sum() < LEAST_TIES:
        return good
    at, moves = places[good], shifts[good]
    if (matrix := fit_similarity(at, at + moves, 2 * AGREEMENT)) is not None:
        moves = at + moves - at @ matrix[:2, :2].T - matrix[:2, 2]
    good[good] = np.hypot(*(moves - running_median(at, moves, 12, skip=1)).T) < AGREEMENT
    return good
