"""Finding where the gain jumps, between sampled frames that lie far apart."""

from collections.abc import Sequence

import numpy as np

from tilemosaic.geometry.frame import Frame
from tilemosaic.photometry.thumbnails import thumbnail

SUSPECT = 3.0  # typical steps of the brightness from one sampled frame to the next
MOST_SUSPECTS = 32
STEADY = 4.0  # typical steps from one frame to the next
SUDDEN = 0.5  # the share of a step that must happen from one frame to the next


def suspects(thumbnails: np.ndarray) -> np.ndarray:
    """The sampled frames after which the brightness changes most, if it does so unusually."""
    steps = np.nan_to_num(abs(np.diff(_brightness(thumbnails))))
    largest = np.argsort(-steps, kind="stable")[:MOST_SUSPECTS]
    return largest[steps[largest] > SUSPECT * np.median(steps)] if steps.size else largest


def find_jump(frames: Sequence[Frame]) -> int:
    """By bisection, the first frame that is as bright as the last; 0 if the change is gradual."""

    def brightness(position: int) -> float:
        return float(_brightness(thumbnail(frames[position])[None])[0])

    before, after = 0, len(frames) - 1
    first, last = old, new = brightness(before), brightness(after)
    while after - before > 1:
        here = brightness(middle := (before + after) // 2)
        if abs(here - old) < abs(here - new):
            before, old = middle, here
        else:
            after, new = middle, here
    return after if (new - old) * (last - first) > SUDDEN * (last - first) ** 2 else 0


def is_steady(frames: Sequence[Frame]) -> bool:
    """Whether the brightness changes in the middle of some frames about as it does elsewhere."""
    steps = abs(np.diff(_brightness(np.array([thumbnail(frame) for frame in frames]))))
    middle = len(steps) // 2
    return bool(steps[middle] <= STEADY * np.delete(steps, middle).mean())


def _brightness(thumbnails: np.ndarray) -> np.ndarray:
    """NaN for a frame with no valid samples."""
    means, shares = thumbnails[:, :-1].mean(axis=1), thumbnails[:, -1]
    valid = shares.sum(axis=(1, 2))
    return (means * shares).sum(axis=(1, 2)) / np.where(valid > 0, valid, np.nan)
