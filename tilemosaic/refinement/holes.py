"""Filling what was not seen, so that the mosaic's edge is no edge to the filter."""

from functools import lru_cache

import cv2
import numpy as np

FADE = np.float32(0.02)  # where less than this was seen nearby, a hole is filled from farther off


def filled(stack: np.ndarray) -> np.ndarray:
    """Carry values on into the NaN of blocks (block, band, row, column), through a pyramid."""
    seen = np.isfinite(stack[:, :1])
    levels = [np.concatenate([np.where(seen, stack, 0), seen], axis=1)]
    while (side := levels[-1].shape[-1]) > 1:
        levels.append(_resampled(levels[-1], _halving(side)))
    guess = levels[-1][:, :-1] / levels[-1][:, -1:]
    for level in levels[-2::-1]:
        coarse = _resampled(guess, _doubling(guess.shape[-1]))
        guess = (level[:, :-1] + FADE * coarse) / (level[:, -1:] + FADE)
    return np.where(seen, stack, guess)


def _resampled(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """A product of matrices works all blocks in one call, where OpenCV would need one for each."""
    return matrix @ stack @ matrix.T


@lru_cache(maxsize=16)
def _halving(side: int) -> np.ndarray:
    binomial = np.array([1, 4, 6, 4, 1], np.float32)[:, None] / 16
    identity = np.eye(side, dtype=np.float32)
    return cv2.filter2D(identity, -1, binomial, borderType=cv2.BORDER_REPLICATE)[::2].copy()


@lru_cache(maxsize=16)
def _doubling(side: int) -> np.ndarray:
    return cv2.resize(np.eye(side, dtype=np.float32), (side, 2 * side))
