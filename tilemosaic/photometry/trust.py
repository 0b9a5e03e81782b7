"""How much each frame counts, and whether one view should dominate the others."""

import math
from collections.abc import Iterable

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.photometry.homomorphic import grey

NEIGHBOURS = 15  # on each side, against which a frame is judged
TOLERANCE = 0.8  # a frame this close to its neighbours counts in full
LEAST_TRUST = 0.002
PATCH = 64
AGREEING, DISAGREEING = 0.5, 1.2  # shifts between two views of one place, in frame pixels
STEEPEST = 20.0


def trust(merit: np.ndarray) -> np.ndarray:
    """Weights up to 1 from a measure that is low for a poor frame, and NaN where unknown."""
    known = np.isfinite(merit)
    weights = np.ones(len(merit), np.float32)
    if known.any():
        around = sliding_window_view(
            np.pad(merit[known], NEIGHBOURS, "reflect"), 2 * NEIGHBOURS + 1
        )
        usual = np.maximum(np.median(around, axis=1), 1e-30)
        weights[known] = np.clip(merit[known] / (TOLERANCE * usual), LEAST_TRUST**0.25, 1) ** 4
    return weights


def best_view(pairs: Iterable[tuple[Frame, Frame, np.ndarray]]) -> float:
    """`Blend.best_view`, from how far pairs of overlapping views put the same detail apart.

    Relief shifts detail from view to view, and an average of such views is mush. Each pair comes
    with the matrix from the first picture to the second.
    """
    shifts = [shift for pair in pairs for shift in _shifts(*pair)]
    if len(shifts) < 4:
        return 0.0
    share = (np.percentile(shifts, 65) - AGREEING) / (DISAGREEING - AGREEING)
    return float(round(STEEPEST * np.clip(share, 0, 1)))


def _shifts(first: Frame, second: Frame, to_second: np.ndarray) -> Iterable[float]:
    (ours, our_valid), (theirs, their_valid) = grey(first), grey(second)
    window = cv2.createHanningWindow((PATCH, PATCH), cv2.CV_32F)
    lefts, tops = (np.linspace(0, count - PATCH, 5).astype(int) for count in ours.shape[::-1])
    for top, left in {(top, left) for top in tops for left in lefts if min(top, left) >= 0}:
        warp = to_second @ similarity(left, top)
        corners = project(warp, np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * PATCH)
        part = np.s_[top : top + PATCH, left : left + PATCH]
        if not ((corners > 0) & (corners < theirs.shape[::-1])).all() or not our_valid[part].all():
            continue
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        patch, valid = (
            cv2.warpPerspective(image, warp, (PATCH, PATCH), flags=flags)
            for image in (theirs, their_valid)
        )
        patches = ours[part] - ours[part].mean(), patch - patch.mean()
        shift, response = cv2.phaseCorrelate(*patches, window)
        if valid.min() > 0.99 and response > 0.3:  # in noise a peak says nothing
            yield math.hypot(*shift)
