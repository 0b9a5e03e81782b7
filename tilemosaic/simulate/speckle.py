"""Fully developed speckle, in the counts of 8-bit decibels and with a mean of 0."""

from statistics import NormalDist

import cv2
import numpy as np

from tilemosaic.simulate.noise import hashed

COUNTS_PER_DECIBEL = 255 / 80
_FRESH = 0.1  # the share of lasting speckle's power that is new in every frame

_SHARES = (np.arange(256) + 0.5) / 256
_NORMAL = np.array([NormalDist().inv_cdf(share) for share in _SHARES], np.float32)
_LOG_POWER = np.log(-np.log(_SHARES))  # the power is exponential
_COUNTS_PER_NEPER = COUNTS_PER_DECIBEL * 10 / np.log(10)
_QUANTILES = (_COUNTS_PER_NEPER * (_LOG_POWER - _LOG_POWER.mean())).astype(np.float32)


def fresh_speckle(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Independent in every sample and frame."""
    return cv2.LUT(rng.integers(0, 256, shape, np.uint8), _QUANTILES)


def lasting_speckle(
    x: np.ndarray, y: np.ndarray, look: float, seed: int, rng: np.random.Generator
) -> np.ndarray:
    """Speckle that belongs to the ground, at positions counted in resolution cells.

    Each cell has a complex amplitude for each whole number of `look`, and passes smoothly from one
    to the next. So looks that differ by 2 or more share nothing.
    """
    columns, rows = np.floor(x).astype(np.int64), np.floor(y).astype(np.int64)
    whole, part = divmod(look, 1)
    weights = np.sqrt(1 - _FRESH) * np.sin(np.pi / 2 * np.array([1 - part, part]))
    amplitude = _FRESH**0.5 * cv2.LUT(rng.integers(0, 256, (*x.shape, 2), np.uint8), _NORMAL)
    for step, weight in enumerate(weights.tolist()):
        bits = hashed(columns, rows, (seed, int(whole) + step)).astype(np.uint16)
        amplitude += weight * cv2.LUT(bits[..., None].view(np.uint8), _NORMAL)
    power = (amplitude[..., 0] ** 2 + amplitude[..., 1] ** 2) / 2
    return (np.log(power + 1e-4) + np.euler_gamma) * np.float32(_COUNTS_PER_NEPER)
