"""How much each frame counts, and whether one view should dominate the others."""

import math
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.projection import Projection
from tilemosaic.photometry.homomorphic import grey

NEIGHBOURS = 15  # on each side, against which a frame is judged
TOLERANCE = 0.8  # a frame this close to its neighbours counts in full
LEAST_TRUST = 0.002
PATCH = 64
AGREEING, DISAGREEING = 0.5, 1.2  # shifts between two views of one place, in frame pixels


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


def best_view(pairs: Iterable[Sequence[tuple[Frame, Projection]]]) -> float:
    """`Blend.best_view`, from how far pairs of overlapping views put the same detail apart.

    Relief shifts detail from view to view, and an average of such views is mush.
    """
    shifts = [shift for pair in pairs for shift in _shifts(*pair[0], *pair[1])]
    if len(shifts) < 4:
        return 0.0
    share = (np.percentile(shifts, 65) - AGREEING) / (DISAGREEING - AGREEING)
    return round(float(np.clip(share, 0, 1)), 2)


def _shifts(
    first: Frame, to_first: Projection, second: Frame, to_second: Projection
) -> Iterable[float]:
    (ours, our_valid), (theirs, their_valid) = grey(first), grey(second)
    window = cv2.createHanningWindow((PATCH, PATCH), cv2.CV_32F)
    lefts, tops = (np.linspace(0, count - PATCH, 5).astype(int) for count in ours.shape[::-1])
    corners = np.array(
        [(x, y) for y in np.unique(tops) for x in np.unique(lefts) if min(x, y) >= 0]
    )
    if not len(corners):
        return
    knots = np.linspace(PATCH / 16 - 0.5, PATCH * 15 / 16 - 0.5, 8)  # as `resize` spaces them
    grid = np.stack(np.meshgrid(knots, knots), axis=-1).reshape(-1, 2)
    there = to_second.to_samples(to_first.from_samples(corners[:, None] + grid))
    for (left, top), at in zip(corners, there.reshape(-1, 8, 8, 2), strict=True):
        part = np.s_[top : top + PATCH, left : left + PATCH]
        if not ((at > 0) & (at < theirs.shape[::-1])).all() or not our_valid[part].all():
            continue
        at = np.pad(at, [(1, 1), (1, 1), (0, 0)], "reflect", reflect_type="odd")
        at = cv2.resize(at.astype(np.float32), None, fx=PATCH // 8, fy=PATCH // 8)
        at = at[PATCH // 8 : -PATCH // 8, PATCH // 8 : -PATCH // 8]
        patch, valid = (
            cv2.remap(each, at, None, cv2.INTER_LINEAR) for each in (theirs, their_valid)
        )
        patches = ours[part] - ours[part].mean(), patch - patch.mean()
        shift, response = cv2.phaseCorrelate(*patches, window)
        if valid.min() > 0.99 and response > 0.3:  # in noise a peak says nothing
            yield math.hypot(*shift)
