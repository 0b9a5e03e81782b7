"""Two motions in one frame: the ground's, and that of a diver or a school of fish.

The crisper of the two wins a correlation, however small it is. The ground is the larger one.
"""

from dataclasses import replace

import cv2
import numpy as np

from tilemosaic.geometry.matrices import Model
from tilemosaic.registration.direct.pyramid import Pyramid
from tilemosaic.registration.direct.search import search
from tilemosaic.registration.direct.submap import Fit, Submap
from tilemosaic.warp.resample import TENT, splat

WINDOW = 15  # pixels over which agreement is measured
AGREEING = 0.6  # of the agreement in the parts that agree best; and the share that settles it
CLEARLY = 0.35  # by how much more one motion must agree in a place to get its vote
MINORITY = 0.1  # of the area: with fewer votes there is no second motion


def by_majority(submap: Submap, frame: Pyramid, fit: Fit, model: Model) -> tuple[Fit, bool]:
    """The fit that most of the frame's area agrees with, and whether another contests it."""
    # A tilt or a lens also spoils the fit in places, but smoothly, which a freer model follows.
    ours = _agreement(submap, frame, submap.fit(frame[-1:], fit.pose, "homography").pose)
    seen = np.isfinite(ours)
    agreed = ours > AGREEING * np.quantile(ours[seen], 0.9) if seen.any() else seen
    if agreed.sum() >= AGREEING * seen.sum() or submap.repeats:
        return fit, False
    rest = search(_without(submap, agreed), frame, fit.pose, model, turn=0)
    lead = _agreement(submap, frame, rest.pose) - _agreement(submap, frame, fit.pose)
    votes, against = (lead < -CLEARLY).sum(), (lead > CLEARLY).sum()
    if against > max(votes, MINORITY * seen.sum()):
        return submap.fit(frame[-1:], rest.pose, model), True
    return fit, bool(against > MINORITY * seen.sum())


def _agreement(submap: Submap, frame: Pyramid, pose: np.ndarray) -> np.ndarray:
    """Fisher's z around each pixel of the finest level; NaN where either shows nothing."""
    level = submap.levels[-1]
    drawn = np.zeros_like(level.sums)
    splat(frame[-1], level.from_plane @ pose, 0, 0, TENT, drawn)
    both = (drawn[0] > 0) & (level.sums[0] > 0)
    ours, theirs = level.values * both, replace(level, sums=drawn).values * both
    aa, bb, ab = (cv2.blur(each, (WINDOW, WINDOW)) for each in (ours**2, theirs**2, ours * theirs))
    return np.where(
        both, np.arctanh((ab / np.sqrt(np.maximum(aa * bb, 1e-30))).clip(-0.99, 0.99)), np.nan
    )


def _without(submap: Submap, part: np.ndarray) -> Submap:
    """The submap less a mask of its finest level's pixels."""
    levels, finest = [], submap.levels[-1]
    mask = cv2.dilate(part.view(np.uint8), np.ones((WINDOW, WINDOW), np.uint8))
    for level in submap.levels:
        to_level = (level.from_plane @ finest.to_plane)[:2]
        hidden = cv2.warpAffine(mask, to_level, level.sums.shape[:0:-1], flags=cv2.INTER_NEAREST)
        levels.append(replace(level, sums=level.sums * np.where(hidden, 1e-4, 1).astype("f4")))
    return Submap(tuple(levels))
