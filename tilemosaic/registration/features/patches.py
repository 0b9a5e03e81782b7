"""Corners, patch matching and RANSAC (Kim et al. 2008, section V); the test of every link."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from tilemosaic.geometry.matrices import jacobian, project
from tilemosaic.registration.features.description import PATCH, Features
from tilemosaic.registration.features.detail import Detail
from tilemosaic.registration.graph.fits import lengths

Motion = Literal["affine", "homography"]

PATCHES = 48  # at most, for a pair
# Pixels within which a patch agrees with the others; more for stills, which show relief.
AGREE: dict[Motion, float] = {"affine": 1.5, "homography": 3.0}
LEAST_CORRELATION = 0.35
LEAST_PATCHES = 10
SIGNIFICANCE = 2.0  # Fisher's z of the correlation, times the root of the witnesses
LEAST_SHARE = 0.35  # of the patches in the overlap, that must agree
MOST_ZOOM, MOST_STRETCH = 3.0, 1.8


@dataclass(frozen=True, eq=False)
class Agreement:
    """The patches that agree on one motion. All is in the pixels of the detail images."""

    matrix: np.ndarray  # from the second image to the first
    points: np.ndarray  # (2, patches, 2) in the first image, then in the second
    tried: int
    correlation: float  # the median

    @property
    def holds(self) -> bool:
        """Whether chance is ruled out. Patches that overlap are one witness, not several."""
        here = self.points[0]
        if len(here) < max(LEAST_PATCHES, LEAST_SHARE * self.tried):
            return False
        witnesses = len(np.unique((here - here.min(axis=0)) // (2 * PATCH) @ (1, 1j)))
        return bool(np.arctanh(min(self.correlation, 0.99)) * witnesses**0.5 > SIGNIFICANCE)


def follow(
    first: Features, second: Features, guess: np.ndarray, reach: int, motion: Motion
) -> Agreement | None:
    """Seek the first's corners in the second, within `reach` pixels of where `guess` puts them."""
    rows, columns = first.detail.image.shape
    size = columns + 2 * reach, rows + 2 * reach
    padded = np.array([[1, 0, reach], [0, 1, reach], [0, 0, 1]]) @ guess
    filled = cv2.warpPerspective(second.detail.filled, padded, size, borderValue=(128,))
    shown = cv2.warpPerspective(second.detail.image, padded, size, flags=cv2.INTER_NEAREST)
    inside = Detail(shown, padded).inside(PATCH)
    corners = first.corners[inside[tuple((first.corners + reach).T[::-1])] > 0][:PATCHES]
    if len(corners) < LEAST_PATCHES:
        return None
    shifts, correlation = _best_shifts(first.detail.image, filled, corners, reach)
    good = correlation > LEAST_CORRELATION
    here = corners[good].astype(float)
    there = project(np.linalg.inv(guess), here + shifts[good])
    matrix = consensus(there, here, motion, AGREE[motion])
    if matrix is None:
        return None
    agree = lengths(project(matrix, there) - here) < AGREE[motion]
    points = np.stack([here[agree], there[agree]])
    return Agreement(matrix, points, len(corners), float(np.median(correlation[good][agree])))


def consensus(
    source: np.ndarray, target: np.ndarray, motion: Motion, tolerance: float
) -> np.ndarray | None:
    """The matrix that most pairs of points agree on, if a view of a surface could give it.

    OpenCV seeds its RANSAC afresh in every call, so the result can be repeated.
    """
    if len(source) < 6:
        return None
    if motion == "homography" and len(source) >= 2 * LEAST_PATCHES:
        matrix, agree = cv2.findHomography(source, target, cv2.RANSAC, tolerance, maxIters=300)
    else:
        matrix, agree = cv2.estimateAffine2D(source, target, None, cv2.RANSAC, tolerance, 300)
        matrix = None if matrix is None else np.vstack([matrix, [0, 0, 1]])
    if matrix is None or agree.sum() < 6:
        return None
    return matrix if plausible(matrix, source[agree.ravel() > 0]) else None


def plausible(matrix: np.ndarray, points: np.ndarray) -> bool:
    """Whether the matrix neither mirrors nor crushes the picture at any of the points."""
    if not np.isfinite(matrix).all() or (points @ matrix[2, :2] + matrix[2, 2] == 0).any():
        return False
    linear = jacobian(matrix, points)
    wide, narrow = np.linalg.svd(linear, compute_uv=False).T
    mild = (wide < MOST_ZOOM) & (narrow > 1 / MOST_ZOOM) & (wide < MOST_STRETCH * narrow)
    return bool((mild & (np.linalg.det(linear) > 0)).all())


def _best_shifts(
    image: np.ndarray, padded: np.ndarray, corners: np.ndarray, reach: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each patch's shift, and its correlation there: 0 where the peak is no clear summit."""
    side, last = 2 * PATCH + 1, 2 * reach
    scores = np.array(
        [
            cv2.matchTemplate(
                padded[y : y + side + last, x : x + side + last],
                image[y : y + side, x : x + side],
                cv2.TM_CCOEFF_NORMED,
            )
            for x, y in (corners - PATCH).tolist()
        ]
    )
    row, column = np.divmod(scores.reshape(len(scores), -1).argmax(axis=1), last + 1)
    peak = np.column_stack([column, row]).clip(1, last - 1)

    def at(right: int, down: int) -> np.ndarray:
        return scores[np.arange(len(scores)), peak[:, 1] + down, peak[:, 0] + right].astype(float)

    # The summit of the paraboloid through the nine scores around the peak.
    dx, dy = (at(1, 0) - at(-1, 0)) / 2, (at(0, 1) - at(0, -1)) / 2
    xx, yy = 2 * at(0, 0) - at(1, 0) - at(-1, 0), 2 * at(0, 0) - at(0, 1) - at(0, -1)
    xy = (at(1, -1) + at(-1, 1) - at(1, 1) - at(-1, -1)) / 4
    determinant = np.maximum(xx * yy - xy**2, 1e-12)
    offset = np.column_stack([yy * dx - xy * dy, xx * dy - xy * dx]) / determinant[:, None]
    clear = (peak[:, 0] == column) & (peak[:, 1] == row) & (abs(offset) < 1).all(axis=1)
    return peak - reach + offset, np.where(clear, at(0, 0), 0)
