"""Finding what in a picture is not the scene: bars at its edges, a surround, burnt-in labels.

Each function takes a few frames from across a recording, as 8-bit grey (frame, y, x). A part is
masked only on evidence that it is fixed to the picture while the scene is not.
"""

from typing import NamedTuple

import cv2
import numpy as np

from tilemosaic.readers.masking.labels import FROZEN, STEP, Levels, find_ink, find_labels
from tilemosaic.readers.masking.masks import convex_hull, dilate, erode, largest_part, solid

PLAIN = 0.5  # counts about the local mean
MIN_FRAMES = 6  # fewer cannot show that something stays while the scene moves


class Overlays(NamedTuple):
    surround: np.ndarray
    labels: np.ndarray


def inside_bars(stack: np.ndarray) -> np.ndarray:
    """All but the edge rows and columns that hold one level and end in a sharp step."""
    valid = np.zeros(stack.shape[1:], bool)
    rows, columns = stack.swapaxes(0, 1), stack.transpose(2, 0, 1)
    top, bottom, left, right = map(_bar, (rows, rows[::-1], columns, columns[::-1]))
    valid[top : len(rows) - bottom, left : len(columns) - right] = True
    return valid


def find_overlays(stack: np.ndarray, valid: np.ndarray, *, acoustic: bool) -> Overlays:
    """The surround and the labels within `valid`; none unless the scene moves behind them."""
    nothing = Overlays(np.zeros_like(valid), np.zeros_like(valid))
    if len(stack) < MIN_FRAMES or not valid.any():
        return nothing
    levels = Levels.of(stack)
    window = valid if acoustic else _window(levels.usual, levels.unrest, valid)
    lively = erode(window, 4) & (levels.unrest > FROZEN)
    enough = lively.sum() > (0.05 if acoustic else 0.4) * window.sum()  # a fan may be mostly dark
    if not enough:
        return nothing
    ink, surround = find_ink(levels, window, lively), valid & ~window
    if not (ink.any() or surround.any()) or not _scene_moves(
        stack, lively, dilate(ink, 1), acoustic
    ):
        return nothing
    return Overlays(surround, find_labels(ink, levels, window))


def _bar(lines: np.ndarray) -> int:
    """The width of the bar with which (line, frame, pixel) begins."""
    level = np.median(lines[0])
    shares: list[float] = []  # of each line that holds that level; writing may take up the rest
    for line in lines[: len(lines) * 2 // 5]:
        share = float(np.mean(abs(line - level) <= 2))
        if share < 0.5:
            break
        shares.append(share)
    # Glare and shadow fade into the scene; a bar ends all along one line, but for a codec's ripple.
    width = len(shares)
    if not width or min(shares[max(width - 4, 0)], shares[0]) < 0.95 * shares[0]:
        return 0
    beyond = abs(lines[width : width + 3] - level).mean(axis=1).max(axis=0)
    return width if np.mean(beyond > 4) > 0.9 and np.median(beyond) > STEP else 0


def _window(usual: np.ndarray, unrest: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The convex opening, such as a porthole or a panel, outside which nothing changes."""
    patch = largest_part(solid((unrest > FROZEN) & valid))
    if patch.mean() < 0.15:
        return valid
    hull = convex_hull(patch)[1]
    outside, rim = valid & ~hull, erode(hull, 3) & ~erode(hull, 6)
    if outside.mean() < 0.02 or patch[hull].mean() < 0.9 or not rim.any():
        return valid
    sharp = np.median(unrest[rim]) > max(0.5 * np.median(unrest[patch]), 8)
    # The track of something that crosses a plain background is mostly that background.
    filled = np.median(abs(usual[patch] - np.median(usual[outside]))) > 2
    # A rim or a panel is plain in most places. The ground around a thing that moves is not.
    texture = abs(usual - cv2.blur(usual.astype(np.float32), (9, 9)))
    plain = np.quantile(texture[outside], 0.4) < PLAIN
    return valid & erode(hull, 2) if sharp and filled and plain else valid


def _scene_moves(stack: np.ndarray, where: np.ndarray, ink: np.ndarray, acoustic: bool) -> bool:
    """Whether the frames' coarse detail, `ink` aside, differs by more than noise would make it."""
    total, squares = np.zeros((2, *where.shape), np.float32)
    change = coarse_change = 0.0
    previous, clear = None, (~ink).astype(np.float32)
    where, coverage = where & ~ink, cv2.blur(clear, (9, 9)) + 1e-3
    if not where.any():
        return False
    for frame in stack:
        picture = frame.astype(np.float32)
        np.copyto(picture, cv2.blur(picture * clear, (9, 9)) / coverage, where=ink)
        detail = cv2.blur(picture, (5, 5)) - cv2.blur(picture, (21, 21))
        total += detail
        squares += detail * detail
        if previous is not None:
            difference = picture - previous[0]
            difference -= cv2.blur(difference, (21, 21))
            change += cv2.mean(abs(difference), where.view(np.uint8))[0]
            coarse_change += cv2.mean(abs(detail - previous[1]), where.view(np.uint8))[0]
        previous = picture, detail
    fixed = cv2.blur(total * total / len(stack), (9, 9)) / (cv2.blur(squares, (9, 9)) + 1e-3)
    # Averaging 5 x 5 pixels leaves a fifth of white noise. Speckle is coarser, and tells nothing.
    return np.median(fixed[where]) < 0.3 and (acoustic or coarse_change > 0.3 * change)
