"""Finding the fan of a sonar in pictures that it was rendered into.

A fan is a patch with two straight sides and an arc around the point where they meet, on a plain
background. Speckle makes it change, which tells it from the labels and panels around it; failing
that, it is what differs from the colour at the picture's edge.
"""

import cv2
import numpy as np

from tilemosaic.geometry.sensor import Fan
from tilemosaic.readers.masking.masks import convex_hull, dilate, erode, largest_part, solid
from tilemosaic.readers.masking.sectors import fit_sector

MIN_AREA = 0.04  # of the picture
EDGE = 2  # pixels at the fan's edge that are mixed with the background
RIPPLE = 20  # pixels over which a codec may smear the fan into the background
TOLERANCES = 0, 4, 12  # levels of such ripples


def find_fan(stack: np.ndarray) -> tuple[Fan, np.ndarray] | None:
    """The fan and its valid pixels in a few 8-bit grey frames (frame, y, x), if there is one."""
    low, high = stack.min(axis=0), stack.max(axis=0)
    rim = np.concatenate([high[0], high[-1], high[:, 0], high[:, -1]])
    usual = np.full_like(high, np.bincount(rim).argmax())
    differs = np.maximum(cv2.absdiff(high, usual), cv2.absdiff(low, usual))
    attempts = (_whole_fan, high - low), (_whole_fan, differs), (_ragged_fan, high - low)
    for find, evidence in attempts:
        for lit in (evidence > tolerance for tolerance in TOLERANCES):
            if MIN_AREA / 2 < lit.mean() < 0.95 and (found := find(lit, stack, low, high)):
                return found
    return None


def _whole_fan(
    lit: np.ndarray, stack: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[Fan, np.ndarray] | None:
    patch = largest_part(solid(lit))
    if patch.mean() < MIN_AREA:
        return None
    hull = convex_hull(patch)[1]
    background = _background(hull, low, high)
    if background is None or not fit_sector(patch, 0.85):
        return None
    core = _without_ripples(patch, abs(stack.mean(axis=0, dtype="f4") - background))
    if not core.any() or not (sector := fit_sector(core, 0.9)):
        return None
    valid = sector.covers(lit.shape) & convex_hull(core)[1]
    return (sector.fan, erode(valid, EDGE)) if valid.any() and patch[valid].mean() > 0.6 else None


def _ragged_fan(
    lit: np.ndarray, stack: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[Fan, np.ndarray] | None:
    """A display that shows weak echoes as background has no outline, only flickering echoes."""
    patch = lit & largest_part(dilate(lit, max(lit.shape) // 50))
    hull = convex_hull(patch)[1]
    background = _background(hull, low, high)
    if background is None or hull.mean() < MIN_AREA or not _flickers(stack[:, patch], background):
        return None
    if not (sector := fit_sector(patch, 0.72)):
        return None
    labels = ~lit & (abs(low - background) > 4 * TOLERANCES[-1])
    return sector.fan, erode((sector.covers(lit.shape) | dilate(hull, EDGE)) & ~labels, EDGE)


def _background(hull: np.ndarray, low: np.ndarray, high: np.ndarray) -> float | None:
    """The level around a patch, if it is plain there."""
    around = dilate(hull, 12) & ~dilate(hull, 6)
    if not around.any():
        return None
    level = float(np.median(high[around]))
    return (
        level if np.mean((high[around] <= level + 4) & (low[around] >= level - 4)) > 0.7 else None
    )


def _flickers(levels: np.ndarray, background: float) -> bool:
    """Whether (frame, pixel) is like speckle: lit in most frames, but never twice alike."""
    echoes = abs(levels[:, :: levels.shape[1] // 5000 + 1] - np.float32(background))
    echoes = echoes[:, (echoes > 4).mean(axis=0) > 0.5]
    if echoes.shape[1] < 0.1 * min(levels.shape[1], 2500):
        return False
    return bool(np.median(echoes.std(axis=0) / echoes.mean(axis=0)) > 0.15)


def _without_ripples(patch: np.ndarray, departure: np.ndarray) -> np.ndarray:
    """The part of a patch that, on average, stands out from the background as its neighbours do."""
    nearby = cv2.blur(departure * patch, (2 * RIPPLE + 1,) * 2)
    return largest_part(solid(patch & (departure > 0.4 * nearby)))
