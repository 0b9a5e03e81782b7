"""Finding writing, grid lines and logos that are burnt into the frames of a moving sensor.

Ink hides the scene, so its pixels hardly change. What merely lasts, such as the dim seam between
two beams or an echo that saturates, stays in the picture. No rule here reaches further than the
line of writing that it starts from, so a wrong guess costs a few pixels.
"""

from typing import NamedTuple, Self

import cv2
import numpy as np

from tilemosaic.readers.masking.masks import dilate, erode, parts

STEP = 24  # levels between a bar or a label and what lies next to it
FROZEN = 2  # levels by which a codec stirs a pixel that does not change
_LEAST_PIXELS = 14  # of one word or line; more than agree by chance in six real ARIS sequences
_LONGEST_COUNTER = 12  # in heights of its line


class Levels(NamedTuple):
    """Each pixel's 20th, 50th and 80th percentile over time."""

    low: np.ndarray
    usual: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, stack: np.ndarray) -> Self:
        ranked = list(stack.copy())
        for sweep in range(len(ranked)):  # a sorting network works on whole pictures at a time
            for at in range(sweep % 2, len(ranked) - 1, 2):
                pair = ranked[at], ranked[at + 1]
                ranked[at], ranked[at + 1] = np.minimum(*pair), np.maximum(*pair)
        tail = len(ranked) // 5
        return cls(ranked[tail], ranked[len(ranked) // 2], ranked[-1 - tail])

    @property
    def unrest(self) -> np.ndarray:
        return self.high - self.low


def find_labels(ink: np.ndarray, levels: Levels, valid: np.ndarray) -> np.ndarray:
    """The whole labels that `ink` belongs to, with a margin."""
    if not ink.any():
        return ink
    labels = _words(ink | _boxes(ink, levels.unrest, valid) | _counters(ink, levels, valid))
    return valid & dilate(labels, 2)


def find_ink(levels: Levels, valid: np.ndarray, lively: np.ndarray) -> np.ndarray:
    """Strokes and sharp edges that hide the scene, and bright strokes that outshine it.

    `lively` is where the scene is seen to change.
    """
    typical = float(np.median(levels.unrest[lively]))
    usual, unrest = levels.usual, levels.unrest
    around = np.maximum(cv2.medianBlur(unrest, 31), typical / 2)
    step = cv2.morphologyEx(usual, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    stroke = usual - cv2.medianBlur(usual, 9).astype(np.int16)
    # A codec lets the scene leak into ink, by a share of the ink's contrast.
    edges = (step > max(2 * STEP, 1.5 * typical)) & (unrest < 0.3 * around) & (unrest < step // 8)
    opaque = (abs(stroke) > max(STEP, typical)) & (unrest < abs(stroke) // 6)
    bright = (stroke > max(1.5 * STEP, typical)) & (unrest < stroke // 2) & (unrest < 0.75 * around)
    seam = (stroke < -STEP / 2) & (usual > -stroke / 4) & (unrest > 0)  # it only dims the scene
    ink = (edges | opaque | bright) & ~seam & erode(valid, 1)
    numbers, areas = parts(_words(dilate(ink, 1)))
    return ink & (np.bincount(numbers[ink], minlength=len(areas)) >= _LEAST_PIXELS)[numbers]


def _boxes(ink: np.ndarray, unrest: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Small unchanging patches: rectangles with writing on them, and shapes with an inked edge."""
    frozen = ((unrest <= FROZEN) | ink) & valid
    count, numbers, statistics, _ = cv2.connectedComponentsWithStats(frozen.view(np.uint8))
    width, height, area = statistics[:, 2:].T
    rim = frozen & ~erode(frozen, 1)
    inked, edge, inked_edge = (
        np.bincount(numbers[where], minlength=count) for where in (ink, rim, rim & dilate(ink, 1))
    )
    drawn = (area > 0.85 * width * height) | (inked_edge > 0.6 * edge)
    return ((inked > 0) & drawn & (area < 0.15 * valid.sum()))[numbers]


def _counters(ink: np.ndarray, levels: Levels, valid: np.ndarray) -> np.ndarray:
    """Digits that change: what often has the colour of a word, in its line and near to it."""
    found, background = np.zeros_like(ink), cv2.medianBlur(levels.usual, 31)
    _, numbers, statistics, _ = cv2.connectedComponentsWithStats(_words(ink).view(np.uint8))
    for number, (left, top, width, height, _) in enumerate(statistics.tolist()):
        if not number or not 5 <= height <= len(ink) / 8:
            continue
        reach = _LONGEST_COUNTER * height
        line = np.s_[
            max(top - 1, 0) : top + height + 1, max(left - reach, 0) : left + width + reach
        ]
        word = ink[line] & (numbers[line] == number)
        if word.sum() < max(_LEAST_PIXELS, height**2 / 4):  # less ink than one letter has
            continue
        low, usual, high, behind = (picture[line].astype(int) for picture in (*levels, background))
        contrast = abs(usual - behind)[word]
        colour = np.median(usual[word][contrast >= np.quantile(contrast, 0.8)])
        nearest = np.minimum(abs(high - colour), abs(low - colour))
        inked = valid[line] & (nearest < np.minimum(abs(behind - colour) / 3, STEP))
        if inked[~dilate(ink[line], 2)].sum() > 0.3 * valid[line].sum():
            continue  # the scene has that colour too
        joined, _ = parts(_words(ink[line] | inked))
        found[line] |= inked & np.isin(joined, joined[word])
    return found


def _words(ink: np.ndarray) -> np.ndarray:
    """With the gaps between letters filled."""
    return cv2.morphologyEx(ink.view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 15), np.uint8)) > 0
