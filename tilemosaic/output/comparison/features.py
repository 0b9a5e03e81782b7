"""A first alignment by features, for mosaics whose coordinates say nothing or are far off."""

import math

import cv2
import numpy as np

from tilemosaic.output.comparison.alignment import Alignment
from tilemosaic.output.comparison.fields import blurred
from tilemosaic.output.comparison.matching import fit_similarity
from tilemosaic.output.cutout import Cutout

MOST_BLOCKS = 40  # of 512 pixels a side, in which features are sought
FRAME_PIXELS = 200  # across a frame, at the level that is searched: speckle is averaged away
FEATURES_IN_BLOCK, MARGIN = 600, 32
RATIO = 0.85  # Lowe's, of the best match's distance to the next one's
SLACK = 6  # pixels of that level


def align_by_features(
    before: Cutout, after: Cutout, frames: tuple[float, float]
) -> Alignment | None:
    """`frames` are the sizes of a frame in each, in its pixels."""
    (here, ours, _), (there, theirs, pixel) = map(_features, (before, after), frames)
    if min(len(here), len(there)) < 2:
        return None
    pairs = cv2.BFMatcher().knnMatch(ours, theirs, 2)
    kept = [(a.queryIdx, a.trainIdx) for a, b in pairs if a.distance < RATIO * b.distance]
    if len(kept) < 2:
        return None
    index = np.array(kept)[np.unique(np.array(kept)[:, 1], return_index=True)[1]]
    # A map of pixels is the mirror image of a metric one.
    mirror = np.diag([1, np.sign(before.step[1] * after.step[1]), 1])
    matrix = fit_similarity(here[index[:, 0]] @ mirror[:2, :2], there[index[:, 1]], SLACK * pixel)
    if matrix is None:
        return None
    alignment = Alignment(matrix @ mirror)
    return alignment if 1 / 16 < alignment.zoom(before, after) < 16 else None


def _features(whole: Cutout, frame: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Their map positions and descriptors, and the size of the pixels that they were found in."""
    halvings = max(round(math.log2(frame / FRAME_PIXELS)), 0)
    while len((level := whole.coarser(2**halvings)).occupied) > MOST_BLOCKS:
        halvings += 1
    sift = cv2.SIFT.create(FEATURES_IN_BLOCK * max(8 // max(len(level.occupied), 1), 1))
    places, descriptors = [np.empty((0, 2))], [np.empty((0, 128), np.float32)]
    for block in level.occupied:
        window = block.padded(MARGIN)
        values = level.read(window)[0]
        if not (seen := np.isfinite(values)).any():
            continue
        detail = np.nan_to_num(values - blurred(values, 12))
        picture = (128 + detail * (45 / (detail[seen].std() + 1e-20))).clip(0, 255).astype(np.uint8)
        inside = np.zeros_like(picture)
        inside[block.within(window)] = seen[block.within(window)]
        points, described = sift.detectAndCompute(picture, inside)
        if points:
            places.append(cv2.KeyPoint.convert(points) + np.add((window.left, window.top), 0.5))
            descriptors.append(described)
    return level.to_map(np.concatenate(places)), np.concatenate(descriptors), level.step[0]
